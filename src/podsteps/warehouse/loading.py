"""A load's transaction: lock the tables' names, read every input, then write every table."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from graphlib import CycleError, TopologicalSorter

from psycopg.errors import ForeignKeyViolation

from podsteps.errors import PermanentError
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.discovery import share_sessions
from podsteps.sources.files.sampling import PredictionError
from podsteps.warehouse import alteration, deletes, foreign_keys, ledger
from podsteps.warehouse.catalog import Table, ensure_schema, resolve_table
from podsteps.warehouse.context import LoadContext
from podsteps.warehouse.database import Database, open_transaction, translate_errors
from podsteps.warehouse.inputs import open_input, read_input
from podsteps.warehouse.job import Job
from podsteps.warehouse.locks import retry_lock_timeouts
from podsteps.warehouse.new_files import file_records
from podsteps.warehouse.new_files.selection import FileSelection
from podsteps.warehouse.progress import Progress
from podsteps.warehouse.request import Load
from podsteps.warehouse.result import Loaded
from podsteps.warehouse.target import Target


def run_loads(loads: list[Load], url: str | None) -> list[Loaded]:
    with Progress() as progress, open_transaction(url) as database:
        tables = [resolve_table(database, load.table) for load in loads]
        _lock_table_names(database, tables, progress)
        ledger.ensure_tables(database, url)
        if any(load.options.new_files for load in loads):
            file_records.ensure_table(database)
        for name in sorted({table.schema for table in tables}):
            ensure_schema(database, name)
        with suppress(PredictionError):
            # With several tables, starting again could need an input that can be read only once.
            return _read_and_write(loads, database, tables, progress, may_sample=len(loads) == 1)
        return _read_and_write(loads, database, tables, progress, may_sample=False)


def _read_and_write(
    loads: list[Load], database: Database, tables: list[Table], progress: Progress, *, may_sample: bool
) -> list[Loaded]:
    """Raise PredictionError, with nothing written, if a sample of the input does not suffice."""

    def attempt_write() -> list[Loaded]:
        contexts = [
            LoadContext(load.options, data, Target(database, table), progress, selection)
            for load, (data, selection), table in zip(loads, inputs, tables, strict=True)
        ]
        _write_tables([Job(context, is_only_table=len(loads) == 1) for context in contexts], progress)
        return [context.finish_result() for context in contexts]

    with ExitStack() as stack:
        # An input may be a query of this warehouse, so all are read before any table is locked.
        targets = [Target(database, table) for table in tables]
        inputs = _read_inputs(loads, targets, progress, stack, may_sample=may_sample)
        return retry_lock_timeouts(database, attempt_write)


@contextmanager
def _manage_input(data: Dataset) -> Iterator[None]:
    """Close `data` after the block. An error stands only if it is that of the entire input."""
    with closing(data):
        try:
            yield
        except PermanentError:
            data.require_full_inference()
            raise


def _read_inputs(
    loads: list[Load], targets: list[Target], progress: Progress, stack: ExitStack, *, may_sample: bool
) -> list[tuple[Dataset, FileSelection | None]]:
    """Find the files of every load, then read them. `stack` closes the datasets."""
    inputs = []
    with share_sessions():
        progress.begin_activity("listing files")
        for load, target in zip(loads, targets, strict=True):
            selection = FileSelection(load, target) if load.options.new_files else None
            data = open_input(load, target, selection, may_sample=may_sample)
            stack.enter_context(_manage_input(data))
            inputs.append((data, selection))
        for load, (data, selection), target in zip(loads, inputs, targets, strict=True):
            read_input(load, data, target, progress)
            if selection:
                selection.finish_reading(data)
    return inputs


def _lock_table_names(database: Database, tables: list[Table], progress: Progress) -> None:
    """Serialize the loads of each table. The locks are taken in sorted order, which prevents deadlocks."""
    for table in sorted(tables):
        if table in (*ledger.TABLES, ledger.FILES_TABLE):
            raise PermanentError(f"{table} belongs to the ledger. Choose another table name.")
        if tables.count(table) > 1:
            raise PermanentError(f"{table} is named twice. Pass its inputs to one load, as a list.")
        progress.table = str(table)
        progress.begin_activity("waiting for another load")
        database.acquire_advisory_lock(f"table {table.sql}")


def _write_tables(jobs: list[Job], progress: Progress) -> None:
    for job in jobs:
        job.plan()
    jobs = [job for job in jobs if not (job.result.repeated or job.result.has_no_new_files)]
    progress.begin_activity("waiting for other transactions, or altering the table")
    alteration.apply_changes([job.schema_change for job in jobs if job.schema_change])
    references = foreign_keys.find_references([job.target for job in jobs])
    linked_oids = {oid for pair in references for oid in pair}
    linked_jobs = [job for job in jobs if job.target.oid in linked_oids]
    for job in jobs:
        if job not in linked_jobs:
            _write_group([job], [])
        elif job is linked_jobs[0]:
            _write_group(linked_jobs, references)


def _write_group(jobs: list[Job], references: list[tuple[int, int]]) -> None:
    """Write one table, or all that foreign keys link: delete from all, then fill the parents first."""
    database, has_cycle = jobs[0].target.database, True
    parents = {
        job: [other for other in jobs if (job.target.oid, other.target.oid) in references] for job in jobs
    }
    with suppress(CycleError):
        jobs, has_cycle = list(TopologicalSorter(parents).static_order()), False
    for job in jobs:
        job.prepare_rows(force_stage=has_cycle)
    sources, tables = zip(*((job.data.source, job.result.table) for job in jobs), strict=True)
    with translate_errors(f"Cannot load {', '.join(sources)} into {', '.join(tables)}"):
        postponed_jobs = _delete_before_publishing(jobs)
        # In a cycle no table can come first, but foreign keys are checked only at the end of a statement.
        inserts = {
            job: job.stage.format_insert()
            for job in jobs
            if has_cycle and job.stage and not job.mode.merges_by_key
        }
        for job in jobs:
            if job not in inserts:
                job.publish_rows()
        for job, row_count in zip(inserts, database.execute_combined(list(inserts.values())), strict=True):
            job.result.inserted = row_count
        _delete_rows(postponed_jobs)
    for job in jobs:
        job.finish()


def _delete_before_publishing(jobs: list[Job]) -> list[Job]:
    """Delete the rows of `jobs`, and return the merges whose deletes must wait until the rows are published.

    Deleting first frees unique values for the new rows. But a merge may first have to update the rows that
    refer to a missing key.
    """
    merges = [job for job in jobs if job.mode.merges_by_key and job.delete_condition]
    if merges:
        database = jobs[0].target.database
        with suppress(ForeignKeyViolation, foreign_keys.CascadeError), database.connection.transaction():
            _delete_rows(jobs)
            return []
    _delete_rows([job for job in jobs if job not in merges])
    return merges


def _delete_rows(jobs: list[Job]) -> None:
    if conditions := {job.target: condition for job in jobs if (condition := job.delete_condition)}:
        deleted_counts = deletes.delete_rows(conditions)
        for job in jobs:
            job.result.deleted += deleted_counts.get(job.target, 0)
