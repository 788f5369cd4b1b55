"""Moving a source's rows into the warehouse, and keeping both servers busy."""

from collections.abc import Buffer, Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from podsteps.sources.postgres import flush_output
from podsteps.sources.sql.adapter import SourceTable
from podsteps.warehouse.database import COPY_CONTEXT, Database, format_column_list, translate_error


def copy_rows(
    database: Database, table: str, columns: Iterable[str], stream: Iterable[Buffer], source: SourceTable
) -> int:
    """COPY `stream` into `table`, which this transaction has just created, and return the row count."""
    statement = f"copy {table} ({format_column_list(columns)}) from stdin (format binary, freeze)"
    cursor = database.connection.cursor()
    try:
        with cursor.copy(statement.encode()) as copy, ThreadPoolExecutor(1) as writer:

            def write_block(block: Buffer) -> None:
                copy.write(memoryview(block).cast("B"))
                flush_output(database.connection)

            # The next block is read while one is written.
            for _ in writer.map(write_block, stream, buffersize=1):
                pass
    except psycopg.Error as error:
        match = COPY_CONTEXT.search(error.diag.context or "")
        column = f", column {match[2]}" if match and match[2] else ""
        raise translate_error(error, f"Cannot replicate {source}{column}") from None
    return cursor.rowcount


@contextmanager
def run_in_background[Result](database: Database, action: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Run `action`, which uses `database`, while the block reads the source."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(action)
        try:
            yield future
            future.result()
        except BaseException:
            database.connection.cancel_safe()
            raise
