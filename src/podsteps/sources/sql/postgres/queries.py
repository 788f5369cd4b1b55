"""A query's result as Arrow batches."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from tempfile import TemporaryFile
from typing import IO, Any

import psycopg
import pyarrow as pa
from psycopg import sql

from podsteps.schema.model import Schema
from podsteps.sources.sql.adapter import Parameters, QueryResult
from podsteps.sources.sql.postgres import rows
from podsteps.sources.sql.postgres.columns import ColumnParser


def read_query(
    session: psycopg.Connection[Any], query: str | sql.Composable, parameters: Parameters, stack: ExitStack
) -> QueryResult:
    """Run `query`. `stack` must be closed before `session`."""
    text = query if isinstance(query, str) else query.as_string(session)
    statement = sql.SQL(text.rstrip("; \t\r\n"))
    parsers = rows.describe_query(session, statement, parameters)
    batches: Iterable[pa.RecordBatch]
    batches = stack.enter_context(closing(rows.stream_rows(session, statement, parameters, parsers)))
    if any(parser.needs_measuring for parser in parsers):
        spool = stack.enter_context(TemporaryFile())  # noqa: SIM115
        batches = _spool_and_measure_batches(batches, parsers, spool)
        session.close()
    schema = Schema(tuple(parser.column for parser in parsers)).to_arrow()

    def parse_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = map(ColumnParser.parse_column, parsers, batch.columns, strict=True)
        return pa.record_batch(list(arrays), schema=schema)

    return QueryResult(schema, map(parse_batch, batches))


def _spool_and_measure_batches(
    batches: Iterable[pa.RecordBatch], parsers: list[ColumnParser], spool: IO[bytes]
) -> pa.RecordBatchReader:
    """Write `batches` to `spool`, since the scale of a bare `numeric` is known only after its last row."""
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_stream(spool, rows.create_text_schema(len(parsers)), options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)
            for parser, text in zip(parsers, batch.columns, strict=True):
                if parser.needs_measuring:
                    parser.measure_digits(text)
    spool.seek(0)
    return pa.ipc.open_stream(spool)
