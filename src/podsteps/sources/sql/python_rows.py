"""A driver's rows as batches of Arrow arrays."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import length_hint
from typing import Any

import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.database_types import DatabaseType
from podsteps.schema.decimals import get_decimal_type
from podsteps.schema.model import Column, Schema
from podsteps.schema.values.numbers import count_digits
from podsteps.sources.sql.adapter import QueryResult, RowBatch, SourceTable
from podsteps.sources.sql.python_values import InexactValueError, Values, convert_values, get_arrow_type

BATCH_BYTES = 4 * 2**20
BYTES_PER_VALUE = 16
MAX_ROWS_PER_FETCH = 128


def batch_columns(rows: Iterable[Sequence[Any]]) -> Iterator[list[Values]]:
    """Yield `rows` by column, in batches of about `BATCH_BYTES`. Large rows are fetched a few at a time."""
    rows = iter(rows)
    columns: list[Any] = []
    fetch_size, byte_count = 1, 0
    while fetched_rows := list(islice(rows, fetch_size)):
        columns = columns or [[] for _ in fetched_rows[0]]
        fetched_bytes = BYTES_PER_VALUE * len(columns) * len(fetched_rows)
        for column, values in zip(columns, zip(*fetched_rows, strict=True), strict=True):
            column += values
            fetched_bytes += _measure_strings(values)
        fetch_size = min(2 * fetch_size, MAX_ROWS_PER_FETCH, BATCH_BYTES * fetch_size // fetched_bytes + 1)
        if (byte_count := byte_count + fetched_bytes) >= BATCH_BYTES:
            yield columns
            columns, byte_count = [], 0
    if columns:
        yield columns


def _measure_strings(values: Values) -> int:
    """Return the total length of the strings in `values`, or 0 if it starts and ends with a number."""
    if isinstance(values[0], int | float) and isinstance(values[-1], int | float):
        return 0
    try:
        return sum(map(len, filter(None, values)))
    except TypeError:
        return sum(map(length_hint, values))


def convert_rows(
    rows: Iterable[Sequence[Any]], columns: Sequence[tuple[str, DatabaseType]], table: SourceTable | None
) -> Iterator[RowBatch]:
    """Convert the rows of `table`, or of a query for None. `columns` has each column's name and type."""
    for batch in batch_columns(rows):
        arrays = []
        for (name, database_type), values in zip(columns, batch, strict=True):
            with refuse_inexact_values(name, table):
                arrays.append(convert_values(values, database_type))
        yield RowBatch(arrays)


@contextmanager
def refuse_inexact_values(column_name: str, table: SourceTable | None) -> Iterator[None]:
    try:
        yield
    except InexactValueError as error:
        raise create_column_error(column_name, table, str(error)) from None


def create_column_error(column_name: str, table: SourceTable | None, content: str) -> PermanentError:
    """Return the error for a column of `table`, or of a query for None, that has the invalid `content`."""
    if not table:
        return PermanentError(f"The column {column_name!r} has {content}. Cast or replace it in the query.")
    return PermanentError(
        f"The column {column_name!r} of the table {str(table)!r} has {content}. "
        f"Correct it in the source, or name the column in {format_option('exclude_columns')}."
    )


def check_column_names(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise PermanentError(f"The query has {count} columns named {name!r}. Rename them with AS.")


def describe_result_column(name: str, database_type: DatabaseType, batches: Iterable[Values]) -> Column:
    """Return a query's column. `batches`, its values, is read only to measure the digits of a numeric."""
    arrow_type = get_arrow_type(database_type)
    if pa.types.is_integer(arrow_type):  # The database type may depend on the values, but this must not.
        arrow_type = pa.int64()
    elif database_type.name == "numeric" and arrow_type == pa.string():
        digits = (0, 0)
        try:
            for values in batches:
                integer_digits, scale = count_digits(convert_values(values, database_type))
                digits = max(digits[0], integer_digits), max(digits[1], scale)
            arrow_type = get_decimal_type(*digits)
        except (ValueError, InexactValueError) as error:
            raise create_column_error(name, None, f"numbers that fit no Arrow decimal: {error}") from None
    return Column(name, arrow_type, database_type)


def convert_result(columns: Sequence[Column], batches: Iterable[list[Values]]) -> QueryResult:
    """Return a query's result. A column without a database type must hold only nulls."""
    schema = Schema(tuple(columns)).to_arrow()

    def convert_column(column: Column, values: Values) -> pa.Array:
        if not column.database_type:
            return pa.nulls(len(values))
        with refuse_inexact_values(column.name, None):
            return convert_values(values, column.database_type).cast(column.arrow_type)

    return QueryResult(
        schema,
        (
            pa.record_batch([*map(convert_column, columns, batch, strict=True)], schema=schema)
            for batch in batches
        ),
    )
