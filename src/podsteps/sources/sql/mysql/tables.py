"""Describes and reads whole tables, and detects one that changed after the snapshot began."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched

import pyarrow as pa
import pymysql
from pymysql.constants import ER

from podsteps.errors import PodstepsError
from podsteps.sources.sql.adapter import KeyRanges, RowBatch, SourceColumn, SourceTable, TableDefinition
from podsteps.sources.sql.mysql import catalog
from podsteps.sources.sql.mysql.columns import ResultColumn, describe_field, quote_identifier
from podsteps.sources.sql.mysql.results import ResultReader
from podsteps.sources.sql.mysql.session import Session
from podsteps.sources.sql.mysql.subqueries import select_expressions

# The optimizer scans the whole table if a statement has too many ranges for its memory limit.
RANGES_PER_STATEMENT = 1000


def describe_columns(session: Session, table: SourceTable, names: Iterable[str]) -> tuple[SourceColumn, ...]:
    names = list(names)
    try:
        # The catalog has no columns for a dropped table or an invalid view. The error says which it is.
        statement = _format_select(table, [*map(quote_identifier, names)] or ["*"])
        fields = session.protocol.describe_statement(statement)
    except pymysql.Error as error:
        if error.args[0] in (ER.NO_SUCH_TABLE, ER.BAD_FIELD_ERROR):
            raise _create_change_error(session, table) from None
        raise
    if not names:
        raise _create_change_error(session, table)
    columns = []
    for name, field in zip(names, fields, strict=True):
        # A view reports an expression as if it were a stored column.
        column = describe_field(field._replace(name=name, is_computed=table.is_view))
        if pa.types.is_decimal256(column.arrow_type):  # `encode_rows` takes these as text.
            column = replace(column, arrow_type=pa.string())
        columns.append(SourceColumn(name, column.database_type, column))
    return tuple(columns)


def read_table(
    session: Session, definition: TableDefinition, entry: catalog.TableEntry, ranges: KeyRanges | None
) -> Iterator[RowBatch]:
    table = definition.table
    columns: list[ResultColumn] = [column.detail for column in definition.columns]
    names = [column.name for column in columns]
    if [column.detail for column in describe_columns(session, table, names)] != columns:
        raise _create_change_error(session, table)
    for condition in [""] if ranges is None else _format_conditions(definition, ranges):
        query = _format_select(table, map(quote_identifier, names)) + condition
        if table.is_view:
            statement = select_expressions(session, query, columns)
        else:
            statement = _format_select(table, map(ResultColumn.format_expression, columns)) + condition
        reader = ResultReader(session, query, (), columns, table, definition.key)
        yield from reader.read_batches(*session.protocol.execute_statement(statement, ()))
    # InnoDB refuses a table that was rebuilt, but not one that lost a partition or was swapped by RENAME.
    if catalog.fetch_tables(session, table.name).get(table.name) != entry:
        raise _create_change_error(session, table)


def _create_change_error(session: Session, table: SourceTable) -> PodstepsError:
    return PodstepsError(
        f"The table {table.name!r} of {session.name} was altered, replaced or dropped during the run."
    )


def _format_select(table: SourceTable, expressions: Iterable[str]) -> str:
    return f"select {', '.join(expressions)} from {quote_identifier(table.name)}"


def _format_conditions(definition: TableDefinition, ranges: KeyRanges) -> Iterator[str]:
    (name,) = definition.key
    key = quote_identifier(name)
    if any(column.name == name and column.type == "smallint" for column in definition.columns):
        key = f"{key} + 0"  # It may be a YEAR, for which 63 would mean 2063. Such a table is small.
    for group in batched(ranges, RANGES_PER_STATEMENT, strict=False):
        yield " where " + " or ".join(f"{key} between {low:d} and {high:d}" for low, high in group)
