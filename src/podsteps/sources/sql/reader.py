"""A query's result as a stream of Arrow batches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from podsteps.credentials import Connection
from podsteps.sources.sql.adapter import Parameters
from podsteps.sources.sql.factory import open_adapter

if TYPE_CHECKING:
    import pyarrow as pa
    from psycopg.sql import Composable


def read_sql(
    database: Connection | str,
    /,
    query: str | Composable,
    parameters: Parameters = None,
    *,
    timeout: float | None = None,
) -> pa.RecordBatchReader:
    """Run one query in a read-only transaction, and stream its result.

    Args:
        database: A connection, or a URL of PostgreSQL, MySQL, MariaDB, SQLite or any SQLAlchemy dialect.
        query: One statement, as text. For PostgreSQL it may be a psycopg composition.
        parameters: The values that are bound to `%s` or `%(name)s`.
        timeout: The limit in seconds for the entire query, including time spent waiting for the reader.

    Returns:
        A reader whose field metadata holds each column's PostgreSQL type, for the loader. The connection
        closes when the reader is exhausted or garbage-collected.

    Raises:
        NotFoundError: A table does not exist.
        PermanentError: The query or the credentials are invalid, or Arrow cannot represent a value.
        PodstepsError: A transient error, such as a lost connection or the timeout.
    """
    import pyarrow as pa  # Replicating PostgreSQL imports this package, and needs no Arrow.

    result = _generate_schema_and_batches(database, query, parameters, timeout)
    return pa.RecordBatchReader.from_batches(next(result), result)


def _generate_schema_and_batches(
    database: Connection | str, query: str | Composable, parameters: Parameters, timeout: float | None
) -> Iterator[Any]:
    with open_adapter(database, timeout) as adapter:
        schema, batches = adapter.read_query(query, parameters)
        yield schema
        yield from batches
