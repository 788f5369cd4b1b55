"""The digest that distinguishes a retry of an append from a rerun with different rows."""

import zlib

import numpy as np
import pyarrow as pa

from podsteps.warehouse.database import format_column_list


class Digest:
    """A checksum that does not depend on the rows' order. The ledger stores it, so it must never change."""

    def __init__(self, column_types: dict[str, str]) -> None:
        self.column_types = column_types
        self._columns_checksum = zlib.crc32(format_column_list(column_types).encode())
        self._row_count = self._hash_sum = 0

    def add_rows(self, rows: pa.Array) -> None:
        hashes = np.fromiter(map(zlib.crc32, rows.to_pylist()), np.uint64, len(rows))
        # A plain sum of CRCs could stay the same when two rows swap values.
        for _ in range(2):
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
        self._row_count += len(rows)
        self._hash_sum += int(hashes.sum())

    def __str__(self) -> str:
        return f"{self._row_count}:{self._hash_sum % 2**64:016x}:{self._columns_checksum:08x}"
