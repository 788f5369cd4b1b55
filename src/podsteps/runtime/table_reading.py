"""Reads the Parquet files of a stored table as one stream of batches."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from podsteps.protocol import Reference
from podsteps.runtime.schema_unification import SchemaUnifier
from podsteps.runtime.store import Store


class TableFiles:
    """The files `parts`, whose schemas have been added to `unifier`."""

    def __init__(
        self, parts: list[Reference], unifier: SchemaUnifier, store: Store, *, use_threads: bool = False
    ) -> None:
        """`use_threads` decodes columns in Arrow's pool, whose threads retain up to 10 MB each."""
        self._parts = parts
        self._unifier = unifier
        self._store = store
        self._use_threads = use_threads
        self._local_copies: dict[int, Path] = {}

    def read_batches(self, only_column: str | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows from the first one, cast to the unified schema."""
        columns = None if only_column is None else [only_column]
        for index in range(len(self._parts)):
            for group in self._read_row_groups(self._open_file(index), columns):
                yield from map(self._unifier.conform_batch, group.to_batches())

    def download_files(self) -> None:
        """Copy the files of a remote store to local disk, from where `read_batches` then reads them."""
        for index, part in enumerate(self._parts):
            if not (self._store.is_local or index in self._local_copies):
                self._local_copies[index] = self._store.download(part)

    def _open_file(self, index: int) -> pa.NativeFile:
        local_copy = self._local_copies.get(index)
        return pa.OSFile(str(local_copy)) if local_copy else self._store.open(self._parts[index])

    def _read_row_groups(self, source: pa.NativeFile, columns: list[str] | None) -> Iterator[pa.Table]:
        """Row groups were sized by their bytes, so taking one at a time bounds memory for any row width."""
        # With `pre_buffer`, a row group costs one request, and not one for each column.
        file = pq.ParquetFile(source, pre_buffer=not self._store.is_local)
        read_group = partial(file.read_row_group, columns=columns, use_threads=self._use_threads)
        with ThreadPoolExecutor(1) as executor:  # Reads the next group while the caller processes this one.
            yield from executor.map(read_group, range(file.num_row_groups), buffersize=1)
