"""What was written for the last release works with this podsteps."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_a_released_project_moves_over_by_the_changelogs_step(release, tmp_path, monkeypatch, shell):
    step = re.search(r"### Upgrading\n.*?```sh\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.DOTALL)[1]
    [run_released] = re.findall(r"^(uvx .* podsteps) init", step, re.MULTILINE)
    monkeypatch.chdir(tmp_path)
    shell(f"{run_released} init shop && cd shop && {run_released} new weather", CLONE=release.clone)
    monkeypatch.chdir(project := tmp_path / "shop")
    shell("echo '# Edited' >> values.yaml && git add --all && git commit --quiet --message Start")

    shell(step, CLONE=release.clone, TMPDIR=str(tmp_path))

    assert [path.suffix for path in project.glob("vendor/*")] == [".whl"]
    assert (project / "values.yaml").read_text() == (ROOT / "values.yaml").read_text() + "# Edited\n"
    assert not list(project.glob("tests/**/conftest.py"))
    assert shell(".venv/bin/podsteps --version").split()[1] in next(project.glob("vendor/*")).name
    assert " passed" in shell("make lint test ARGS='--numprocesses 0 -k \"weather or policy\"'")
    shell("git commit --quiet --message Upgrade")
    assert "already has this version" in shell(".venv/bin/podsteps upgrade")


@pytest.mark.parametrize("dag_id", ["daily_etl_pipeline", "cocktail_catalogue", "art_gallery_etl_2024"])
def test_the_released_dags_and_steps_run_unchanged(release, tmp_path, monkeypatch, shell, dag_id):
    monkeypatch.chdir(tmp_path)
    shell(
        f'git -C "$CLONE" archive {release.commit} dags images connections.yaml | tar -x', CLONE=release.clone
    )
    assert json.loads(shell(f"podsteps run {dag_id} --date 2024-03-01 --json"))["state"] == "success"
