"""`podsteps upgrade`, with real git and a real `make lock`."""

import re
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from podsteps.errors import PermanentError
from podsteps.project import wheels

ROOT = Path(__file__).parents[2]
COMMIT_ALL = "git add --all && git commit --quiet --message Change"


def create_wheel(wheel, version, **template):
    """Return `wheel` as another version, with these files of the template replaced, or removed if None."""
    members = wheel.members | {f"podsteps/_template/{name}": content for name, content in template.items()}
    old, new = str(wheel.version), version
    return wheels.Wheel(
        Version(version),
        {
            name.replace(old, new): content.replace(old.encode(), new.encode())
            for name, content in members.items()
            if content is not None
        },
    )


def append_line(path, line):
    path.write_text(f"{path.read_text()}{line}\n")


@pytest.fixture(params=["."])
def project(request, tmp_path, monkeypatch, invoke, shell):
    """A committed project, at the path `request.param` of its repository."""
    monkeypatch.chdir(tmp_path)
    shell("git init --quiet")
    invoke("init", root := tmp_path / request.param)
    monkeypatch.chdir(root)
    (root / ".venv").mkdir()
    (root / ".venv/bin").symlink_to(Path(sys.executable).parent)  # `make lock` needs only uv from it.
    shell(COMMIT_ALL)
    return root


@pytest.fixture
def upgrade(built_wheel, monkeypatch, invoke):
    """Upgrade to a version whose template has these changes."""

    def run_upgrade(changes, version="9.0.0", exit_code=0):
        monkeypatch.setattr(
            wheels, "get_running_wheel", lambda: create_wheel(built_wheel, version, **changes)
        )
        return invoke("upgrade", exit_code=exit_code)

    return run_upgrade


@pytest.mark.parametrize("project", [".", "teams/data team"], indirect=True)
def test_template_changes_merge_with_edits(project, built_wheel, upgrade, invoke, shell):
    template = built_wheel.template
    invoke("new", "weather")
    append_line(project / "values.yaml", "# The user's line")
    append_line(project / "images/weather/requirements.in", "roman")
    append_line(project / "images/warehouse/requirements.txt", "unused==1.0")
    shell(f"git rm --quiet -r images/sales && podsteps images && {COMMIT_ALL}")

    upgrade(
        {
            "values.yaml": b"# The template's line\n" + template["values.yaml"],
            "skaffold.yaml": template["skaffold.yaml"] + b"# New\n",
            "images/sales/steps.py": b"# Changed, but the user has deleted it.\n",
            "images/warehouse/requirements.txt": template["images/warehouse/requirements.txt"]
            + b"other==1.0\n",
            "k8s/single-pod.yaml": None,
            "scripts/new.sh": b"#!/bin/sh\necho new\n",
        }
    )

    values = (project / "values.yaml").read_text()
    assert values.startswith("# The template's line\n") and values.endswith("# The user's line\n")
    config = (project / "skaffold.yaml").read_text()
    assert "podsteps-weather" in config and "podsteps-sales" not in config and config.endswith("# New\n")
    assert not (project / "images/sales").exists() and not (project / "k8s/single-pod.yaml").exists()
    assert shell("scripts/new.sh") == "new\n"
    assert [path.name for path in project.glob("vendor/*")] == ["podsteps-9.0.0-py3-none-any.whl"]
    assert "\nroman==" in (project / "images/weather/requirements.txt").read_text()
    assert (project / "images/warehouse/requirements.txt").read_bytes() == template[
        "images/warehouse/requirements.txt"
    ]
    assert shell("git diff --name-only") == ""  # All is staged.


def test_a_conflict_is_left_as_git_leaves_it(project, built_wheel, upgrade, shell):
    append_line(project / "values.yaml", "# The user's line")
    shell(COMMIT_ALL)
    output = upgrade(
        {"values.yaml": built_wheel.template["values.yaml"] + b"# The template's line\n"}, exit_code=1
    )
    assert "Conflict in values.yaml" in output and "make lock" not in output
    assert "UU values.yaml" in shell("git status --porcelain")
    markers = r"<{7} HEAD\n# The user's line\n(?s:.*)={7}\n# The template's line\n>{7} .*9\.0\.0"
    assert re.search(markers, (project / "values.yaml").read_text())
    assert shell("git reset --quiet --hard && git status --porcelain") == ""


def test_a_conflict_in_the_makefile_defers_locking(project, built_wheel, upgrade, shell):
    append_line(project / "Makefile", "mine:")
    shell(COMMIT_ALL)
    assert "Run `make lock`" in upgrade(
        {"Makefile": built_wheel.template["Makefile"] + b"new:\n"}, exit_code=1
    )


def test_an_alternate_file_gets_the_templates_changes(project, built_wheel, upgrade, shell):
    shell(f"git mv Makefile Makefile.podsteps && echo mine: > Makefile && {COMMIT_ALL}")
    upgrade({"Makefile": built_wheel.template["Makefile"] + b"new:\n"})
    assert (project / "Makefile").read_text() == "mine:\n"
    assert (project / "Makefile.podsteps").read_text().endswith("new:\n")


@pytest.mark.parametrize(
    ("script", "changes", "version", "message"),
    [
        ("echo >> values.yaml", {}, "9.0.0", "uncommitted changes"),
        ("touch notes.txt", {}, "9.0.0", "uncommitted changes"),
        ("echo mine > .env", {".env": b"new"}, "9.0.0", r"adds \.env, where there is an ignored file"),
        ("true", {}, "0.0.1", r"the older 0\.0\.1"),
        (f"git rm --quiet -r vendor && {COMMIT_ALL}", {}, "9.0.0", "Pass --base"),
    ],
)
def test_a_refused_upgrade_changes_nothing(
    project, upgrade, shell, read_tree, script, changes, version, message
):
    shell(script)
    before = read_tree(project)
    with pytest.raises(PermanentError, match=message):
        upgrade(changes, version)
    assert read_tree(project) == before


def test_the_same_version_changes_nothing(project, invoke, shell):
    assert "already has this version" in invoke("upgrade")
    assert shell("git status --porcelain") == ""


def test_each_commit_has_its_own_version(tmp_path, monkeypatch, shell):
    monkeypatch.chdir(tmp_path)
    shell(
        'cp "$ROOT"/{pyproject.toml,hatch_build.py,README.md,.gitattributes,.gitignore} .; git init --quiet',
        ROOT=str(ROOT),
    )
    first, second = (
        Version(
            shell(
                f"{COMMIT_ALL} --allow-empty && hatchling version",
                GIT_COMMITTER_DATE=f"2030-01-0{day}T00:00Z",
            )
        )
        for day in (1, 2)
    )
    assert first < second and second.local == f"g{shell('git rev-parse HEAD')[:10]}"
    assert (
        Version(shell("mkdir dist && git archive HEAD | tar -x -C dist && cd dist && hatchling version"))
        == second
    )
    assert shell("echo >> README.md && hatchling version") == f"{second}.dirty\n"
