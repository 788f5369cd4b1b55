"""Selects the adapter for a source. Each is imported only when it is needed."""

import re
from contextlib import AbstractContextManager
from importlib import import_module

from podsteps.credentials import Connection
from podsteps.sources.sql.adapter import Adapter

# The package of each URL scheme. A driver after `+` is ignored, and any other scheme goes to SQLAlchemy.
PACKAGES = {
    "postgres": "postgres",
    "postgresql": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
}
URL_PREFIX = re.compile(r"([\w-]+)(?:\+[\w-]+)?://")


def open_adapter(database: Connection | str, timeout: float | None = None) -> AbstractContextManager[Adapter]:
    """Open a snapshot of `database`. `timeout` limits each statement, in seconds."""
    if isinstance(database, Connection):
        url, name = database.url, f"the connection {database.name!r}"
    else:
        url, name = database, "the database"
    package = "postgres"  # libpq also accepts `host=... dbname=...`.
    if prefix := URL_PREFIX.match(url):
        scheme = prefix[1].lower()
        if (package := PACKAGES.get(scheme, "generic")) != "generic":
            url = f"{scheme}://{url[prefix.end() :]}"
    adapter: AbstractContextManager[Adapter] = import_module(f"{__package__}.{package}").open_adapter(
        url, name, timeout
    )
    return adapter
