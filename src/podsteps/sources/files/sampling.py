"""Predicting the schema of large CSV input from its first rows, so that rows are sent while it is read.

Every later row is checked against the prediction. If none changes what inference has recorded, then each
decision that was based on the sample is the one that the entire input leads to. Otherwise the caller undoes
its work, and starts again with a `Dataset`.
"""

from collections.abc import Callable, Collection, Generator, Iterator
from itertools import chain
from typing import Any

from podsteps.schema.names import ColumnNamer
from podsteps.sources.files.batches import LocatedChunk, join_small_files, map_chunks
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats import MODULES_BY_EXTENSION
from podsteps.sources.files.options import ReadOptions

SAMPLE_BYTES = 2 << 20


class PredictionError(Exception):
    """The sample does not represent the input, or an action needs more than the sample."""


def can_sample(files: list[File], options: ReadOptions) -> bool:
    """Return True for local CSV files that are worth sampling. A download would prolong a table's lock."""
    return sum(file.size or 0 for file in files) > SAMPLE_BYTES and all(
        MODULES_BY_EXTENSION.get(options.format or file.suffix) == "delimited"
        and not file.is_zip
        and file.is_local
        for file in files
    )


class SampledDataset(Dataset):
    """Infers from a sample, which the first pass of `convert_batches` verifies. Only the sample is spooled.

    Until then, any other pass raises PredictionError. Later passes read the files again.
    """

    def __init__(
        self,
        data: Any,
        options: ReadOptions,
        names: ColumnNamer,
        documents: Collection[str],
        *,
        files: list[File],
        find_files: Callable[[], list[File]],
    ) -> None:
        """`find_files` lists `files` again, to detect a change between two passes."""
        super().__init__(data, options, names, documents, files=files)
        self._versions = _get_versions(files)
        self._find_files = find_files
        self._reader = self._read_parts()
        self._unread_chunks = join_small_files(self._reader)
        self._is_first_pass = True
        self.is_verified = False

    def close(self) -> None:
        self._reader.close()
        super().close()

    def require_full_inference(self) -> None:
        if not self.is_verified:
            raise PredictionError

    def infer_schema(self, report_progress: Callable[[int], None] = lambda row_count: None) -> None:
        self._infer_chunks(self._take_sample(), report_progress)

    def _take_sample(self) -> Iterator[LocatedChunk]:
        byte_count = 0
        for located in self._unread_chunks:
            yield located
            if (byte_count := byte_count + located.byte_count) >= SAMPLE_BYTES:
                return

    def _map_chunks[Result](self, function: Callable[[LocatedChunk, int], Result]) -> Generator[Result]:
        if not self._is_first_pass:
            yield from super()._map_chunks(function)
            return
        self._is_first_pass = False
        sample = list(super()._scan_chunks())
        sample_row_count = sum(len(located.locations) for located in sample)

        def verify_and_apply(located: LocatedChunk, first_row_index: int) -> Result:
            if first_row_index >= sample_row_count:
                self._verify_values(located)
            return function(located, first_row_index)

        yield from map_chunks(verify_and_apply, chain(sample, self._read_remainder()))
        for state in self._states:
            state.spool_offsets, state.is_spooled = [], not state.has_rows
        self.is_verified = True

    def _read_remainder(self) -> Iterator[LocatedChunk]:
        """Yield the rows after the sample. Each further file must have the columns of a sampled one."""
        layouts = {frozenset(state.names.items()) for state in self._states}
        part_count, empty_count = len(self._states), len(self.empty_files)
        for located in chain(self._unread_chunks, [None]):
            new_layouts = {frozenset(state.names.items()) for state in self._states[part_count:]}
            if not new_layouts <= layouts or len(self.empty_files) > empty_count:
                raise PredictionError
            part_count = len(self._states)
            if located and len(located.locations):
                yield located
            elif located:
                self._verify_values(located)

    def _verify_values(self, located: LocatedChunk) -> None:
        chunk = located.chunk
        for name, header in located.headers.items():
            values, column = chunk.columns[header], self._converters[name]
            if not column.is_consistent_with(values, chunk.separator, all_quoted=chunk.all_quoted):
                raise PredictionError

    def _scan_chunks(
        self, *, only_records: bool = False, only_column: str | None = None
    ) -> Iterator[LocatedChunk]:
        if only_records:
            return
        self.require_full_inference()
        for located in join_small_files(super()._scan_chunks()):
            self._verify_values(located)  # The file may have been replaced since the first pass.
            yield located
        if _get_versions(self._find_files()) != self._versions:
            raise PredictionError


def _get_versions(files: list[File]) -> list[tuple[str, int | None, str | None]]:
    return [(file.identity, file.size, file.version) for file in files]
