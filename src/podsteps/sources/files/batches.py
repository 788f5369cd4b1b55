"""Rows on their way through a `Dataset`: located in the input, and then converted."""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from podsteps.schema.arrays import NumpyArray, from_numpy
from podsteps.schema.source_values import CELL, Header, Values
from podsteps.sources.files.chunks import CHUNK_BYTES, Chunk
from podsteps.sources.files.threads import map_in_background

# A row's location is one integer: the index of its part, shifted left by this many bits, plus its line.
LINE_BITS = 40


@dataclass
class LocatedChunk:
    chunk: Chunk
    headers: dict[str, Header]  # By column name.
    locations: NumpyArray  # The location of each row.
    part_index: int  # Of the first row.

    @cached_property
    def byte_count(self) -> int:
        return sum(values.array.get_total_buffer_size() for values in self.chunk.columns.values())


@dataclass
class Batch:
    """The converted columns of one chunk."""

    arrays: dict[str, pa.Array]
    locations: NumpyArray
    row_indexes: NumpyArray  # In the entire input.
    chunk: Chunk  # With all its rows, also after `filter_rows`.

    def filter_rows(self, mask: NumpyArray) -> Batch:
        selected = from_numpy(mask)
        arrays = {name: array.filter(selected) for name, array in self.arrays.items()}
        return Batch(arrays, self.locations[mask], self.row_indexes[mask], self.chunk)


def map_chunks[Result](
    function: Callable[[LocatedChunk, int], Result], chunks: Iterable[LocatedChunk]
) -> Generator[Result]:
    """Yield `function` of each chunk and the index of its first row. Both run in other threads."""

    def number_chunks() -> Generator[tuple[LocatedChunk, int]]:
        row_count = 0
        for located in chunks:
            yield located, row_count
            row_count += len(located.locations)

    return map_in_background(lambda item: function(*item), number_chunks())


def join_small_files(chunks: Iterable[LocatedChunk]) -> Iterator[LocatedChunk]:
    """Concatenate the chunks of small CSV files, since much of the cost is per column and chunk."""
    pending: list[LocatedChunk] = []
    pending_bytes = 0
    for located in chunks:
        if pending and not _can_join(pending[-1], located):
            yield _join_chunks(pending)
            pending, pending_bytes = [], 0
        pending.append(located)
        pending_bytes += located.byte_count
        if pending_bytes > CHUNK_BYTES // 2 or not located.chunk.separator:
            yield _join_chunks(pending)
            pending, pending_bytes = [], 0
    if pending:
        yield _join_chunks(pending)


def _can_join(first: LocatedChunk, second: LocatedChunk) -> bool:
    return (
        first.part_index != second.part_index
        and first.headers == second.headers
        and (first.chunk.separator, first.chunk.all_quoted)
        == (second.chunk.separator, second.chunk.all_quoted)
    )


def _join_chunks(group: list[LocatedChunk]) -> LocatedChunk:
    first = group[0]
    if len(group) == 1:
        return first
    columns = {
        header: Values(CELL, pa.concat_arrays([located.chunk.columns[header].array for located in group]))
        for header in first.chunk.columns
    }
    locations = np.concatenate([located.locations for located in group])
    chunk = replace(first.chunk, columns=columns, lines=locations % (1 << LINE_BITS))
    return replace(first, chunk=chunk, locations=locations)
