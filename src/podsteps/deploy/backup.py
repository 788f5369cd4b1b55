"""Backs up the kind cluster's two databases with Airflow's keys, and restores them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from podsteps.deploy import kubectl, secrets
from podsteps.deploy.dumps import Server
from podsteps.errors import PermanentError

FORMAT_VERSION = 1
KEYS_FILE = "keys.json"
# Airflow's database is dumped first, so every finished run in a backup has its rows in the warehouse dump.
SERVER = Server(
    partial(kubectl.run, "exec", "--stdin", "postgres-0", "--", "env", "PGUSER=postgres"),
    ("airflow", "warehouse"),
)
# For each database, a query that lists the types of user data in it. A new deployment has none.
USER_DATA_QUERIES = {
    "airflow": """
        select 'runs' from dag_run having count(*) > 0 union all
        select 'stored connections' from connection having count(*) > 0 union all
        select 'variables' from variable having count(*) > 0 union all
        select 'users' from ab_user having count(*) > 1 union all
        select 'pools' from slot_pool having count(*) > 1
    """,
    "warehouse": """
        select 'tables' from pg_class join pg_namespace on pg_namespace.oid = relnamespace
        where nspname !~ '^(pg_|information_schema$)' having count(*) > 0
    """,
}


def create_backup(parent_directory: Path) -> Path:
    """Return a new backup directory. Only its owner can read it, and it appears only once it is complete."""
    keys = secrets.read_secrets(secrets.KEYS_SECRET).get(secrets.KEYS_SECRET)
    if not keys:
        raise PermanentError("The cluster has no keys, so there is nothing to back up.")
    del keys["connection"]  # Each cluster has its own database passwords.
    target = parent_directory / f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}"
    parent_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=parent_directory) as temporary_directory:
        staging_directory = Path(temporary_directory, "backup")
        staging_directory.mkdir(mode=0o700)
        SERVER.dump(staging_directory)
        (staging_directory / KEYS_FILE).write_text(json.dumps({"format": FORMAT_VERSION, "keys": keys}))
        for file in staging_directory.iterdir():
            file.chmod(0o600)
        return staging_directory.rename(target)


def restore_backup(directory: Path, overwrite: bool) -> None:
    """Restore both databases and Airflow's keys. Existing user data is replaced only with `overwrite`."""
    keys = read_keys(directory)
    if not kubectl.get("statefulset", "postgres"):
        raise PermanentError("Nothing is deployed to restore into. Run `make deploy` first.")
    if not overwrite and (user_data := list_user_data()):
        raise PermanentError(
            f"The cluster has {', '.join(user_data)}, and nothing was changed. "
            "To replace both databases, add --overwrite: make restore FROM=... ARGS=--overwrite"
        )
    with _suspend_airflow(), SERVER.restore(directory):
        secrets.write_secrets(
            {secrets.KEYS_SECRET: secrets.read_secrets(secrets.KEYS_SECRET)[secrets.KEYS_SECRET] | keys}
        )
    kubectl.run("rollout", "status", "deployment", "--selector=tier=airflow", "--timeout=15m")


def list_user_data() -> list[str]:
    return [name for database, query in USER_DATA_QUERIES.items() for name in SERVER.run_sql(database, query)]


def read_keys(directory: Path) -> dict[str, str]:
    if missing := [
        name for name in (KEYS_FILE, *SERVER.list_dump_files()) if not (directory / name).is_file()
    ]:
        raise PermanentError(
            f"{directory} is not a backup: it has no {missing[0]}. Pass a subdirectory of backups/."
        )
    try:
        document = json.loads((directory / KEYS_FILE).read_bytes())
        if document["format"] != FORMAT_VERSION:
            raise PermanentError(
                f"The backup has format {document['format']}, and this podsteps reads {FORMAT_VERSION}. "
                "Upgrade podsteps."
            )
        return dict(document["keys"])
    except ValueError, KeyError, TypeError:
        raise PermanentError(f"{directory / KEYS_FILE} is corrupt.") from None


@contextmanager
def _suspend_airflow() -> Iterator[None]:
    """Stop Airflow and all steps during the block: no task may write, and keys are read only at start-up."""
    deployments = kubectl.get("deployments", "--selector=tier=airflow")["items"]
    try:
        kubectl.run("scale", "deployments", "--selector=tier=airflow", "--replicas=0")
        kubectl.run("delete", "pods", "--selector=tier=airflow,component!=worker")
        # In this order, because a scheduler would start new workers, and a worker new steps.
        kubectl.run("delete", "pods", "--selector=tier=airflow")
        kubectl.run("delete", "pods", "--selector=app=step", namespace=kubectl.STEPS_NAMESPACE)
        yield
    finally:
        for deployment in deployments:
            replicas = deployment["spec"]["replicas"] or 1
            kubectl.run("scale", "deployment", deployment["metadata"]["name"], f"--replicas={replicas}")
