"""The `pytest11` entry point. Outside a podsteps project it defines no fixture and sets no variable."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from podsteps.project import workspace

PROJECT_ROOT = pytest.StashKey[Path]()


# First, so that a project's own `pytest_configure` can set variables that the isolation would remove.
@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    root = _find_project_root(config)
    if root is None:
        return
    from podsteps.local.shared_code import add_import_paths
    from podsteps.testing.isolation import isolate_environment

    config.stash[PROJECT_ROOT] = root
    isolate_environment(root)
    airflow_home = TemporaryDirectory(prefix="airflow-")
    config.add_cleanup(airflow_home.cleanup)
    os.environ["AIRFLOW_HOME"] = airflow_home.name
    # Not in `dag_bag`: a test module may import Airflow or `lib` while it is collected.
    add_import_paths(root, Path(airflow_home.name))
    config.pluginmanager.import_plugin("podsteps.testing.fixtures")


def _find_project_root(config: pytest.Config) -> Path | None:
    """Return the project that contains a test path. Without arguments, that path is the working directory."""
    for argument in config.args:
        path = (config.invocation_params.dir / argument.partition("::")[0]).resolve()
        if root := workspace.find_root(path):
            return root
    return None
