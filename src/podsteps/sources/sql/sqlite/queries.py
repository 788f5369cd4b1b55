"""A query's result as Arrow batches.

A column's type is known only after its last row, so SQLite writes the result to a temporary table, which is
then described and read like any other.
"""

import re
import sqlite3
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID, uuid4

from podsteps.errors import PermanentError
from podsteps.schema.decimals import to_decimal
from podsteps.sources.sql.adapter import Parameters, QueryResult
from podsteps.sources.sql.placeholders import replace_placeholders
from podsteps.sources.sql.python_rows import (
    batch_columns,
    check_column_names,
    convert_result,
    describe_result_column,
)
from podsteps.sources.sql.python_values import MAX_INTEGER, MIN_INTEGER
from podsteps.sources.sql.sqlite.session import Session, quote_identifier, select_rows
from podsteps.sources.sql.sqlite.types import choose_types


def read_query(session: Session, query: str, parameters: Parameters) -> QueryResult:
    result = _generate_schema_and_batches(session, query, parameters)
    return QueryResult(next(result), result)


def _generate_schema_and_batches(session: Session, query: str, parameters: Parameters) -> Iterator[Any]:
    connection, relation = session.connection, f"temp.result_{uuid4().hex}"
    statement, values = replace_placeholders(query, parameters, lambda _: "?")
    # Otherwise SQLite reads a misspelt "column" as a string literal.
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)
    with session.run_operation():
        declared_types = _describe_query(
            connection, replace_placeholders(query, parameters, lambda _: "(null)")[0]
        )
        names = [*declared_types]
        # Columns without a type store each value unchanged.
        connection.execute(f"create table {relation} ({', '.join(map(quote_identifier, names))})")
        connection.execute(f"insert into {relation} {statement}", [*map(_adapt_parameter, values)])
        columns = []
        for name, (database_type, _) in choose_types(connection, relation, declared_types).items():
            column_values = (batch[0] for batch in batch_columns(select_rows(connection, relation, [name])))
            columns.append(describe_result_column(name, database_type, column_values))
        schema, batches = convert_result(columns, batch_columns(select_rows(connection, relation, names)))
        yield schema
        yield from batches


def _describe_query(connection: sqlite3.Connection, query: str) -> dict[str, str]:
    """Return the declared type of each column. Creating a view runs nothing, and accepts only one query."""
    view = f"query_{uuid4().hex}"
    connection.execute(f"create temp view {view} as {query}")
    declared_types = _list_view_columns(connection, view)
    # SQLite renames a second column `id` to `id:1`, ignoring case.
    renamed = [str(match[1]).lower() for name in declared_types if (match := re.fullmatch(r"(.*):\d+", name))]
    originals = {name.lower(): name for name in declared_types}
    check_column_names([*declared_types, *(originals[name] for name in renamed if name in originals)])
    return declared_types


def _list_view_columns(connection: sqlite3.Connection, view: str) -> dict[str, str]:
    try:
        return dict(connection.execute("select name, type from pragma_table_info(?)", [view]))
    except sqlite3.OperationalError as error:
        if not (collation := str(error).partition("no such collation sequence: ")[2]):
            raise
    # A view needs the collation of each column, even an application's own. The stand-in compares nothing.
    connection.create_collation(collation, lambda *_: 0)
    try:
        return _list_view_columns(connection, view)
    finally:
        connection.create_collation(collation, None)


def _adapt_parameter(value: Any) -> Any:
    """Return `value` in the form in which SQLite conventionally stores it."""
    if isinstance(value, date | time | UUID):
        return str(value)
    if not isinstance(value, Decimal | int):
        return value
    if Decimal(value).is_finite() and MIN_INTEGER <= value <= MAX_INTEGER and value == int(value):
        return int(value)
    if isinstance(value, Decimal) and to_decimal(float(value)) == value:
        return float(value)
    raise PermanentError("`parameters` has a number that SQLite cannot hold exactly. Pass it as text.")
