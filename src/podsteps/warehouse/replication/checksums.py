"""A checksum for each bucket of a table's keys.

A key has an ordinal: its value if it is one integer, and else its hash. Its bucket is `ordinal >> shift`. A
checksum is the sum of its rows' 64-bit hashes, so rows may arrive in any order, and buckets can be merged.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from podsteps.sources.sql.adapter import KeyRanges

RANGE_SHIFT = 5  # 32 consecutive integers.
HASH_SHIFT = 47  # 131,072 buckets.
# Above this count the shift grows, which bounds the memory and the stored state.
MAX_BUCKET_COUNT = 1 << 19
# The stored format of a bucket.
ENTRY = np.dtype([("bucket", "<i8"), ("sum", "<u8"), ("count", "<i8")])

type Array = NDArray[Any]


@dataclass(frozen=True)
class Buckets:
    """A set of buckets, in ascending order."""

    shift: int
    numbers: Array

    def contains(self, numbers: Array, shift: int) -> Array:
        """Return a mask of the buckets `numbers`, whose `shift` is at most this set's."""
        numbers = numbers >> (self.shift - shift)
        indexes = np.searchsorted(self.numbers, numbers).clip(max=len(self.numbers) - 1)
        mask: Array = self.numbers[indexes] == numbers
        return mask

    def to_ranges(self) -> KeyRanges:
        gaps = np.diff(self.numbers) != 1
        firsts, lasts = self.numbers[np.append(True, gaps)], self.numbers[np.append(gaps, True)]
        pairs = zip(firsts.tolist(), lasts.tolist(), strict=True)
        return [(first << self.shift, ((last + 1) << self.shift) - 1) for first, last in pairs]


@dataclass
class Checksums:
    shift: int
    _parts: list[Array] = field(default_factory=list)
    _unmerged_count: int = 0

    @classmethod
    def from_bytes(cls, shift: int, data: bytes) -> Self:
        return cls(shift, [np.frombuffer(data, ENTRY)])

    def to_bytes(self) -> bytes:
        return self.entries.tobytes()

    @property
    def entries(self) -> Array:
        if self._unmerged_count or len(self._parts) != 1:
            self._merge_parts()
        return self._parts[0]

    @property
    def row_count(self) -> int:
        return int(self.entries["count"].sum())

    def add(self, numbers: Array, shift: int, sums: Array, counts: Array | int = 1) -> None:
        """Add rows or partial sums to the buckets `numbers`, whose `shift` is at most this table's."""
        entries = np.empty(len(numbers), ENTRY)
        entries["bucket"], entries["sum"], entries["count"] = numbers, sums, counts
        self._parts.append(_sum_by_bucket(entries, self.shift - shift))
        self._unmerged_count += len(self._parts[-1])
        if self._unmerged_count > MAX_BUCKET_COUNT:
            self._merge_parts()

    def find_changes(self, stored: Checksums) -> Buckets:
        """Return the buckets that differ from `stored`, whose shift is at most this table's."""
        current = self.entries
        previous = _sum_by_bucket(stored.entries, self.shift - stored.shift)
        previous["sum"], previous["count"] = -previous["sum"], -previous["count"]
        difference = _sum_by_bucket(np.concatenate([current, previous]))
        return Buckets(
            self.shift, difference["bucket"][(difference["sum"] != 0) | (difference["count"] != 0)]
        )

    def count_rows(self, buckets: Buckets) -> int:
        return int(self.entries["count"][buckets.contains(self.entries["bucket"], self.shift)].sum())

    def remove(self, buckets: Buckets) -> None:
        self._parts = [self.entries[~buckets.contains(self.entries["bucket"], self.shift)]]

    def _merge_parts(self) -> None:
        entries = _sum_by_bucket(np.concatenate([np.empty(0, ENTRY), *self._parts]))
        while len(entries) > MAX_BUCKET_COUNT:
            entries = _sum_by_bucket(entries, 1)
            self.shift += 1
        self._parts, self._unmerged_count = [entries], 0


def _sum_by_bucket(entries: Array, extra_shift: int = 0) -> Array:
    """Return a new array with one entry for each bucket, in ascending order."""
    numbers = entries["bucket"] >> extra_shift
    order = np.argsort(numbers, kind="stable")  # Linear for sorted runs.
    numbers = numbers[order]
    starts = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1])[: len(numbers)])
    totals = np.empty(len(starts), ENTRY)
    totals["bucket"] = numbers[starts]
    for name in ("sum", "count"):
        totals[name] = np.add.reduceat(entries[name][order], starts)
    return totals
