"""A replication's transaction: take the source's snapshot, read every table, then write every table."""

from collections.abc import Mapping

from msgspec.structs import replace

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.sources.sql.adapter import Adapter, SourceTable
from podsteps.sources.sql.factory import open_adapter
from podsteps.task import get_current_task
from podsteps.warehouse import ledger
from podsteps.warehouse.alteration import TableChange, apply_changes
from podsteps.warehouse.catalog import LEDGER_SCHEMA, Table, ensure_schema, resolve_table
from podsteps.warehouse.database import Database, open_transaction
from podsteps.warehouse.locks import retry_lock_timeouts
from podsteps.warehouse.progress import Progress
from podsteps.warehouse.replication import selection, state
from podsteps.warehouse.replication.job import MODE_NAME, TableJob
from podsteps.warehouse.replication.options import ReplicationOptions
from podsteps.warehouse.replication.readers import create_reader
from podsteps.warehouse.replication.readers.postgres import is_same_database
from podsteps.warehouse.replication.result import Replicated
from podsteps.warehouse.replication.state import CopyState, Source
from podsteps.warehouse.replication.structure import ColumnRemoval
from podsteps.warehouse.result import Loaded
from podsteps.warehouse.target import Target

SETTINGS = "set local timezone = 'UTC'; set local maintenance_work_mem = '128MB'"


def run_replication(source: Connection | str, options: ReplicationOptions, url: str | None) -> Replicated:
    with Progress() as progress, open_transaction(url) as database:
        database.connection.execute(SETTINGS)
        schema = _resolve_schema(database, options.schema)
        progress.begin_activity("waiting for another replication")
        # Before the snapshot, so that an older one is never published over a newer one.
        database.acquire_advisory_lock(f"replication {schema}")
        ledger.ensure_tables(database, url)
        state.ensure_table(database)
        ensure_schema(database, schema)
        progress.begin_activity("connecting to the source")
        with open_adapter(source) as adapter:
            origin = Source(adapter.location, source.name if isinstance(source, Connection) else None)
            return Replication(database, schema, adapter, origin, options, progress).run()


def _resolve_schema(database: Database, text: str) -> str:
    try:
        schema = resolve_table(database, f"{text.strip()}.t").schema
    except PermanentError:
        schema = ""
    if schema in ("", LEDGER_SCHEMA):
        raise PermanentError(
            f"{format_option('schema', text)} is not a valid schema for a copy. Use a name such as raw."
        )
    return schema


class Replication:
    def __init__(
        self,
        database: Database,
        schema: str,
        adapter: Adapter,
        source: Source,
        options: ReplicationOptions,
        progress: Progress,
    ) -> None:
        self._database = database
        self._schema = schema
        self._adapter = adapter
        self._source = source
        self._options = options
        self._progress = progress
        self._states = state.read_states(database, schema)

    def run(self) -> Replicated:
        jobs, vanished = self._create_jobs()
        for job in jobs:
            job.read_source()
        retry_lock_timeouts(self._database, lambda: self._write_tables(jobs, vanished))
        for job in jobs:
            job.store_state(self._states.get(job.target.table))
            self._insert_ledger_entry(job)
        notes = [
            *(note for job in jobs for note in job.notes),
            *(f"{table}: The table has vanished from the source, and is kept." for table in vanished),
        ]
        return Replicated([job.result for job in jobs], notes + self._adapter.notes)

    def _create_jobs(self) -> tuple[list[TableJob], dict[Table, CopyState]]:
        """Return a job for each selected table, and the selected copies whose source table has vanished."""
        adapter, options = self._adapter, self._options
        tables = adapter.list_tables()
        if is_same_database(adapter, self._database):
            tables = [table for table in tables if table.schema not in (self._schema, LEDGER_SCHEMA)]
        copies = {table: copy for table, copy in self._states.items() if copy.source.is_same_as(self._source)}
        selected = selection.select_tables(
            tables, [copy.source_table for copy in copies.values()], options, adapter.name
        )
        vanished = {
            table: copy
            for table, copy in sorted(copies.items())
            if table.name not in selected
            and copy.source_table not in tables
            and selection.is_selected(copy.source_table, options)
        }
        definitions = dict(zip(selected, adapter.describe_tables(list(selected.values())), strict=True))
        columns = {item.table: {column.name for column in item.columns} for item in definitions.values()}
        known_columns = {
            copy.source_table: {*copy.columns, *copy.excluded}
            for table, copy in copies.items()
            if table in vanished or table.name in selected
        }
        # A pattern may name what has vanished, unless something has arrived: that may be its new name.
        if all(names <= known_columns.get(table, set()) for table, names in columns.items()):
            columns = known_columns
        selection.check_column_patterns(options.exclude_columns, columns, tables)
        jobs = []
        for name, definition in definitions.items():
            target = Target(self._database, Table(self._schema, name))
            reader = create_reader(
                adapter,
                selection.remove_excluded_columns(definition, options.exclude_columns),
                self._database,
            )
            copy = self._get_state(target, definition.table)
            copy.excluded = sorted(
                name
                for name in columns[definition.table]
                if selection.is_column_excluded(options.exclude_columns, definition.table, name)
            )
            jobs.append(TableJob(target, reader, copy, options, self._progress))
        return jobs, vanished

    def _get_state(self, target: Target, table: SourceTable) -> CopyState:
        """Return a state for the job to change. Refuse a table that is not a copy from this source."""
        if target.is_new:
            return CopyState(str(target.table), self._source, table)
        if not (stored := self._states.get(target.table)):
            raise PermanentError(
                f"{target.table} already exists, and replication did not create it. Drop or rename it, "
                f"choose another {format_option('schema')}, or pass {format_option('exclude', [str(table)])}."
            )
        if not (stored.source.is_same_as(self._source) or self._options.allow_new_source):
            raise PermanentError(
                f"{target.table} is a copy from {stored.source.location}, and this source is "
                f"{self._source.location}. Choose another {format_option('schema')}, or pass "
                f"{format_option('allow_new_source', True)} if the database has moved."
            )
        is_unnamed = not self._source.connection and self._source.location == stored.source.location
        source = stored.source if is_unnamed else self._source
        return replace(stored, source=source, source_table=table, columns=dict(stored.columns))

    def _write_tables(self, jobs: list[TableJob], vanished: Mapping[Table, CopyState]) -> None:
        changes: list[TableChange] = [change for job in jobs if (change := job.plan_change())]
        for table, copy in vanished.items():
            excluded = selection.find_excluded_columns(
                self._options.exclude_columns, copy.source_table, copy.columns
            )
            changes.append(ColumnRemoval(Target(self._database, table), excluded))
        self._progress.begin_activity("waiting for other transactions, or altering the tables")
        apply_changes(changes)
        for job in jobs:
            job.write_rows()

    def _insert_ledger_entry(self, job: TableJob) -> None:
        result = job.result
        entry = Loaded(result.table, result.rows, result.inserted, result.updated, deleted=result.deleted)
        ledger.insert_entry(
            self._database,
            job.target.oid,
            entry,
            mode_name=MODE_NAME,
            source=self._source.location,
            task=get_current_task(),
            digest=None,
        )
