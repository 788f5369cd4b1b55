"""The checks, the report and the writes of `new_files`, in each attempt to write the table."""

from collections.abc import Iterator

from podsteps.errors import PermanentError, PodstepsError
from podsteps.option_syntax import format_option
from podsteps.sources.files.dataset import Dataset
from podsteps.warehouse import deletes
from podsteps.warehouse.database import format_column_list
from podsteps.warehouse.new_files import file_records
from podsteps.warehouse.new_files.selection import MIN_FILE_AGE, FileSelection
from podsteps.warehouse.result import Loaded
from podsteps.warehouse.stage import Stage
from podsteps.warehouse.table_state import SOURCE_FILE
from podsteps.warehouse.target import Target

# A step's result has a size limit, and the number of files has none.
MAX_READER_NOTES = 20
MAX_LISTED_NAMES = 5


def plan_load(selection: FileSelection, target: Target, data: Dataset, result: Loaded) -> None:
    """Validate the files, count them in `result`, and follow renames. That is all if none is new."""
    if (target.oid, file_records.get_reset_id(target)) != (selection.oid, selection.reset_id):
        raise PodstepsError(
            f"{target.table} was created, dropped or emptied while its files were being read."
        )
    _check_collisions(target, data)
    deletes.check_columns(target, data)
    _check_replacements(selection, target, data)
    _report_files(selection, data, result)
    if target.is_new and not data.columns:  # There is no table yet that could have the records.
        result.deferred_files += result.loaded_files
        result.loaded_files = 0
    result.has_no_new_files = not result.loaded_files
    if selection.renamed_paths:
        _rename_files(target, selection.renamed_paths)
    if result.has_no_new_files and not target.is_new:
        file_records.write_records(target, [selection.records[path] for path in selection.updated_paths])


def record_files(selection: FileSelection, target: Target) -> None:
    """Write the records of a load that has published its rows."""
    if not selection.was_tracking_files:
        file_records.delete_orphaned_records(target)
        target.state.declared_types[SOURCE_FILE] = "text"  # Also if the user created the column.
    if target.state.records_files_since is None:
        target.state.records_files_since = 0 if target.is_new else selection.listed_at.timestamp()
    records = [
        record._replace(reset_id=selection.reset_id)
        for path, record in selection.records.items()
        if path in selection.updated_paths or record.reset_id != selection.reset_id
    ]
    file_records.write_records(target, records)


def may_have_files(selection: FileSelection, target: Target) -> bool:
    """Return True if a load without `new_files` may have added the rows of one of the new files."""
    if not (target.is_fully_readable or target.has_row_security):
        return False
    oldest_time, start = (
        selection.records[selection.new_paths[0]].modified_at,
        target.state.records_files_since,
    )
    if start is not None and oldest_time and oldest_time.timestamp() > start:
        return False
    return target.has_rows(f"{SOURCE_FILE} is null" if SOURCE_FILE in target.columns else "true")


def refuse_stored_rows(stage: Stage) -> None:
    """Refuse to append a file that a load without `new_files` may have had."""
    target = stage.target
    columns = [name for name in stage.columns if name in target.original_columns and name != SOURCE_FILE]
    staged, stored = (f"to_jsonb(row({format_column_list(columns, alias)}))" for alias in "st")
    is_stored = f"{staged} in (select {stored} from {target.sql} t where t.{SOURCE_FILE} is null)"
    if columns and (row := stage.find_first_row(is_stored, columns[:5])):
        raise PermanentError(
            f"{row.location}: {target.table} already has the row {row.values}, from a load without "
            f"{format_option('new_files')}. Move the files that it has had out of {stage.data.source}, or "
            f"truncate the table to load all files again. If the rows are equal by coincidence, pass "
            f"{format_option('append_again', True)} once."
        )


def _check_collisions(target: Target, data: Dataset) -> None:
    for header in data.list_headers():
        if header.path[0].strip().lower() == SOURCE_FILE and len(header.path) == 1:
            column = data.names.names_by_header[header]
            name = next(
                (name for name, columns in data.list_columns_by_part() if column in columns), data.source
            )
            raise PermanentError(
                f"{name} has a column {SOURCE_FILE}, which {format_option('new_files')} adds. Rename it."
            )
    is_foreign = SOURCE_FILE in target.columns and not target.state.tracks_files
    if is_foreign and target.is_fully_readable and target.has_rows(f"{SOURCE_FILE} is not null"):
        raise PermanentError(
            f"{target.table} has values in {SOURCE_FILE}, but no file records, so "
            f"{format_option('new_files')} cannot use that column. Rename the column, or truncate the table "
            "to load all files again."
        )


def _check_replacements(selection: FileSelection, target: Target, data: Dataset) -> None:
    """Refuse to delete a file's earlier rows if nothing would replace them, or if they cannot be found."""
    replaced_paths = set(selection.replaced_paths)
    for path, (name, has_rows) in zip(selection.new_paths, data.list_parts(), strict=True):
        if path not in replaced_paths:
            continue
        if SOURCE_FILE not in target.columns:
            raise PermanentError(
                f"Cannot replace the rows of {name}: {target.table} has no column {SOURCE_FILE}."
            )
        if not has_rows and name in data.empty_files:
            raise deletes.create_empty_file_error(target, name)
        if not (has_rows or selection.options.allow_empty):
            raise PermanentError(
                f"{name} no longer has any rows. To delete its earlier rows from {target.table}, "
                f"pass {format_option('allow_empty', True)}."
            )


def _rename_files(target: Target, new_paths: dict[str, str]) -> None:
    """Give the rows their file's new path, by which `changed_files` finds them."""
    file_records.delete_records(target, new_paths)
    if SOURCE_FILE in target.columns:
        target.database.execute(
            f"update {target.sql.replace('%', '%%')} t set {SOURCE_FILE} = s.new_path "
            f"from unnest(%s::text[], %s::text[]) s (old_path, new_path) where t.{SOURCE_FILE} = s.old_path",
            list(new_paths),
            list(new_paths.values()),
        )


def _report_files(selection: FileSelection, data: Dataset, result: Loaded) -> None:
    result.loaded_files, result.deferred_files = selection.loaded_count, len(selection.recent_files)
    result.known_files = len(selection.listing) - result.loaded_files - result.deferred_files
    if (omitted_count := len(result.notes) - MAX_READER_NOTES) > 0:
        result.notes[MAX_READER_NOTES:] = [f"{omitted_count:,} more notes are omitted."]
    latest_time = selection.listed_at + MIN_FILE_AGE
    future_times = {
        file.name: file.modified_at
        for file in selection.recent_files
        if file.modified_at and file.modified_at > latest_time
    }
    names_by_reason = {
        f"Deferred, because it was modified in the last {MIN_FILE_AGE.seconds} s and may be incomplete": [
            file.name for file in selection.recent_files if file.name not in future_times
        ],
        "Deferred until its modification time, which is in the future. Check the writer's clock": [
            f"{name} ({time:%Y-%m-%d %H:%M} UTC)" for name, time in future_times.items()
        ],
        "Empty": data.empty_files,
        "Renamed, and not loaded again": [f"{old} to {new}" for old, new in selection.renamed_paths.items()],
        "Loaded, although another file has the same content": list(_describe_copies(selection)),
    }
    for reason, names in names_by_reason.items():
        if names:
            remainder = f" and {len(names) - MAX_LISTED_NAMES:,} more" if names[MAX_LISTED_NAMES:] else ""
            result.notes.append(f"{reason}: {', '.join(names[:MAX_LISTED_NAMES])}{remainder}.")


def _describe_copies(selection: FileSelection) -> Iterator[str]:
    if not selection.new_paths:
        return
    first_paths = {record.content_hash: path for path, record in reversed(selection.records.items())}
    for path in selection.new_paths:
        record = selection.records[path]
        if record.has_rows and (first_path := first_paths[record.content_hash]) != path:
            yield f"{path} (as {first_path})"
