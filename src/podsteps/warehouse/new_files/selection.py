"""Deciding for each listed file whether it is new, changed, renamed, known or still being written."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property

from podsteps.errors import PermanentError, PodstepsError
from podsteps.option_syntax import format_option
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.discovery import File
from podsteps.warehouse.new_files import contents, file_records
from podsteps.warehouse.new_files.file_records import FileRecord
from podsteps.warehouse.request import Load
from podsteps.warehouse.table_state import SOURCE_FILE
from podsteps.warehouse.target import Target
from podsteps.warehouse.truncation import detect_truncation

# A file that is written in place may be incomplete until it is this old.
MIN_FILE_AGE = timedelta(seconds=60)
# No time zone explains a modification time further ahead. It was set explicitly, after the last write.
MAX_CLOCK_OFFSET = timedelta(days=1)


class FileSelection:
    """The files of one load. It must be created under the table's advisory lock.

    Attributes:
        records: The table's valid records by path, as they will be after the load.
        new_paths: The paths of the files to load, in the order of the dataset's parts.
        replaced_paths: Those of `new_paths` whose earlier rows must be deleted.
        renamed_paths: The new path of each file that was renamed, by its old path.
        updated_paths: The paths of the records that were added or changed.
        recent_files: The files that are deferred, because they may be incomplete.
    """

    def __init__(self, load: Load, target: Target) -> None:
        self.options = load.options
        self.oid = target.oid
        self.was_tracking_files = target.state.tracks_files
        self.listed_at = datetime.now(UTC)
        self.listing = contents.list_files(load)
        self.new_paths: list[str] = []
        self.replaced_paths: list[str] = []
        self.renamed_paths: dict[str, str] = {}
        self.updated_paths: set[str] = set()
        self.recent_files: list[File] = []
        self.loaded_count = 0  # Of listed files. An archive counts once.
        self._load = load
        self._target = target
        self._copied_paths: list[str] = []
        # The rollback releases the table's lock, which must not be held while the inputs are read.
        with target.database.connection.transaction(force_rollback=True):
            detect_truncation(target)
            self.reset_id = file_records.get_reset_id(target)
            self.records, self._known_paths = self._read_valid_records()

    def iter_files(self) -> Iterator[File]:
        """Yield a copy of each file to load, the oldest first. It can be opened until the next is fetched."""
        candidates = [(path, file) for path, file in self.listing.items() if path not in self._known_paths]
        for listed_path, file in sorted(candidates, key=lambda item: (item[1].modified_at, item[0])):
            if self._is_recent(file):
                self.recent_files.append(file)
                continue
            with contents.copy_file(file) as copy:
                if not copy:
                    self.recent_files.append(file)
                    continue
                self._copied_paths.append(listed_path)
                previous_count = len(self.new_paths)
                for path, content in contents.iter_contents(copy):
                    attributes = (file.size, file.modified_at, file.version, contents.compute_hash(content))
                    record = FileRecord(path, listed_path, *attributes, False, self.reset_id)
                    if self._add_record(record, content.name):
                        self.new_paths.append(path)
                        yield content
                self.loaded_count += len(self.new_paths) > previous_count

    def finish_reading(self, data: Dataset) -> None:
        """Check that no file was written to while it was copied, and add the column SOURCE_FILE to `data`."""
        if paths := [path for path in self._copied_paths if self.listing[path].is_written_in_place]:
            current_listing = contents.list_files(self._load)
            for path in paths:
                file = self.listing[path]
                if current_listing.get(path, file).version != file.version:
                    raise PodstepsError(f"{file.name} changed while it was being read. Nothing was loaded.")
        for path, (_, has_rows) in zip(self.new_paths, data.list_parts(), strict=True):
            if has_rows:
                self.records[path] = self.records[path]._replace(has_rows=True)
        if data.columns:
            data.add_file_column(SOURCE_FILE, self.new_paths)

    def _read_valid_records(self) -> tuple[dict[str, FileRecord], set[str]]:
        """Return the records whose rows were not reset, and the listed paths that need not be opened."""
        records = file_records.read_records(self._target)
        reset_paths = {
            record.path for record in records if record.has_rows and record.reset_id != self.reset_id
        }
        listed_records = [record for record in records if record.listed_path in self.listing]
        reset_paths -= self._find_stored_paths(
            [record.path for record in listed_records if record.path in reset_paths]
        )
        unchanged = [
            record for record in listed_records if record.matches_listing(self.listing[record.listed_path])
        ]
        known_paths = {record.listed_path for record in unchanged}
        known_paths -= {record.listed_path for record in unchanged if record.path in reset_paths}
        return {record.path: record for record in records if record.path not in reset_paths}, known_paths

    def _find_stored_paths(self, paths: list[str]) -> set[str]:
        """Return those of `paths` whose appended rows survived a reset, such as that of one partition."""
        target = self._target
        is_readable = SOURCE_FILE in target.columns and (target.is_fully_readable or target.has_row_security)
        if not (paths and is_readable and self.options.mode == "append"):
            return set()
        rows = target.database.execute(f"select distinct {SOURCE_FILE} from {target.sql}")
        return {path for (path,) in rows}.intersection(paths)

    def _is_recent(self, file: File) -> bool:
        assert file.modified_at
        return (
            file.is_written_in_place and -MAX_CLOCK_OFFSET < self.listed_at - file.modified_at < MIN_FILE_AGE
        )

    def _add_record(self, record: FileRecord, name: str) -> bool:
        """Add or update `record`, and return True if the content of the file `name` must be loaded."""
        previous = self.records.get(record.path) or self._pop_renamed_record(record)
        is_known = False
        if previous and previous.content_hash == record.content_hash:
            is_known = True
            record = record._replace(has_rows=previous.has_rows, reset_id=previous.reset_id)
        elif previous and previous.has_rows:
            if self.options.mode == "append" and not self.options.changed_files:
                raise PermanentError(
                    f"{name} has changed since it was loaded into {self._target.table}. Nothing was loaded. "
                    f"If it is a correction, pass {format_option('changed_files', 'replace')} to replace its "
                    f"earlier rows. If it has new rows only, pass {format_option('changed_files', 'append')}."
                )
            if self.options.changed_files == "replace":
                self.replaced_paths.append(record.path)
            else:
                record = record._replace(has_rows=True)
        self.records[record.path] = record
        self.updated_paths.add(record.path)
        return not is_known

    def _pop_renamed_record(self, record: FileRecord) -> FileRecord | None:
        """Remove and return the record of the file that was renamed to `record.path`, if there is one."""
        previous = self._absent_records.pop((record.content_hash, record.modified_at), None)
        if not previous or previous.path in self.updated_paths:
            return None
        file, connection = self.listing[record.listed_path], self._load.connection
        is_listed = previous.listed_path in self.listing
        if not is_listed and contents.is_separate_file(previous.listed_path, file, connection):
            return None
        self.renamed_paths[previous.path] = record.path
        return self.records.pop(previous.path)

    @cached_property
    def _absent_records(self) -> dict[tuple[str, datetime | None], FileRecord]:
        """The records that no listed file matches, by the attributes that a rename keeps."""
        return {
            (record.content_hash, record.modified_at): record
            for record in self.records.values()
            if record.has_rows
            and not ((file := self.listing.get(record.listed_path)) and record.matches_listing(file))
        }
