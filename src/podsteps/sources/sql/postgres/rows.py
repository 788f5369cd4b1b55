"""A query's rows as batches of text.

The server prints each row as one value, `(,1,"a b",)`, which Arrow's CSV reader splits. So Python creates one
object for a row and none for a field, as with COPY, which cannot bind parameters.
"""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from typing import Any

import psycopg
import pyarrow as pa
from psycopg import sql
from psycopg.types.string import ByteaBinaryLoader
from pyarrow import csv

from podsteps.errors import PermanentError
from podsteps.sources.sql.adapter import Parameters
from podsteps.sources.sql.postgres.columns import ColumnParser

BATCH_BYTES = 8 * 2**20
ROWS_PER_FETCH = 64
ROW_SYNTAX = csv.ParseOptions(escape_char="\\", newlines_in_values=True)
TYPE_NAMES = """
    select format_type(type, modifier)
    from unnest(%s::oid[], %s::integer[]) with ordinality as types (type, modifier, index) order by index
"""


def describe_query(
    session: psycopg.Connection[Any], query: sql.SQL, parameters: Parameters
) -> list[ColumnParser]:
    """Return a parser for each column. Declaring a cursor runs nothing, and accepts only one read query."""
    with session.cursor("description") as cursor:
        try:
            cursor.execute(query, parameters)
        except TypeError as error:
            raise PermanentError(f"`parameters` does not match the query's placeholders: {error}.") from None
        if not (cursor.description and (result := cursor.pgresult)):
            raise PermanentError("The query selects no column.")
        indices = range(result.nfields)
        type_names = session.execute(
            TYPE_NAMES, [[*map(result.ftype, indices)], [*map(result.fmod, indices)]]
        )
        parsers = [
            ColumnParser(description, type_name)
            for description, (type_name,) in zip(cursor.description, type_names, strict=True)
        ]
    for name, count in Counter(parser.name for parser in parsers).items():
        if count > 1:
            raise PermanentError(f"The query has {count} columns named {name!r}. Rename them with AS.")
    return parsers


def stream_rows(
    session: psycopg.Connection[Any], query: sql.SQL, parameters: Parameters, parsers: list[ColumnParser]
) -> Generator[pa.RecordBatch]:
    aliases = [sql.Identifier(f"c{index}") for index in range(len(parsers))]
    # The nulls put the row's parentheses into fields of their own.
    statement = sql.SQL("select row(null, {}, null)::text from ({}\n) as result({})").format(
        sql.SQL(", ").join(map(ColumnParser.format_expression, parsers, aliases, strict=True)),
        query,
        sql.SQL(", ").join(aliases),
    )
    cursor = session.cursor(binary=True)
    cursor.adapters.register_loader("text", ByteaBinaryLoader)
    chunk_size = ROWS_PER_FETCH if psycopg.capabilities.has_stream_chunked() else 1
    lines, byte_count = [], 0
    rows: Any = cursor.stream(statement, parameters, size=chunk_size)
    with closing(rows):  # Closing cancels a query whose reader was dropped.
        for (line,) in rows:
            lines.append(line)
            byte_count += len(line)
            if byte_count >= BATCH_BYTES:
                yield _split_rows(lines, len(parsers))
                lines, byte_count = [], 0
    if lines:
        yield _split_rows(lines, len(parsers))


def create_text_schema(column_count: int) -> pa.Schema:
    return pa.schema((str(index), pa.string()) for index in range(column_count))


def _split_rows(lines: list[bytes], column_count: int) -> pa.RecordBatch:
    text, schema = b"\n".join(lines), create_text_schema(column_count)
    table = csv.read_csv(
        pa.BufferReader(text),
        csv.ReadOptions(column_names=["(", *schema.names, ")"], block_size=len(text) + 1, use_threads=False),
        ROW_SYNTAX,
        csv.ConvertOptions(
            column_types=schema,
            include_columns=schema.names,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    return table.combine_chunks().to_batches()[0]
