"""The adapter for PostgreSQL."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import psycopg

from podsteps.sources.copy_stream import stream_copy
from podsteps.sources.sql.adapter import Adapter, Parameters, QueryResult, SourceTable, TableDefinition
from podsteps.sources.sql.postgres.catalog import Catalog
from podsteps.sources.sql.postgres.session import open_read_only_session, translate_errors


@contextmanager
def open_adapter(url: str, name: str, timeout: float | None) -> Iterator[Adapter]:
    with open_read_only_session(url, name, timeout) as session, ExitStack() as stack:
        location = f"{session.info.host}:{session.info.port}/{session.info.dbname}"
        yield PostgresAdapter(name, location, session, Catalog(session, name), stack)


@dataclass
class PostgresAdapter(Adapter):
    """Its tables are copied in PostgreSQL's binary format. A column's `detail` is the SQL that selects it."""

    session: psycopg.Connection[Any]
    catalog: Catalog
    stack: ExitStack

    def read_query(self, query: Any, parameters: Parameters) -> QueryResult:
        from podsteps.sources.sql.postgres.queries import read_query

        return read_query(self.session, query, parameters, self.stack)

    def list_tables(self) -> list[SourceTable]:
        with translate_errors(self.name):
            return self.catalog.list_tables()

    def describe_tables(self, tables: Sequence[SourceTable]) -> list[TableDefinition]:
        with translate_errors(self.name):
            self.catalog.take_snapshot(tables)
            return self.catalog.describe_tables(tables)

    def fetch_value(self, query: str) -> Any:
        with translate_errors(self.name):
            [(value,)] = self.session.execute(query.encode())
        return value

    def execute(self, statements: str) -> None:
        with translate_errors(self.name):
            self.session.execute(statements.encode())

    def copy_query(self, query: str, table: SourceTable) -> Iterator[bytearray]:
        """Yield the result of `query`, which reads `table`, as blocks of binary COPY data."""
        with translate_errors(f"table {table} of {self.name}"):
            yield from stream_copy(self.session, f"copy ({query}) to stdout (format binary)")
