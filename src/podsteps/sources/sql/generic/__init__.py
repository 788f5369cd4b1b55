"""The adapter for any database that has a SQLAlchemy dialect."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import batched, chain
from typing import Any
from warnings import catch_warnings

import sqlalchemy as sa
from sqlalchemy.engine import ObjectKind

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
from podsteps.sources.sql.generic import queries
from podsteps.sources.sql.generic.session import Session, open_session
from podsteps.sources.sql.generic.types import ColumnPlan, plan_column
from podsteps.sources.sql.python_rows import convert_rows, create_column_error

RANGES_PER_STATEMENT = 250  # SQL Server allows 2,100 parameters, and SQLite an expression depth of 1,000.
LOCATION_OPTIONS = ("service_name", "dsn", "current_schema", "server", "database", "port")


@contextmanager
def open_adapter(url: str, name: str, timeout: float | None) -> Iterator[GenericAdapter]:
    with open_session(url, name, timeout) as session:
        adapter = GenericAdapter(name, _format_location(session.url), session)
        with session.translate_errors():
            if reason := session.backend.begin_snapshot(session.connection, timeout):
                adapter.notes.append(
                    f"The tables of {name} were not read from one snapshot, because {reason}."
                )
        yield adapter


@dataclass
class GenericAdapter(BatchAdapter):
    session: Session

    def read_query(self, query: Any, parameters: Parameters) -> QueryResult:
        return queries.read_query(self.session, query, parameters)

    def list_tables(self) -> list[SourceTable]:
        tables = []
        with self.session.translate_errors():
            inspector = sa.inspect(self.session.connection)
            for schema in self.session.backend.list_schemas(inspector):
                is_view = dict.fromkeys(inspector.get_table_names(schema), False)
                for list_views in (inspector.get_view_names, inspector.get_materialized_view_names):
                    with suppress(NotImplementedError):
                        is_view |= dict.fromkeys(list_views(schema), True)
                tables += [
                    SourceTable(name, schema or inspector.default_schema_name, not schema, is_view[name])
                    for name in sorted(is_view)
                ]
        return tables

    def describe_tables(self, tables: Sequence[SourceTable]) -> list[TableDefinition]:
        names_by_schema = defaultdict(list)
        for table in tables:
            names_by_schema[_get_schema(table)].append(table.name)
        columns, keys = {}, {}
        # SQLAlchemy warns about an unknown type, which `read_table` refuses unless it is excluded.
        with self.session.translate_errors(), catch_warnings(action="ignore", category=sa.exc.SAWarning):
            inspector = sa.inspect(self.session.connection)
            for schema, names in names_by_schema.items():
                columns.update(inspector.get_multi_columns(schema, names, ObjectKind.ANY))
                keys.update(inspector.get_multi_pk_constraint(schema, names, ObjectKind.TABLE))
        definitions = []
        for table in tables:
            if (identifier := (_get_schema(table), table.name)) not in columns:
                raise NotFoundError(f"There is no table {str(table)!r} in {self.name}.")
            key = tuple(keys[identifier]["constrained_columns"]) if identifier in keys else ()
            if not {*key} <= {column["name"] for column in columns[identifier] if not column["nullable"]}:
                key = ()
            definitions.append(
                TableDefinition(table, tuple(map(self._describe_column, columns[identifier])), key)
            )
        return definitions

    def read_table(self, definition: TableDefinition, ranges: KeyRanges | None = None) -> Iterator[RowBatch]:
        table = definition.table
        for column in definition.columns:
            if not isinstance(column.detail, ColumnPlan):
                raise create_column_error(
                    column.name, table, f"{column.detail}, which cannot be copied exactly"
                )
        statements = _build_statements(definition, ranges)
        rows = chain.from_iterable(self.session.stream_rows(statement)[1] for statement in statements)
        types = [(column.name, column.detail.database_type) for column in definition.columns]
        with self.session.translate_errors(f"the table {str(table)!r}"):
            yield from convert_rows(rows, types, table)

    def _describe_column(self, column: Any) -> SourceColumn:
        """Return a column whose `detail` is its plan, or else a description of its unsupported type."""
        if plan := plan_column(column["type"], self.session.backend.type_rules):
            return SourceColumn(column["name"], str(plan.database_type), plan)
        is_unknown = isinstance(column["type"], sa.types.NullType)
        detail = "a type unknown to SQLAlchemy" if is_unknown else f"the type {column['type']!r}"
        return SourceColumn(column["name"], "text", detail)


def _build_statements(definition: TableDefinition, ranges: KeyRanges | None) -> Iterator[sa.Select[Any]]:
    expressions = (
        column.detail.build_expression(sa.column(column.name)).label(f"podsteps_{index}")
        for index, column in enumerate(definition.columns)
    )
    relation = sa.table(definition.table.name, schema=_get_schema(definition.table))
    statement = sa.select(*expressions).select_from(relation)
    if ranges is None:
        yield statement
        return
    key = sa.column(definition.key[0], sa.BigInteger)
    for group in batched(ranges, RANGES_PER_STATEMENT, strict=False):
        yield statement.where(sa.or_(*(key.between(low, high) for low, high in group)))


def _get_schema(table: SourceTable) -> str | None:
    return None if table.is_in_default_schema else table.schema


def _format_location(url: sa.URL) -> str:
    odbc_options = re.findall(r"(\w+)=([^;]*)", str(url.query.get("odbc_connect")))
    options = {key.lower(): value for key, value in [*url.query.items(), *odbc_options]}
    address = ":".join(str(part) for part in (url.host, url.port) if part)
    parts = [address, url.database, *map(options.get, LOCATION_OPTIONS)]
    return "/".join(str(part) for part in parts if part)
