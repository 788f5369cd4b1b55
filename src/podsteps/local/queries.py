"""Executes the query of `podsteps sql`, and converts its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from podsteps.errors import PermanentError
from podsteps.sources.postgres import get_connection_options

NUMERIC_TYPES = ("int2", "int4", "int8", "numeric", "float4", "float8")


@contextmanager
def execute_query(url: str, query: str) -> Iterator[psycopg.Cursor[Any]]:
    """Execute the statements of `query` as one transaction, and yield the cursor at the last result."""
    options = get_connection_options(url, "the warehouse")
    try:
        with psycopg.connect(autocommit=True, **options) as connection:
            cursor = connection.execute(query)
            while cursor.nextset():
                pass
            yield cursor
    except psycopg.Error as error:
        raise PermanentError(str(error)) from None


def get_column_names(cursor: psycopg.Cursor[Any]) -> list[str]:
    """Return the result's column names. A statement that returns no rows has none."""
    return [column.name for column in cursor.description or ()]


def get_numeric_indexes(cursor: psycopg.Cursor[Any]) -> list[int]:
    type_oids = {cursor.adapters.types[name].oid for name in NUMERIC_TYPES}
    return [index for index, column in enumerate(cursor.description or ()) if column.type_code in type_oids]


def fetch_records(cursor: psycopg.Cursor[Any]) -> list[dict[str, Any]]:
    names = get_column_names(cursor)
    for name in names:
        if names.count(name) > 1:
            raise PermanentError(
                f"Several columns are named {name!r}, and --json needs unique names. Use AS."
            )
    return [dict(zip(names, row, strict=True)) for row in cursor] if names else []


def iterate_text_rows(cursor: psycopg.Cursor[Any]) -> Iterator[list[str]]:
    """Yield each row in PostgreSQL's text format, with NULL as an empty string."""
    if result := cursor.pgresult:
        for row in range(result.ntuples):
            yield [(result.get_value(row, column) or b"").decode() for column in range(result.nfields)]
