"""Loading into PostgreSQL: exact, atomic and idempotent.

`loading` runs a load's transaction, `job` has one table's phases, and `modes` has a class for each mode.
`evolution` alters the table to fit the input, `transfer` copies the rows, `stage` and `checks` hold and
validate them where that is needed, and `ledger` and `table_state` store the outcome.

pyarrow, numpy and psycopg are imported only when a function here is called.
"""

from collections.abc import Iterable
from typing import Any

from podsteps.credentials import Connection
from podsteps.warehouse.cursor_values import Lookback
from podsteps.warehouse.options import Options
from podsteps.warehouse.replication.result import Replicated
from podsteps.warehouse.request import Load
from podsteps.warehouse.result import Loaded

__all__ = [
    "Load",
    "Loaded",
    "Lookback",
    "Options",
    "Replicated",
    "load",
    "load_all",
    "read_cursor",
    "replicate",
]


def load(
    data: Any, table: str, *, url: str | None = None, connection: Connection | None = None, **options: Any
) -> Loaded:
    """Load `data` into one table, in one transaction.

    Args:
        data: A path, glob or URL, an Arrow table or stream, a DataFrame, or a list of those.
        table: `NAME` or `SCHEMA.NAME`, folded to lower case unless it is in double quotes. A missing table
            or schema is created.
        url: The warehouse's PostgreSQL URL. The default is `PODSTEPS_WAREHOUSE_URL`.
        connection: The credentials for an S3, SFTP or other file system URL in `data`.
        **options: Any fields of `Options`, such as `mode`, `key`, `cursor`, `checks` and `types`. Without
            `mode`, the table must not exist yet.

    Returns:
        The row counts, and the reader's notes.

    Raises:
        PermanentError: The input, an option or the credentials are invalid, or a check failed.
        PodstepsError: A transient error, such as a lost connection, a deadlock or a lock timeout.
    """
    return load_all([Load(data, table, connection=connection, **options)], url=url)[0]


def load_all(loads: Iterable[Load], url: str | None = None) -> list[Loaded]:
    """Load several tables in one transaction, so that either all of them change or none does.

    Args:
        loads: One `Load` for each table. Tables that foreign keys link may be in any order.
        url: The warehouse's PostgreSQL URL. The default is `PODSTEPS_WAREHOUSE_URL`.

    Returns:
        One result for each of `loads`, in the same order.

    Raises:
        PermanentError: A table is in `loads` twice, or `load` would raise this for one of them.
        PodstepsError: A transient error, such as a lost connection, a deadlock or a lock timeout.
    """
    from podsteps.warehouse.database import connect_in_background

    loads = list(loads)
    with connect_in_background(url):
        from podsteps.warehouse.loading import run_loads

        return run_loads(loads, url)


def read_cursor(table: str, url: str | None = None, *, lookback: Lookback | None = None) -> Any:
    """Return the value from which an incremental load should read its source.

    Args:
        table: A table that was loaded with the option `cursor`.
        url: The warehouse's PostgreSQL URL. The default is `PODSTEPS_WAREHOUSE_URL`.
        lookback: The amount to subtract: a `timedelta` for a date or a timestamp, and a number for a number.
            The default is one hour for a timestamp of a table that `merge` or `history` loads, and else 0.

    Returns:
        The highest committed value of the cursor column minus `lookback`, in the column's type. None if the
        table is missing or empty, or has no cursor.

    Raises:
        PermanentError: `lookback` is negative, does not match the cursor's type, or is set for a table that
            `partition` loads; or `table`, `url` or the credentials are invalid.
        PodstepsError: A transient error, such as a lost connection.
    """
    from podsteps.warehouse.cursors import fetch_cursor

    return fetch_cursor(table, url, lookback)


def replicate(source: Connection | str, *, schema: str, url: str | None = None, **options: Any) -> Replicated:
    """Make the tables of `schema` equal those of a database, from one snapshot and in one transaction.

    Args:
        source: A connection, or a URL of PostgreSQL, MySQL, MariaDB, SQLite or any SQLAlchemy dialect.
        schema: The warehouse's schema for the copies. It is created if it is missing.
        url: The warehouse's PostgreSQL URL. The default is `PODSTEPS_WAREHOUSE_URL`.
        **options: `tables`, `exclude`, `exclude_columns`, `deletes`, `verify`, `allow_shrink` and
            `allow_new_source`, as `podsteps replicate --help` describes them.

    Returns:
        Each table's row counts, and notes on changes of structure.

    Raises:
        PermanentError: An option or the credentials are invalid, PostgreSQL cannot hold a value, a table
            would lose most of its rows, or a table of the same name is not a copy from `source`.
        PodstepsError: A transient error, such as a lost connection or a lock timeout.
    """
    from podsteps.warehouse.database import connect_in_background
    from podsteps.warehouse.replication.options import ReplicationOptions

    replication_options = ReplicationOptions.from_mapping({"schema": schema} | options)
    with connect_in_background(url):
        from podsteps.warehouse.replication.replicating import run_replication

        return run_replication(source, replication_options, url)
