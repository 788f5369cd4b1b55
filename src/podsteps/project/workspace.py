"""Locates the project of the working directory, its settings and its local state."""

import os
from pathlib import Path

from podsteps.errors import PermanentError
from podsteps.protocol import ISOLATED_VARIABLE, STORE_VARIABLE

WAREHOUSE_URL_VARIABLE = "PODSTEPS_WAREHOUSE_URL"


def find_root(start: Path | None = None) -> Path | None:
    """Return the nearest directory with dags/ and images/, from `start` or the working directory upwards."""
    start = start or Path.cwd()
    for directory in (start, *start.parents):
        if (directory / "dags").is_dir() and (directory / "images").is_dir():
            return directory
    return None


def get_root() -> Path:
    if root := find_root():
        return root
    raise PermanentError(
        f"{Path.cwd()} is not in a project: no directory with dags/ and images/ contains it. "
        "Change to a project's directory, or create one: podsteps init DIR"
    )


def read_env_file(directory: Path | None = None) -> dict[str, str]:
    """Return the variables of the project's `.env` without interpolation, so a password may contain `$`."""
    path = (directory or find_root() or Path.cwd()) / ".env"
    if not path.exists():
        return {}
    from dotenv import dotenv_values

    values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    return {name: value for name, value in values.items() if value is not None}


def is_isolated() -> bool:
    """Return True under the project's tests, which get only the connections and secrets that they supply."""
    return bool(os.environ.get(ISOLATED_VARIABLE))


def read_settings() -> dict[str, str]:
    """Return the variables of `.env`, overridden by the environment."""
    return ({} if is_isolated() else read_env_file()) | dict(os.environ)


def get_state_directory() -> Path:
    path = Path(read_settings().get("PODSTEPS_HOME") or (find_root() or Path.cwd()) / ".podsteps")
    path = path.expanduser().resolve()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def get_store_location() -> str:
    return read_settings().get(STORE_VARIABLE) or str(get_state_directory() / "store")


def get_mail_directory() -> Path:
    return get_state_directory() / "mail"


def list_dag_ids() -> list[str]:
    """Return the DAG files' names, which by convention are the ids. Parsing is too slow for completion."""
    root = find_root()
    return sorted(path.stem for path in root.glob("dags/**/[!_]*.py")) if root else []


def list_step_images(root: Path | None = None) -> list[Path]:
    """Return the directories of images/ that have a steps.py, by default in the current project."""
    return sorted(steps.parent for steps in (root or get_root()).glob("images/*/steps.py"))
