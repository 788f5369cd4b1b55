"""Configures the project's Airflow. Airflow reads its settings at import, so this must precede it."""

import atexit
import gc
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from base64 import urlsafe_b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from packaging.version import Version

from podsteps.errors import PermanentError
from podsteps.local import environments
from podsteps.local.cache import ensure_cached_directory
from podsteps.local.locks import acquire_file_lock
from podsteps.local.shared_code import add_import_paths, create_lib_path
from podsteps.project import workspace
from podsteps.protocol import ENVIRONMENTS_VARIABLE, LAUNCHER_VARIABLE, LIB_PATH_VARIABLE, STORE_VARIABLE

COMMAND = (sys.executable, "-P", "-m", "airflow")
CONFIG_TEMPLATE = "[core]\nfernet_key = {}\n[api]\nsecret_key = {}\n[api_auth]\njwt_secret = {}\n"
# Airflow records a task's asset events in one transaction, at about 5 ms each. A replication has one for each
# table, and the defaults of 5 s for a request and for SQLite's write lock are too short for 1,000 tables.
TRANSACTION_TIMEOUT_SECONDS = 120


def get_home_directory() -> Path:
    return workspace.get_state_directory() / "airflow"


def get_log_file() -> Path:
    return workspace.get_state_directory() / "airflow.log"


def configure_environment() -> None:
    """Export the project's settings, overriding those of any other Airflow, and create its database."""
    root, state_directory, home = workspace.get_root(), workspace.get_state_directory(), get_home_directory()
    dags_directory = root / "dags"
    bundle = {
        "name": "dags-folder",
        "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
        "kwargs": {"path": str(dags_directory), "refresh_interval": 3},
    }
    os.environ.update(
        workspace.read_settings()
        | _build_storage_settings(home)
        | {
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags_directory),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps([bundle]),
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
            # After a timeout a worker repeats its request, and with SQLite both would record the events.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": str(TRANSACTION_TIMEOUT_SECONDS),
            LAUNCHER_VARIABLE: "subprocess",
            ENVIRONMENTS_VARIABLE: str(environments.get_environments_directory()),
            LIB_PATH_VARIABLE: create_lib_path(root, state_directory),
            STORE_VARIABLE: workspace.get_store_location(),
        }
    )
    add_import_paths(root, state_directory)
    home.mkdir(mode=0o700, exist_ok=True)
    with acquire_file_lock(home / "setup.lock"):
        # Airflow's processes would each generate their own keys, which must be identical.
        if not (config_file := home / "airflow.cfg").exists():
            config_file.write_text(
                CONFIG_TEMPLATE.format(
                    *(urlsafe_b64encode(os.urandom(size)).decode() for size in (32, 33, 66))
                )
            )
        if not _get_database_file(home).exists():
            _create_database(home)


@contextmanager
def redirect_output_to_log() -> Iterator[TextIO]:
    """Configure Airflow and redirect stdout and stderr to its log file. Yield the original stderr."""
    configure_environment()
    # Airflow allocates a million long-lived objects, which the garbage collector would scan repeatedly.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    terminal = sys.stderr
    # Left open, because Airflow's loggers use it until the process exits.
    log = get_log_file().open("a", buffering=1, encoding="utf-8")
    with redirect_stdout(log), redirect_stderr(log):
        from airflow.sdk.log import configure_logging

        configure_logging(output=log, cache_logger_on_first_use=False)
        yield terminal


def _get_database_file(directory: Path) -> Path:
    return directory / f"airflow-{version('apache-airflow-core')}.db"


def _build_storage_settings(directory: Path) -> dict[str, str]:
    return {
        "AIRFLOW_HOME": str(directory),
        "AIRFLOW_CONFIG": str(directory / "airflow.cfg"),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": (
            f"sqlite:///{_get_database_file(directory)}?timeout={TRANSACTION_TIMEOUT_SECONDS}"
        ),
    }


def _create_database(home: Path) -> None:
    """Migrate a copy of the previous Airflow version's database, if any. The original allows a rollback."""
    database = _get_database_file(home)
    older_databases = [
        path for path in home.glob("airflow-*.db") if _parse_version(path) < _parse_version(database)
    ]
    with TemporaryDirectory(dir=home) as directory:
        temporary_database = _get_database_file(Path(directory))
        if older_databases:
            with closing(sqlite3.connect(max(older_databases, key=_parse_version))) as connection:
                connection.execute("vacuum into ?", [str(temporary_database)])
            shutil.copy(home / "airflow.cfg", directory)
            _migrate_database(Path(directory))
        else:
            template_directory = ensure_cached_directory("database", database.name, _migrate_database)
            shutil.copyfile(_get_database_file(template_directory), temporary_database)
        temporary_database.replace(database)


def _parse_version(database: Path) -> Version:
    return Version(database.stem.removeprefix("airflow-"))


def _migrate_database(directory: Path) -> None:
    print("Building Airflow's database.", file=sys.stderr)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    result = subprocess.run(
        [*COMMAND, "db", "migrate"],
        env=environment | _build_storage_settings(directory),
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise PermanentError(f"Airflow could not migrate its database:\n{result.stderr[-2000:]}")
