"""The phases of one table's load. `loading` calls them in order, and retries with a new job.

1. `plan` validates the load, and plans the schema change. `loading` then alters the table.
2. `prepare_rows` stages and checks the rows. `loading` then deletes those that meet `delete_condition`.
3. `publish_rows` writes the rows to the table.
4. `finish` writes the table state and the ledger entry.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.arrays import from_numpy
from podsteps.warehouse import checks, cursors, indexes, inputs, ledger, records, rewrite, versions
from podsteps.warehouse.context import LoadContext
from podsteps.warehouse.database import translate_errors
from podsteps.warehouse.digest import Digest
from podsteps.warehouse.evolution import SchemaChange
from podsteps.warehouse.modes import MODES
from podsteps.warehouse.new_files import publishing
from podsteps.warehouse.omissions import Omissions
from podsteps.warehouse.stage import Stage
from podsteps.warehouse.table_state import write_table_state
from podsteps.warehouse.target import VALIDITY_COLUMNS, Target
from podsteps.warehouse.transfer import LOCATION, STATES, ExtraColumn, Transfer, get_wire_types
from podsteps.warehouse.truncation import detect_truncation
from podsteps.warehouse.unchanged import ChangedRowTransfer, can_skip_rows


class Job:
    def __init__(self, context: LoadContext, *, is_only_table: bool) -> None:
        self.context = context
        self.data, self.target, self.result = context.data, context.target, context.result
        self.mode = MODES[context.options.mode](context)
        self.schema_change: SchemaChange | None = None
        self.stage: Stage | None = None
        # Frozen rows are visible to older snapshots, which would see another table's old rows beside them.
        self._is_only_table = is_only_table
        self._has_new_storage = self.target.is_new
        self._row_version: versions.Version | None = None  # Orders the input's rows of one key.

    def plan(self) -> None:
        """Run the checks that need no change to the table, and set `schema_change`."""
        context, target = self.context, self.target
        with self._enter_phase("preparing the table"):
            self._check_history_key()
            detect_truncation(target)
            if context.selection:
                publishing.plan_load(context.selection, target, self.data, self.result)
                if self.result.has_no_new_files:
                    self.result.repeated = ledger.has_task_entry(target.database, target.oid, context.task)
                    return
            self.mode.plan_load()
            if self.result.repeated or not self.data.columns:
                return
            self.schema_change = SchemaChange(target, self.data, self.mode, context.key)
            if self.schema_change.alters_table:
                self.data.require_full_inference()
            self.schema_change.check_type_changes(is_only_table=self._is_only_table)
            if self.schema_change.discards_rows:
                self.result.deleted = target.count_rows()

    def prepare_rows(self, *, force_stage: bool) -> None:
        """Stage and check the rows if that is needed. A full load without a stage may truncate the table."""
        target = self.target
        if not self.data.columns:
            return
        with self._enter_phase("indexing"):
            if not target.is_new:
                self._ensure_indexes()
            if force_stage or self._is_stage_required():
                self._stage_rows()
                return
            if not target.is_new and _has_side_effects(target):
                self.data.require_full_inference()
            if self.mode.is_full_load and self._is_only_table and not target.is_new:
                row_count = rewrite.truncate_large_table(target)
                self._has_new_storage = row_count is not None
                self.result.deleted += row_count or 0

    @property
    def delete_condition(self) -> str | None:
        """The SQL condition of the rows to delete after `prepare_rows`, or None."""
        return None if self._has_new_storage else self.mode.format_delete_condition(self.stage)

    def publish_rows(self) -> None:
        """Write the rows, from the stage if there is one, and else by COPY."""
        target, result = self.target, self.result
        if not self.data.columns:
            return
        with self._enter_phase("publishing"):
            if not self.stage:
                freeze = self._has_new_storage and self._is_only_table
                result.rows = result.inserted = self._transfer.copy_rows(
                    target.database, target.sql, freeze=freeze
                )
                if cursor := self.context.cursor:  # The table is new, so it has only the input's rows.
                    version = versions.infer_version(target, target.sql, cursor, is_full_load=True)
                    cursors.advance_cursor(target, target.sql, version)
                if self._index_new_table():
                    return
                # The first merge has duplicate keys, which only a stage can resolve.
                target.database.execute(f"truncate {target.sql}")
            stage = self.stage or self._stage_rows()
            self.context.progress.begin_activity("publishing")
            self.mode.publish_rows(stage, self._row_version)
            self._index_new_table()

    def finish(self) -> None:
        """Check the row count, and write the table state and the ledger entry."""
        target, data, result = self.target, self.data, self.result
        with self._enter_phase():
            self.mode.finish_load()
            checks.check_row_count(self.context.options.checks, result.rows, data.source)
            if self.schema_change and self.schema_change.discards_rows:
                rewrite.rewrite_table(target, {})
            result.null_markers = data.null_marker_count
            if self.context.selection:
                publishing.record_files(self.context.selection, target)
            if target.oid:
                self._write_table_state(target.oid)
            ledger.insert_entry(
                target.database,
                target.oid,
                result,
                mode_name=self.mode.name,
                source=data.source,
                task=self.context.task,
                digest=self._transfer.digest,
            )

    @contextmanager
    def _enter_phase(self, activity: str = "") -> Iterator[None]:
        self.context.progress.table = self.result.table
        if activity:
            self.context.progress.begin_activity(activity)
        with translate_errors(f"Cannot load {self.data.source} into {self.target.table}"):
            yield

    @cached_property
    def _transfer(self) -> Transfer:
        """First used after the schema change, because it needs the table's final types."""
        context, data = self.context, self.data
        required = [*context.key, *filter(None, [context.cursor])] if data.columns else []
        types = get_wire_types(self.target, data)
        if (
            types
            and self.mode.merges_by_key
            and not self._omissions.columns
            and can_skip_rows(context, types)
        ):
            return ChangedRowTransfer(context, types, self.mode.current_condition)
        transfer = Transfer(data, types, required, context.progress)
        transfer.digest = Digest(transfer.types) if self.mode.needs_digest else None
        return transfer

    @cached_property
    def _merge_key(self) -> list[str]:
        return self.context.key if self.mode.merges_by_key else []

    @property
    def _merges_several_files(self) -> bool:
        selection = self.context.selection
        return bool(self.mode.merges_by_key and selection and len(selection.new_paths) > 1)

    @cached_property
    def _omissions(self) -> Omissions:
        return Omissions(self.target, self.data, self._merge_key)

    def _check_history_key(self) -> None:
        """Refuse another mode or key for a history table, because it would overwrite or end its versions."""
        stored_key = self.target.state.history_key
        is_history_table = stored_key and self.target.columns.keys() >= {*stored_key, *VALIDITY_COLUMNS}
        if is_history_table and set(self.mode.history_key) != set(stored_key):
            raise PermanentError(
                f"{self.target.table} is a history table. Load it with {format_option('mode', 'history')} "
                f"and {format_option('key', ','.join(stored_key))}."
            )

    def _is_stage_required(self) -> bool:
        context, target, types = self.context, self.target, self._transfer.types
        return bool(
            self.mode.needs_stage
            or context.options.checks.has_row_checks
            or (context.cursor and not target.is_new)
            or target.has_row_security  # PostgreSQL refuses COPY under it.
            or (context.key and not target.is_new)
            or self._omissions.needs_defaults
            or any(target.columns[name].type != data_type for name, data_type in types.items())
        )

    def _stage_rows(self) -> Stage:
        """Copy the input to a stage, and leave in it only the complete, valid rows to publish."""
        context, mode, result = self.context, self.mode, self.result
        stage = self.stage = Stage(self.target, self._transfer, self._get_extra_columns())
        if isinstance(self._transfer, ChangedRowTransfer):
            self._transfer.complete_stage(stage, needs_keys=context.options.delete_missing)
        context.progress.begin_activity("checking")
        checks.check_numeric_keys(stage, context.key)
        version = None
        if context.cursor:
            version = versions.infer_version(
                self.target, stage.sql, context.cursor, is_full_load=mode.is_full_load
            )
        row_version = version if mode.merges_by_key else None
        if row_version:
            result.stale = versions.drop_stale_rows(stage, context.key, row_version, mode.current_condition)
        if self._merges_several_files:
            row_version = versions.add_file_order(row_version)
        self._row_version = row_version
        self._omissions.fill_values(stage, row_version, mode.current_condition)
        mode.prepare_stage(stage)
        if context.options.checks.has_row_checks and stage.row_count:
            retained = f"{mode.current_condition} and not ({mode.format_replaced_condition(stage)})"
            result.quarantined = checks.check_rows(
                stage, context.options, self._merge_key, row_version, retained
            )
        mode.check_stage(stage)
        result.rows = stage.row_count - result.quarantined
        if version:
            cursors.advance_cursor(self.target, stage.sql, version)
        return stage

    def _get_extra_columns(self) -> dict[str, ExtraColumn]:
        columns = {}
        if self._omissions.columns:
            columns[STATES] = ExtraColumn("text", self._omissions.encode_states)
        if self.context.options.quarantine is not None or self._merges_several_files:
            columns[LOCATION] = ExtraColumn("bigint", lambda batch: from_numpy(batch.locations))
        return columns

    def _index_new_table(self) -> bool:
        """Index the table if this load created it. Return False if a unique key has duplicates."""
        if not (self.target.is_new and (self.context.key or self._list_indexed_columns())):
            return True
        self.context.progress.begin_activity("indexing")
        statement = self.mode.format_unique_index()
        if statement and not indexes.create_unique_index(self.target, statement):
            return False
        self._ensure_indexes()
        return True

    def _ensure_indexes(self) -> None:
        indexes.ensure_index(self.target, self.context.key, only_current_rows=bool(self.mode.history_key))
        for name in self._list_indexed_columns():
            indexes.ensure_index(self.target, [name])

    def _list_indexed_columns(self) -> list[str]:
        """Return the columns, other than the key, by which this load or a later one looks up rows."""
        file_column = self.data.file_column if self.context.options.changed_files == "replace" else None
        return [name for name in (self.context.cursor, file_column) if name]

    def _write_table_state(self, oid: int) -> None:
        target, data, state = self.target, self.data, self.target.state
        inputs.store_input_formats(data, target)
        records.store_record_fields(target, data, is_first_input=target.is_new or self.mode.is_full_load)
        if data.columns and not self.context.cursor:
            state.cursor_order = None  # These rows may have values of another format in that column.
        if data.columns and self.mode.history_key:
            state.history_key = self.mode.history_key
        if not self.context.selection:
            state.records_files_since = None
        write_table_state(target.database, oid, state)


def _has_side_effects(target: Target) -> bool:
    """Return True if an insert may do what a rollback does not undo, such as advancing a sequence."""
    query = (
        "select relhastriggers or relkind <> 'r' or exists (select from pg_attribute "
        "join pg_type on pg_type.oid = atttypid where attrelid = c.oid and typdefault is not null) "
        "from pg_class c where oid = %s"
    )
    has_defaults = any(column.is_automatic or column.default for column in target.columns.values())
    return bool(has_defaults or target.database.fetch_value(query, target.oid))
