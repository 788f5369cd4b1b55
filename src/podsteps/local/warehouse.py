"""The warehouse of commands that run without a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from podsteps.project import workspace


@contextmanager
def open_warehouse() -> Iterator[str]:
    """Yield PODSTEPS_WAREHOUSE_URL, or else run the private server and yield its URL."""
    if url := workspace.read_settings().get(workspace.WAREHOUSE_URL_VARIABLE):
        yield url
    else:
        from podsteps.local.postgres import run_private_server

        with run_private_server(workspace.get_state_directory() / "postgres") as url:
            yield url
