"""The rows of any other source are encoded and hashed here. MariaDB's own MD5 is slower than reading them."""

from collections.abc import Buffer, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from podsteps.schema.arrays import from_numpy, get_data_buffer, to_numpy
from podsteps.schema.database_types import parse_database_type
from podsteps.sources.sql.adapter import BatchAdapter, SourceColumn, TableDefinition
from podsteps.warehouse import binary
from podsteps.warehouse.replication.checksums import Array, Buckets, Checksums
from podsteps.warehouse.replication.readers.base import TableReader

UNSIGNED_BIGINT = "numeric(20,0)"


class BatchReader(TableReader):
    def __init__(self, adapter: BatchAdapter, definition: TableDefinition) -> None:
        super().__init__(definition)
        self._adapter = adapter
        self._key_indexes = [definition.columns.index(column) for column in self.key_columns]
        self._checksums: Checksums | None = None

    def is_integer_type(self, type_name: str) -> bool:
        return type_name == UNSIGNED_BIGINT or super().is_integer_type(type_name)

    def get_checksums(self, shift: int = 0) -> Checksums:
        if self._checksums is None:
            self._checksums = Checksums(max(shift, self.min_shift))
            for _ in self._encode_and_hash_rows(self._checksums, None):
                pass
        return self._checksums

    def read_rows(self, buckets: Buckets | None = None) -> Iterator[Buffer]:
        """Hash these rows again: a table without transactions may have changed since `get_checksums`."""
        if buckets and self._checksums:
            self._checksums.remove(buckets)
        else:
            self._checksums = Checksums(self.min_shift)
        return _create_stream(self._encode_and_hash_rows(self._checksums, buckets))

    def read_keys(self) -> Iterator[Buffer]:
        batches = self._adapter.read_table(replace(self.definition, columns=self.key_columns))
        return _create_stream(_encode_rows(batch.arrays, self.key_columns) for batch in batches)

    def _encode_and_hash_rows(self, checksums: Checksums, buckets: Buckets | None) -> Iterator[pa.Array]:
        ranges = buckets.to_ranges() if buckets and self.has_ranges else None
        zero_date_count = 0
        for batch in self._adapter.read_table(self.definition, ranges):
            arrays, numbers = batch.arrays, self._compute_buckets(batch.arrays)
            zero_date_count += batch.zero_date_count
            if buckets:
                mask = buckets.contains(numbers, self.min_shift)
                arrays, numbers = [array.filter(from_numpy(mask)) for array in arrays], numbers[mask]
            if len(numbers):
                rows = _encode_rows(arrays, self.definition.columns)
                checksums.add(numbers, self.min_shift, _hash_rows(rows))
                yield rows
        if not buckets:
            self.zero_date_count = zero_date_count

    def _compute_buckets(self, arrays: Sequence[pa.Array]) -> Array:
        keys, shift = [arrays[index] for index in self._key_indexes], self.min_shift
        if not keys:
            return np.zeros(len(arrays[0]), np.int64)
        if not self.has_ranges:
            return _hash_rows(_encode_rows(keys, self.key_columns)).view(np.int64) >> shift
        if self.key_columns[0].type != UNSIGNED_BIGINT:
            return to_numpy(keys[0].cast(pa.int64()), np.int64) >> shift
        halves = to_numpy(keys[0].cast(pa.decimal128(20, 0)), [("low", "u8"), ("high", "i8")])
        numbers: Array = (halves["high"] << (64 - shift)) | (halves["low"] >> shift).astype(np.int64)
        return numbers


def _encode_rows(arrays: Sequence[pa.Array], columns: Sequence[SourceColumn]) -> pa.Array:
    return binary.encode_rows(zip(arrays, map(_get_encoding, columns), strict=True), len(arrays[0]))


def _get_encoding(column: SourceColumn) -> str:
    database_type = parse_database_type(column.type)
    assert database_type, column.type
    return database_type.name


def _hash_rows(rows: pa.Array) -> Array:
    return np.fromiter(map(xxh3_64_intdigest, rows.to_pylist()), np.uint64, len(rows))


def _create_stream(batches: Iterable[pa.Array]) -> Iterator[Buffer]:
    yield binary.HEADER
    yield from map(get_data_buffer, batches)
    yield binary.TRAILER
