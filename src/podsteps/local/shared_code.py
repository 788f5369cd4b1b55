"""Makes the project's shared code importable without a cluster: `lib/`, `plugins/` and modules in `dags/`."""

import os
import sys
from pathlib import Path

from podsteps.local.symlinks import replace_symlink


def add_import_paths(root: Path, state_directory: Path) -> None:
    """Append the directories that a DAG file imports from to `sys.path`, and set Airflow's plugins directory.

    They come last, as in Airflow, so that a module such as `lib/email.py` cannot shadow an installed one.
    Airflow loads the plugins only if it is imported after this call.

    Args:
        root: The project's directory.
        state_directory: An existing directory, in which a symlink to `lib/` is created.
    """
    os.environ["AIRFLOW__CORE__PLUGINS_FOLDER"] = str(root / "plugins")
    sys.path += [path for path in _create_import_paths(root, state_directory) if path not in sys.path]


def create_child_python_path(root: Path, state_directory: Path) -> str:
    """Return a PYTHONPATH that gives child processes the directories of `add_import_paths`.

    A `sitecustomize` module appends them, because entries of PYTHONPATH precede the standard library.
    """
    directory = state_directory / "python-startup"
    directory.mkdir(exist_ok=True)
    import_paths = _create_import_paths(root, state_directory)
    (directory / "sitecustomize.py").write_text(f"import sys\n\nsys.path += {import_paths!a}\n")
    return os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))


def create_lib_path(root: Path, state_directory: Path) -> str:
    """Return the PYTHONPATH entries under which `lib/money.py` is both `lib.money` and `money`.

    They go through a symlink, because `root` itself would expose modules that no image has.
    """
    parent = state_directory / "python-path"
    parent.mkdir(exist_ok=True)
    replace_symlink(parent / "lib", root / "lib")
    return f"{parent}{os.pathsep}{root / 'lib'}"


def _create_import_paths(root: Path, state_directory: Path) -> list[str]:
    lib_paths = create_lib_path(root, state_directory).split(os.pathsep)
    return [str(root / "plugins"), str(root / "dags"), *lib_paths]
