"""Reads JSON and JSON Lines. Numbers keep their digits."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from podsteps.schema.arrays import NumpyArray
from podsteps.schema.source_values import Header
from podsteps.sources.files.chunks import Chunk, InvalidInputError, JsonColumnPredicate, check_column_count
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats.decoding import iter_text_blocks
from podsteps.sources.files.formats.json_columns import JsonColumn, SurrogateError
from podsteps.sources.files.formats.json_index import OBJECT, JsonIndex
from podsteps.sources.files.formats.json_scanner import Batch, JsonScanner
from podsteps.sources.files.options import ReadOptions
from podsteps.sources.files.presence import FieldPath, Presence
from podsteps.sources.files.threads import get_thread_count, map_in_threads


def read_chunks(file: File, options: ReadOptions, is_json_column: JsonColumnPredicate) -> Iterator[Chunk]:
    def create_chunk(batch: Batch) -> Chunk:
        chunk = Chunk({}, np.array(batch.lines, np.int64), presence=Presence(is_records=True))
        rows = np.arange(len(batch.lines))
        # The index is freed before the values are converted: each can be 30 times the size of the text.
        columns = _Flattener(batch.create_index(), chunk, is_json_column).find_columns(rows, rows, ())
        for header, column in columns.items():
            _add_column(chunk, header, column, is_json_column(header), options.null)
        return chunk

    thread_count = get_thread_count()
    with closing(iter_text_blocks(file, options.encoding)) as blocks:
        batches = JsonScanner(blocks).iter_batches(
            is_jsonl=(options.format or file.suffix) != "json",
            at=options.at,
            is_response=file.name.lower().startswith(("http://", "https://")),
        )
        # Converting a record can take 20 times its size in memory, so large ones are converted serially.
        for is_large, group in groupby(batches, lambda batch: batch.has_large_record):
            if is_large:
                yield from map(create_chunk, group)
            else:
                yield from map_in_threads(
                    create_chunk, group, thread_count=thread_count, lookahead=thread_count
                )


def _add_column(
    chunk: Chunk, header: Header, column: JsonColumn, is_document: bool, null_markers: tuple[str, ...]
) -> None:
    try:
        chunk.columns[header] = column.to_documents() if is_document else column.to_values(null_markers)
        if column.has_mixed_types and not is_document:
            # Each value must load as it would alone, whichever of these types its column has.
            chunk.alternatives[header, "jsonb"] = column.to_documents()
            chunk.alternatives[header, "text"] = column.to_strings()
    except SurrogateError as error:
        raise InvalidInputError(
            f"{header.path[-1]!r} contains an unpaired UTF-16 surrogate.", int(chunk.lines[error.row])
        ) from None


@dataclass
class _Flattener:
    index: JsonIndex
    chunk: Chunk
    is_json_column: JsonColumnPredicate
    columns: dict[Header, JsonColumn] = field(default_factory=dict)

    def find_columns(
        self, objects: NumpyArray, object_rows: NumpyArray, parent: FieldPath
    ) -> dict[Header, JsonColumn]:
        """Add a column for each key of `objects`, recursing into nested objects. Return all columns."""
        chunk, row_count = self.chunk, len(self.chunk.lines)
        groups = self.index.group_members(objects)
        check_column_count(len(self.columns) + len(groups))
        for key, (members, object_indexes) in groups.items():
            header, rows = Header((*parent, key)), object_rows.take(object_indexes)
            chunk.presence.fields[header.path] = np.True_ if len(rows) == row_count else self._to_mask(rows)
            types = self.index.types.take(members)
            is_value = types.astype(bool)
            if not self.is_json_column(header) and (is_object := types == OBJECT).any():
                chunk.presence.objects[header.path] = self._to_mask(rows[is_object])
                self.find_columns(self.index.containers[members[is_object]], rows[is_object], header.path)
                is_value &= ~is_object
            self.columns[header] = JsonColumn(self.index, members[is_value], rows[is_value], row_count)
        return self.columns

    def _to_mask(self, rows: NumpyArray) -> NumpyArray:
        mask = np.zeros(len(self.chunk.lines), bool)
        mask[rows] = True
        return mask
