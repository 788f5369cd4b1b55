"""The entire input of one load. Every row is read before any column gets its type."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_
from tempfile import TemporaryFile
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from podsteps.credentials import Connection
from podsteps.errors import PermanentError, PodstepsError, unknown
from podsteps.schema.arrays import NumpyArray, from_numpy, to_string_array
from podsteps.schema.converter import ColumnConverter
from podsteps.schema.names import ColumnNamer, get_full_name, to_snake_case, truncate_name
from podsteps.schema.source_values import Header, Values
from podsteps.schema.types import ARROW_TYPES
from podsteps.schema.validation import needs_validation
from podsteps.sources.files.batches import LINE_BITS, Batch, LocatedChunk, join_small_files, map_chunks
from podsteps.sources.files.chunks import (
    Chunk,
    EmptyFileError,
    InvalidInputError,
    Part,
    check_column_count,
)
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats import (
    describe_source,
    iter_file_parts,
    iter_parts,
)
from podsteps.sources.files.formats.tables import TableChunk
from podsteps.sources.files.options import ReadOptions
from podsteps.sources.files.presence import Mask
from podsteps.sources.files.threads import map_in_threads


@dataclass
class _PartState:
    """What schema inference has recorded about one part."""

    part: Part
    names: dict[Header, str] = field(default_factory=dict)
    spool_offsets: list[int] = field(default_factory=list)
    separator: str = ""
    has_rows: bool = False
    is_records: bool = False
    is_spooled: bool = True

    def locate_chunk(self, chunk: Chunk, part_index: int) -> LocatedChunk:
        headers = {self.names[header]: header for header in chunk.columns}
        return LocatedChunk(chunk, headers, chunk.lines + (part_index << LINE_BITS), part_index)


class Dataset:
    """The parts of an input, and a converter for each of their columns.

    A part that is expensive to read twice is spooled to an unnamed file, which no crash can leave behind.
    """

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        names: ColumnNamer | None = None,
        documents: Collection[str] = (),
        *,
        connection: Connection | None = None,
        files: Iterable[File] | None = None,
    ) -> None:
        """Find the parts of `data`, and read none yet.

        Args:
            data: A path, glob or URL, an Arrow table or stream, a DataFrame, or a list of those.
            options: How to parse the files.
            names: Assigns the column names. By default no earlier name is known.
            documents: Columns known to hold JSON, whose objects are therefore not flattened.
            connection: The credentials for the URLs of `data`.
            files: The files to read instead of all those of `data`. Each is read before the next is fetched.
        """
        self.options = options
        self.source = describe_source(data)
        self.names = names or ColumnNamer()
        self.columns: dict[str, ColumnConverter] = {}
        self.notes: list[str] = []  # For the user. Each names its file.
        self.empty_files: list[str] = []  # Those with no content but white space.
        json_columns = {
            *documents,
            *(to_snake_case(name) for name, data_type in options.types.items() if data_type == "jsonb"),
        }

        def is_json_column(header: Header) -> bool:
            return get_full_name(header) in json_columns

        self._unread_parts = (
            iter_parts(data, options, is_json_column, connection)
            if files is None
            else iter_file_parts(files, options, is_json_column)
        )
        self.file_column: str | None = None  # See `add_file_column`.
        self._file_paths: pa.Array | None = None
        self._converters: dict[str, ColumnConverter] = {}  # Of every column that a part has.
        self._states: list[_PartState] = []
        self._spool = TemporaryFile()  # noqa: SIM115
        self._spool_lock = Lock()

    def close(self) -> None:
        with suppress(OSError):  # A full disk has already been reported.
            self._spool.close()

    def require_full_inference(self) -> None:
        """Call this before an action that must not depend on predicted types. See `SampledDataset`."""

    @property
    def null_marker_count(self) -> int:
        """How many null markers the last pass of `convert_batches` converted to null."""
        return sum(column.null_marker_count for column in self.columns.values())

    def infer_schema(self, report_progress: Callable[[int], None] = lambda row_count: None) -> None:
        """Read every part, to infer the names and the types of the columns."""
        self._infer_chunks(join_small_files(self._read_parts()), report_progress)

    def _read_parts(self) -> Generator[LocatedChunk]:
        """Yield the chunks that inference needs, and record the names and the state of each part."""
        for index, part in enumerate(self._unread_parts):
            self._states.append(state := _PartState(part, is_spooled=not part.is_rereadable))
            with _translate_errors(part):
                try:
                    for chunk in _read_inference_chunks(part):
                        self._record_chunk(state, chunk)
                        yield state.locate_chunk(chunk, index)
                except EmptyFileError:
                    self.empty_files.append(part.name)

    def _record_chunk(self, state: _PartState, chunk: Chunk) -> None:
        self.names.assign_names(chunk.columns, state.names)
        self.notes += (f"{state.part.name}: {note}" for note in chunk.notes)
        if isinstance(chunk, TableChunk) and chunk.empty_file:
            self.empty_files.append(chunk.empty_file)
        state.separator = chunk.separator or state.separator
        state.has_rows |= bool(len(chunk.lines))
        state.is_records |= chunk.presence.is_records
        for header in chunk.columns:
            if (name := state.names[header]) not in self._converters:
                self._converters[name] = self._create_converter(name)
        check_column_count(len(self._converters))

    def _infer_chunks(self, chunks: Iterable[LocatedChunk], report_progress: Callable[[int], None]) -> None:
        # This thread reads, because the input may be a user's generator.
        for row_count in map_in_threads(self._infer_chunk, chunks):
            report_progress(row_count)
        self._drop_placeholders()
        dialects = {";"}.union(*(column.decimal_comma_dialects for column in self.columns.values()))
        for column in self.columns.values():
            column.comma_dialects = dialects
        for name, data_type in self.options.types.items() if self.columns else ():
            self.columns[self.resolve_column(name, self.columns)].declared_type = data_type

    def _infer_chunk(self, located: LocatedChunk) -> int:
        chunk, state = located.chunk, self._states[located.part_index]
        for name, header in located.headers.items():
            self._converters[name].add_values(
                chunk.columns[header], chunk.separator, all_quoted=chunk.all_quoted
            )
        if len(chunk.lines) and state.is_spooled:
            state.spool_offsets.append(self._spool.tell())
            try:
                pickle.dump(located, self._spool, protocol=5)
                self._spool.flush()
            except OSError as error:
                raise PodstepsError(
                    f"Cannot write the input to a temporary file: {error.strerror}."
                ) from None
        return len(chunk.lines)

    def add_column(self, name: str) -> ColumnConverter:
        """Return the converter of the column `name`. A column that no part has is null in every row."""
        if name not in self.columns:
            self.columns[name] = self._create_converter(name)
        return self.columns[name]

    def _create_converter(self, name: str) -> ColumnConverter:
        return ColumnConverter(
            name, self.options, self.scan_column, self.format_location, self._get_separator
        )

    def add_file_column(self, name: str, paths: list[str]) -> None:
        """Add the text column `name`, whose value in each part is the corresponding item of `paths`."""
        self.file_column, self._file_paths = name, to_string_array(paths)
        self.add_column(name).declared_type = "text"

    def _drop_placeholders(self) -> None:
        """Drop the empty column after a trailing separator, and the one that a null object leaves."""
        parents = {path[:depth] for path, _ in self.names.names_by_header for depth in range(1, len(path))}
        data_columns = {
            name
            for state in self._states
            for header, name in state.names.items()
            if header.path != ("",) and header.path not in parents
        }
        self.columns = {
            name: column
            for name, column in self._converters.items()
            if name in data_columns or not column.is_empty
        }

    def resolve_column(self, name: str, columns: Collection[str]) -> str:
        """Return the one of `columns` that an option refers to, by its own `name` or by its header."""
        candidates = (
            name,
            self.names.names_by_header.get(Header((name,))),
            truncate_name(to_snake_case(name)),
        )
        for candidate in candidates:
            if candidate is not None and candidate in columns:
                return candidate
        raise PermanentError(f"{self.source}: {unknown('column', name, columns)}")

    def format_location(self, location: int) -> str:
        """Return the file and line of `location`, or the name of the entire input if it is negative."""
        if location < 0:
            return self.source
        return f"{self.part_labels[location >> LINE_BITS]} {location % (1 << LINE_BITS)}"

    def locate_row(self, row_index: int) -> str:
        """Return the file and line of a row, which several records of a JSON file may share."""
        for located in self._scan_chunks():
            if row_index < len(located.locations):
                return self.format_location(int(located.locations[row_index]))
            row_index -= len(located.locations)
        return self.source

    def _get_separator(self, location: int) -> str:
        return self._states[location >> LINE_BITS].separator

    @property
    def part_labels(self) -> list[str]:
        return [f"{state.part.name}, {state.part.unit}" for state in self._states]

    @property
    def has_records(self) -> bool:
        return any(state.is_records for state in self._states)

    @property
    def has_only_records(self) -> bool:
        return self.has_records and all(state.is_records or not state.has_rows for state in self._states)

    def list_parts(self) -> list[tuple[str, bool]]:
        """Return the name of each part, and whether it has rows."""
        return [(state.part.name, state.has_rows) for state in self._states]

    def list_columns_by_part(self) -> list[tuple[str, set[str]]]:
        """Return the name and the columns of each part that has rows or columns."""
        states = (state for state in self._states if state.names or state.has_rows)
        return [(state.part.name, {*state.names.values()}) for state in states]

    def is_missing_from_a_table(self, name: str) -> bool:
        """Return True if a part that does not consist of records lacks the column `name`."""
        return any(not state.is_records and name not in state.names.values() for state in self._states)

    def find_omitted(self, chunk: Chunk, name: str) -> Mask:
        """Return the rows of `chunk` that omit the column `name`, under each of its headers."""
        return reduce(and_, map(chunk.find_omitted, self._headers_by_name[name]), np.True_)

    @cached_property
    def _headers_by_name(self) -> dict[str, set[Header]]:
        headers = defaultdict(set)
        for names in (self.names.names_by_header, *(state.names for state in self._states)):
            for header, name in names.items():
                headers[name].add(header)
        return headers

    def list_headers(self) -> set[Header]:
        return {header for state in self._states for header in state.names}

    def scan_records(self) -> Iterator[tuple[Chunk, NumpyArray]]:
        return ((located.chunk, located.locations) for located in self._scan_chunks(only_records=True))

    def scan_column(self, name: str) -> Iterator[tuple[Values, NumpyArray]]:
        """Yield the values and the row locations of each chunk that has the column `name`."""
        for located in self._scan_chunks(only_column=name):
            if header := located.headers.get(name):
                yield located.chunk.columns[header], located.locations

    def convert_batches[Result](
        self, types: Mapping[str, str], transform: Callable[[Batch], Result]
    ) -> Generator[Result]:
        """Convert the columns to `types`, and yield `transform` of each batch, in order.

        Several threads convert and transform at once.
        """
        for name, target_type in types.items():
            self.columns[name].prepare_conversion(target_type)
        return self._map_chunks(lambda located, index: transform(self._convert_chunk(located, index, types)))

    def _map_chunks[Result](self, function: Callable[[LocatedChunk, int], Result]) -> Generator[Result]:
        return map_chunks(function, self._scan_chunks())

    def _convert_chunk(self, located: LocatedChunk, first_row_index: int, types: Mapping[str, str]) -> Batch:
        chunk, locations, arrays = located.chunk, located.locations, {}
        for name, target_type in types.items():
            if header := located.headers.get(name):
                values = chunk.alternatives.get((header, target_type), chunk.columns[header])
                arrays[name] = self.columns[name].convert_values(values, locations, target_type)
            elif name == self.file_column and self._file_paths:
                arrays[name] = self._file_paths.take(from_numpy(locations >> LINE_BITS))
            else:
                arrays[name] = pa.nulls(len(locations), ARROW_TYPES[target_type])
        return Batch(arrays, locations, np.arange(len(locations)) + first_row_index, chunk)

    def _scan_chunks(
        self, *, only_records: bool = False, only_column: str | None = None
    ) -> Iterator[LocatedChunk]:
        for index, state in enumerate(self._states):
            if state.is_records or not only_records:
                yield from map(self._load_chunk, state.spool_offsets)
                if not state.is_spooled:
                    yield from _reread_part(state, index, only_column)

    def _load_chunk(self, spool_offset: int) -> LocatedChunk:
        with self._spool_lock:  # A row may be located while another thread still reads ahead.
            self._spool.seek(spool_offset)
            located: LocatedChunk = pickle.load(self._spool)
        return located


def _reread_part(state: _PartState, part_index: int, only_column: str | None) -> Iterator[LocatedChunk]:
    """Yield the part's rows. Columns other than `only_column` may be left out, if the part has it."""
    part = state.part
    header = next((header for header, name in state.names.items() if name == only_column), None)
    with _translate_errors(part):
        for chunk in part.read_field(header.path[0]) if header and part.read_field else part.read_chunks():
            if chunk.columns.keys() - state.names.keys():
                raise PodstepsError(f"{state.part.name} changed while it was being read.")
            if len(chunk.lines):
                yield state.locate_chunk(chunk, part_index)


def _read_inference_chunks(part: Part) -> Iterator[Chunk]:
    """Yield every chunk, but only the first of a rereadable part that has no annotation to validate."""
    for chunk in part.read_chunks():
        yield chunk
        if part.is_rereadable and not any(map(needs_validation, chunk.columns.values())):
            return


@contextmanager
def _translate_errors(part: Part) -> Iterator[None]:
    """Raise an InvalidInputError as a PermanentError that names the file and line."""
    try:
        yield
    except InvalidInputError as error:
        line = f", {part.unit} {error.line}" if error.line else ""
        raise PermanentError(f"{part.name}{line}: {error}") from None
