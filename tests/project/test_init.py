import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from podsteps.errors import PermanentError
from podsteps.project import checkout, gitignore, skaffold
from podsteps.project.wheels import Wheel

ROOT = Path(__file__).parents[2]
TOP_LEVEL = {
    *(".env.example", ".git", ".github", ".gitignore", ".python-version", "Makefile", "README.md", "charts"),
    *("connections.yaml", "dags", "images", "k8s", "pyproject.toml", "requirements.txt", "scripts"),
    *("skaffold.yaml", "tests", "values.yaml", "vendor"),
}
PUBLIC_MODULES = {
    "podsteps",
    *(f"podsteps.{name}" for name in ("errors", "testing", "warehouse", "warehouse.steps")),
    *(f"podsteps.demo.{name}" for name in ("sales", "services")),
    *(f"podsteps.sources.{name}" for name in ("dataframes", "files", "http", "records", "sql")),
}


def list_step_images(project):
    """Return the images that Skaffold builds, which must be those that it passes to the chart."""
    config = yaml.safe_load((project / "skaffold.yaml").read_text())
    names = [artifact["image"].removeprefix("podsteps-") for artifact in config["build"]["artifacts"][3:]]
    values = config["deploy"]["helm"]["releases"][0]["setValueTemplates"]
    assert names == [name.split(".")[-1] for name in values if name.startswith("steps.images.")]
    return names


def list_build_files(image):
    return yaml.safe_load(subprocess.check_output(["bash", "images/build.sh", "files", image], text=True))


def test_a_project_has_the_sales_pipeline_and_one_wheel(project):
    assert [path.name for path in project.glob("dags/*")] == ["daily_etl_pipeline.py"]
    assert list_step_images(project) == ["sales", "warehouse"]
    assert list(yaml.safe_load((project / "connections.yaml").read_text())) == ["postgres", "smtp_default"]
    for name in ("values.yaml", "Makefile", ".gitignore"):
        assert (project / name).read_bytes() == (ROOT / name).read_bytes()
    [wheel] = (project / "vendor").iterdir()
    assert f"vendor/{wheel.name}" in list_build_files("sales")
    assert "podsteps/manual/docs/tutorial.md" in Wheel.read(wheel).members
    assert "prometheus" not in (project / ".github/workflows/ci.yaml").read_text()
    assert not any(b"podsteps" in lock.read_bytes() for lock in project.rglob("requirements.txt"))


def test_a_project_has_at_most_60_files(project, read_tree):
    assert len(read_tree(project)) <= 60
    assert {path.name for path in project.iterdir()} == TOP_LEVEL


def test_project_files_import_only_public_modules(project, invoke):
    invoke("new", "weather")
    nodes = [node for path in project.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    own_modules = {module for module in modules if module.startswith("podsteps")}
    assert "podsteps.warehouse.steps" in own_modules
    assert own_modules <= PUBLIC_MODULES


def test_an_installed_wheel_writes_the_same_project_as_the_checkout(project, tmp_path, read_tree, shell):
    [wheel] = (project / "vendor").iterdir()
    shell(
        'uv pip install --quiet --python "$PYTHON" --no-deps --compile-bytecode '
        '--target "$PYTHONPATH" vendor/*.whl\n'
        'podsteps init "../other/team data"',
        PYTHON=sys.executable,
        PYTHONPATH=str(tmp_path / "installed"),
    )
    other = tmp_path / "other" / project.name
    assert Wheel.read(other / "vendor" / wheel.name) == Wheel.read(wheel)
    ignored = {f"vendor/{wheel.name}": b""}  # The archives differ in their timestamps.
    assert read_tree(other) | ignored == read_tree(project) | ignored


def test_ignored_files_stay_out_of_the_template(tmp_path):
    (tmp_path / "charts").mkdir()
    shutil.copy(ROOT / ".gitignore", tmp_path)
    for name in ("charts/.env", "charts/values.yaml"):
        (tmp_path / name).touch()
    names = checkout.list_unignored_files(tmp_path, *checkout.TEMPLATE_PATTERNS)
    assert names == [".gitignore", "charts/values.yaml"]


def test_lib_is_in_the_build_context_of_the_steps_and_of_airflow(project):
    for name in ("lib/money.py", "plugins/macros.py"):
        (project / name).parent.mkdir()
        (project / name).touch()
    assert "lib/money.py" in list_build_files("sales")
    assert {"lib/money.py", "plugins/macros.py"} <= {*list_build_files("airflow")}


def test_a_collision_with_a_fixed_name_writes_nothing(tmp_path, invoke, read_tree):
    (tmp_path / "values.yaml").write_text("mine")
    with pytest.raises(PermanentError, match=r"already has values\.yaml, so nothing was written"):
        invoke("init", tmp_path)
    assert read_tree(tmp_path) == {"values.yaml": b"mine"}


def test_an_interrupted_init_can_be_repeated(tmp_path, invoke, monkeypatch, shell):
    def fail_to_write(*arguments):
        raise PermanentError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(gitignore, "append_rules", fail_to_write)
        with pytest.raises(PermanentError, match="disk is full"):
            invoke("init", tmp_path)
    invoke("init", tmp_path)
    monkeypatch.chdir(tmp_path)
    assert shell("git check-ignore .env") == ".env\n"


def test_init_in_a_project_names_the_upgrade(project, invoke):
    with pytest.raises(PermanentError, match="podsteps upgrade"):
        invoke("init", ".")


@pytest.mark.parametrize(("ignore_rules", "has_own_repository"), [("", False), ("scratch/\n", True)])
def test_a_project_joins_a_parent_repository_unless_that_ignores_it(
    tmp_path, invoke, ignore_rules, has_own_repository
):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text(ignore_rules)
    invoke("init", tmp_path / "scratch/shop")
    assert (tmp_path / "scratch/shop/.git").exists() == has_own_repository


def test_a_new_pipeline_is_deployed_and_passes_lint_for_any_name_length(project, invoke):
    for name in ("x", "x_" + "y" * 38):
        invoke("new", name)
    assert list_step_images(project) == ["sales", "warehouse", "x", "x_" + "y" * 38]
    for check in ("check", "format --check"):
        subprocess.run([sys.executable, "-m", "ruff", *check.split(), "."], check=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Météo 2", "podsteps new meteo_2"),
        ("../up", "podsteps new up"),
        ("2024", "podsteps new my_2024"),
        ("class", "is reserved"),
        ("airflow", "is reserved"),
        ("sales", "images/sales already exists"),
    ],
)
def test_an_invalid_name_changes_nothing(project, invoke, read_tree, name, message):
    before = read_tree(project)
    with pytest.raises(PermanentError, match=message):
        invoke("new", name)
    assert read_tree(project) == before


def test_images_follows_the_directories(project, invoke):
    (project / "images/sales").rename(project / "images/web-shop")
    invoke("images")
    assert list_step_images(project) == ["warehouse", "web-shop"]
    assert "_podsteps_web_shop}}" in (project / "skaffold.yaml").read_text()


def test_this_repositorys_skaffold_file_is_as_the_command_writes_it():
    config = skaffold.read_config(ROOT)
    assert (
        skaffold.replace_step_images(config, (path.parent.name for path in ROOT.glob("images/*/steps.py")))
        == config
    )


def test_new_outside_a_project_says_how_to_start_one(tmp_path, invoke, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PermanentError, match="podsteps init DIR"):
        invoke("new", "weather")
