"""The adapter for MySQL and MariaDB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from podsteps.errors import PermanentError
from podsteps.sources.sql.adapter import (
    BatchAdapter,
    KeyRanges,
    Parameters,
    QueryResult,
    RowBatch,
    SourceTable,
    TableDefinition,
)
from podsteps.sources.sql.mysql import catalog, queries
from podsteps.sources.sql.mysql.session import Session, open_read_only_session, translate_errors
from podsteps.sources.sql.mysql.tables import describe_columns, read_table


@contextmanager
def open_adapter(url: str, name: str, timeout: float | None) -> Iterator[BatchAdapter]:
    with open_read_only_session(url, name, timeout) as session:
        yield MySQLAdapter(name, session.location, session)


@dataclass
class MySQLAdapter(BatchAdapter):
    session: Session

    @cached_property
    def _entries(self) -> dict[str, catalog.TableEntry]:
        if not self.session.database:
            raise PermanentError(f"The URL of {self.name} has no database. Add one, as in mysql://host/shop.")
        return catalog.fetch_tables(self.session)

    def read_query(self, query: Any, parameters: Parameters) -> QueryResult:
        with translate_errors(self.name):
            return queries.read_query(self.session, query, parameters)

    def list_tables(self) -> list[SourceTable]:
        with translate_errors(self.name):
            return [
                SourceTable(name, is_view=self._entries[name].type == "VIEW")
                for name in sorted(self._entries)
            ]

    def describe_tables(self, tables: Sequence[SourceTable]) -> list[TableDefinition]:
        with translate_errors(self.name):
            entries, definitions = self._entries, []
            columns, indexes = catalog.fetch_columns(self.session), catalog.fetch_unique_indexes(self.session)
            for table in tables:
                key = catalog.select_key(entries[table.name], columns[table.name], indexes[table.name])
                definitions.append(
                    TableDefinition(table, describe_columns(self.session, table, columns[table.name]), key)
                )
            self._note_nontransactional_tables(tables)
            return definitions

    def read_table(self, definition: TableDefinition, ranges: KeyRanges | None = None) -> Iterator[RowBatch]:
        with translate_errors(self.name):
            yield from read_table(self.session, definition, self._entries[definition.table.name], ranges)

    def _note_nontransactional_tables(self, tables: Sequence[SourceTable]) -> None:
        engines = catalog.fetch_transactional_engines(self.session)
        names = [
            f"{table} ({engine})"
            for table in tables
            if (engine := self._entries[table.name].engine) and engine not in engines
        ]
        if names:
            self.notes.append(
                "These tables have an engine without transactions, so they were read outside the snapshot: "
                f"{', '.join(names)}."
            )
