"""One table's replication: read what may have changed, alter the copy, write the differences."""

import hashlib
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager

import msgspec
import psycopg

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.warehouse import ledger
from podsteps.warehouse.database import translate_errors
from podsteps.warehouse.deletes import check_shrink
from podsteps.warehouse.progress import Progress
from podsteps.warehouse.replication import changes, selection, transfer
from podsteps.warehouse.replication.checksums import Buckets
from podsteps.warehouse.replication.column_types import is_number_type
from podsteps.warehouse.replication.options import ReplicationOptions
from podsteps.warehouse.replication.readers.base import TableReader
from podsteps.warehouse.replication.result import ReplicatedTable
from podsteps.warehouse.replication.state import CopyState, read_checksums, write_state
from podsteps.warehouse.replication.structure import (
    DELETED_AT,
    Structure,
    StructureChange,
    add_primary_key,
    format_live_condition,
    read_primary_key,
)
from podsteps.warehouse.target import Target

MODE_NAME = "replicate"  # In the ledger.


class TableJob:
    """`read_source` runs once. The later phases run again if a lock times out."""

    def __init__(
        self,
        target: Target,
        reader: TableReader,
        state: CopyState,
        options: ReplicationOptions,
        progress: Progress,
    ) -> None:
        """`state` is the stored one, or a new one for a new table. Its `source` is this run's."""
        self.target = target
        self.result = ReplicatedTable(str(target.table))
        self._database = target.database
        self._reader = reader
        self._state = state
        self._options = options
        self._progress = progress
        definition = reader.definition
        self._source_table = definition.table
        names = selection.name_columns(definition, state.columns, target.columns.keys() - {DELETED_AT})
        self._structure = Structure(
            {names[column.name]: column.type for column in definition.columns},
            [names[name] for name in definition.key],
            marks_deletes=(options.deletes or state.deletes) == "mark",
        )
        if self._structure.marks_deletes and DELETED_AT in names:
            raise PermanentError(
                f"{format_option('deletes', 'mark')} adds the column {DELETED_AT}, which {definition.table} "
                f"already has. Pass {format_option('exclude_columns', [f'{definition.table}.{DELETED_AT}'])}."
            )
        state.columns |= names
        state.deletes = "mark" if self._structure.marks_deletes else "remove"
        absent_columns = {
            source: name for source, name in state.columns.items() if name not in names.values()
        }
        self._excluded = selection.find_excluded_columns(
            options.exclude_columns, definition.table, absent_columns
        )
        self._vanished = sorted((target.columns.keys() & absent_columns.values()) - {*self._excluded})
        self._stage = ""  # Empty if there are no rows to compare.
        self._buckets: Buckets | None = None  # The staged buckets. None if the stage has all rows.
        self._is_structure_current = False
        self._live_count = 0
        self._change: StructureChange | None = None

    @property
    def notes(self) -> list[str]:
        notes = [
            *(self._change.notes if self._change else ()),
            *(f"The column {name} has vanished from the source, and is kept." for name in self._vanished),
        ]
        if self._structure.marks_deletes and not self._structure.key:
            notes.append("It has no primary key, so its deleted rows are removed and not marked.")
        return [f"{self.target.table}: {note}" for note in notes]

    def read_source(self) -> None:
        """Create a new copy, or else stage the rows that may have changed. Neither blocks a reader."""
        with self._enter_phase("reading"):
            if self.target.is_new:
                self._create_copy()
            else:
                self._stage_changes()
        self.result.rows = self._reader.get_checksums().row_count
        self.result.zero_dates = self._reader.zero_date_count

    def plan_change(self) -> StructureChange | None:
        if not (self.target.is_new or self._is_structure_current):
            with self._enter_phase("planning"):
                self.target.refresh_columns()
                self._change = StructureChange(self.target, self._structure, self._excluded, self._stage)
                self._change.check_type_changes(is_only_table=False)
        return self._change

    def write_rows(self) -> None:
        if not self._stage:
            return
        change, structure, result = self._change, self._structure, self.result
        with self._enter_phase("writing"):
            if structure.key and not (change and change.changes_key):
                self._merge_by_key()
            else:
                self._check_shrink(self._live_count - result.rows)
                if change or self._vanished or self._options.verify:
                    self._merge_by_values(change.matched_columns if change else list(structure.types))
                else:
                    result.inserted, result.deleted = changes.replace_rows(
                        self.target, structure, self._stage
                    )
            self._database.execute(f"drop table {self._stage}")

    def store_state(self, stored_state: CopyState | None) -> None:
        if not self._is_structure_current:
            self._state.signature = self._compute_signature()
        if self._stage or self._state != stored_state:
            write_state(self._database, self.target.oid, self._state, self._reader.get_checksums())

    def _create_copy(self) -> None:
        target, structure = self.target, self._structure
        definitions = structure.format_definitions(has_marker=structure.marks_deletes)
        self._database.execute(f"create table {target.sql} ({definitions})")
        self.result.inserted = transfer.copy_rows(
            self._database, target.sql, structure.types, self._reader.read_rows(), self._source_table
        )
        self._progress.begin_activity("indexing")
        with transfer.run_in_background(self._database, lambda: add_primary_key(target, structure.key)):
            self._reader.get_checksums()
        target.refresh_columns()

    def _stage_changes(self) -> None:
        target, reader, state = self.target, self._reader, self._state
        if target.has_row_security:
            raise PermanentError(
                f"Cannot compare {target.table} with its source, since row-level security hides its rows. "
                "Replicate as its owner, without FORCE ROW LEVEL SECURITY."
            )
        self._is_structure_current = state.signature == self._compute_signature()
        was_loaded = ledger.get_last_mode(self._database, target.oid, ignored=[]) != MODE_NAME
        is_incremental = self._is_structure_current and not (self._options.verify or was_loaded)
        with transfer.run_in_background(
            self._database, lambda: target.count_rows(format_live_condition(target))
        ) as count:
            if is_incremental:
                reader.get_checksums(state.shift)
        self._live_count = count.result()
        if is_incremental:
            stored, current = read_checksums(self._database, target.oid, state), reader.get_checksums()
            # With another count, someone has truncated the copy, or added or deleted rows.
            if stored.row_count == self._live_count:
                buckets = current.find_changes(stored)
                if not len(buckets.numbers):
                    return
                if current.count_rows(buckets) < current.row_count / 2:
                    self._buckets = buckets
        self._stage = self._create_stage("rows", self._structure, reader.read_rows(self._buckets))
        reader.get_checksums()

    def _merge_by_key(self) -> None:
        structure, result, buckets = self._structure, self.result, self._buckets
        has_ranges = self._reader.has_ranges and is_number_type(self.target.columns[structure.key[0]].type)
        ranges = buckets.to_ranges() if buckets and has_ranges else None
        comparison = changes.KeyComparison(self.target, structure, ranges)
        result.inserted, result.updated = comparison.find_differences(self._stage)
        if (lost_count := self._live_count + result.inserted - result.rows) > 0:
            self._check_shrink(lost_count)
            scope = self._get_hashed_scope(buckets) if buckets and not ranges else (self._stage, "true")
            result.deleted = comparison.delete_missing_rows(*scope)
        comparison.write_differences()

    def _get_hashed_scope(self, buckets: Buckets) -> tuple[str, str]:
        """Return a table of the source's keys, and a condition for the copy's rows that it covers."""
        structure = self._structure
        key_types = {name: self.target.columns[name].type for name in structure.key}
        if condition := self._reader.format_copy_condition(buckets, key_types):
            return self._stage, condition
        key_structure = structure._replace(types={name: structure.types[name] for name in structure.key})
        return self._create_stage("keys", key_structure, self._reader.read_keys()), "true"

    def _merge_by_values(self, columns: list[str]) -> None:
        """Write a copy that has no key, or whose key changes."""
        comparison, result = changes.ValueComparison(self.target, self._structure, columns), self.result
        result.inserted, result.updated = comparison.find_differences(self._stage)
        result.deleted = comparison.delete_missing_rows(self._stage)
        comparison.write_differences()
        try:
            add_primary_key(self.target, self._structure.key)
        except psycopg.IntegrityError:
            raise PermanentError(
                f"The key of {self._source_table} is now ({', '.join(self._structure.key)}), in which the "
                f"deleted rows of {self.target.table} have nulls or duplicates. Save those rows if you "
                f"need them, and replicate this table once with {format_option('deletes', 'remove')}."
            ) from None

    def _check_shrink(self, lost_count: int) -> None:
        table, patterns = self._source_table, self._options.allow_shrink
        if not any(
            name == str(self.target.table) or selection.matches_table(name, table) for name in patterns
        ):
            check_shrink(
                self.target.table, self._live_count, lost_count, format_option("allow_shrink", [str(table)])
            )

    def _compute_signature(self) -> str:
        """Return a digest of the source's structure and the copy's, for which the checksums hold."""
        target = self.target
        names = [*self._structure.types, *self._excluded, DELETED_AT]
        types = {name: target.columns[name].type for name in names if name in target.columns}
        return hashlib.sha256(
            msgspec.json.encode([self._structure, types, read_primary_key(target)[1]])
        ).hexdigest()

    def _create_stage(self, purpose: str, structure: Structure, stream: Iterable[Buffer]) -> str:
        name = f'pg_temp."podsteps {purpose} {self.target.oid}"'
        self._database.execute(f"create temp table {name} ({structure.format_definitions()})")
        transfer.copy_rows(self._database, name, structure.types, stream, self._source_table)
        return name

    @contextmanager
    def _enter_phase(self, activity: str) -> Iterator[None]:
        self._progress.table = self.result.table
        self._progress.begin_activity(activity)
        with translate_errors(f"Cannot replicate {self._source_table} into {self.target.table}"):
            yield
