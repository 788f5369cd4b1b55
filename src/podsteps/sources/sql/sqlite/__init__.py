"""The adapter for SQLite."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

from podsteps.errors import NotFoundError
from podsteps.sources.sql.adapter import (
    BatchAdapter,
    KeyRanges,
    Parameters,
    QueryResult,
    RowBatch,
    SourceColumn,
    SourceTable,
    TableDefinition,
)
from podsteps.sources.sql.python_rows import convert_rows
from podsteps.sources.sql.python_values import MAX_INTEGER, MIN_INTEGER
from podsteps.sources.sql.sqlite import queries
from podsteps.sources.sql.sqlite.keys import is_valid_key
from podsteps.sources.sql.sqlite.session import Session, open_read_only_session, quote_identifier, select_rows
from podsteps.sources.sql.sqlite.types import choose_types

TABLES = """
    select name, type = 'view' from pragma_table_list
    where schema = 'main' and type != 'shadow' and name not like 'sqlite!_%' escape '!' order by name
"""
# `hidden` is 1 for the arguments of a virtual table, and 2 or 3 for a generated column.
COLUMNS = "select name, type, pk from pragma_table_xinfo(?, 'main') where hidden != 1 order by cid"
IS_VIRTUAL = "select 1 from pragma_table_list(?) where schema = 'main' and type = 'virtual'"


@contextmanager
def open_adapter(url: str, name: str, timeout: float | None) -> Iterator[SqliteAdapter]:
    with open_read_only_session(url, name, timeout) as session:
        yield SqliteAdapter(name, str(session.path), session)


@dataclass
class SqliteAdapter(BatchAdapter):
    session: Session

    def read_query(self, query: Any, parameters: Parameters) -> QueryResult:
        return queries.read_query(self.session, query, parameters)

    def list_tables(self) -> list[SourceTable]:
        with self.session.run_operation():
            rows = self.session.connection.execute(TABLES)
            return [SourceTable(name, is_view=bool(is_view)) for name, is_view in rows]

    def describe_tables(self, tables: Sequence[SourceTable]) -> list[TableDefinition]:
        return [*map(self._describe_table, tables)]

    def read_table(self, definition: TableDefinition, ranges: KeyRanges | None = None) -> Iterator[RowBatch]:
        connection, table = self.session.connection, definition.table
        relation, names = _format_relation(table), [column.name for column in definition.columns]
        # A key beyond 64 bits is a real, which cannot be compared with its range exactly.
        if ranges is None or any(low < MIN_INTEGER or high > MAX_INTEGER for low, high in ranges):
            rows = select_rows(connection, relation, names)
        else:  # One statement for each range, since the depth of an expression is limited.
            clause = f"as source where source.{quote_identifier(definition.key[0])} between ? and ?"
            rows = chain.from_iterable(
                select_rows(connection, relation, names, clause, bounds) for bounds in ranges
            )
        with self.session.run_operation(table):
            yield from convert_rows(
                rows, [(column.name, column.detail) for column in definition.columns], table
            )

    def _describe_table(self, table: SourceTable) -> TableDefinition:
        connection, relation = self.session.connection, _format_relation(table)
        with self.session.run_operation(table):
            if not (rows := connection.execute(COLUMNS, [table.name]).fetchall()):
                raise NotFoundError(f"There is no table {table.name!r} in {self.name}.")
            types = choose_types(
                connection, relation, {name: declared_type for name, declared_type, _ in rows}
            )
            key = {name: types[name] for name, _, index in sorted(rows, key=lambda row: row[2]) if index}
            if key and connection.execute(IS_VIRTUAL, [table.name]).fetchall():
                key = {}  # A virtual table's module need not enforce the key that it declares.
            elif key and not is_valid_key(connection, relation, key):
                self.notes.append(
                    f"The primary key of {table.name!r} is ignored: it has a null, or values that PostgreSQL "
                    "cannot tell apart."
                )
                key = {}
        columns = (SourceColumn(name, str(type_), type_) for name, (type_, _) in types.items())
        return TableDefinition(table, tuple(columns), tuple(key))


def _format_relation(table: SourceTable) -> str:
    return f"main.{quote_identifier(table.name)}"
