"""The null fields that `to_table` records, stored in a file beside the table with a line for each row."""

import gzip
import io
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from posixpath import dirname
from typing import IO

import pyarrow as pa

from podsteps.protocol import Reference
from podsteps.runtime.store import Store
from podsteps.schema.empty_files import get_empty_file, mark_empty_file
from podsteps.sources import null_fields

FILE_NAME = "null_fields.jsonl.gz"
SIZE_FIELD = "null_fields_bytes"  # In the table's reference. Only a table of records has it.


class DescriptionWriter:
    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._holds_records = True

    def add_piece(self, piece: null_fields.TableOrBatch) -> None:
        if len(piece):
            self._holds_records &= null_fields.has_descriptions(piece.schema)
            if self._holds_records:
                lines = (line or b"" for line in null_fields.get_descriptions(piece).to_pylist())
                self._spool.write(gzip.compress(b"\n".join(lines) + b"\n", compresslevel=1))

    def save_file(self, table: Reference, store: Store) -> Reference:
        """Store the file if every row was a record, and return the reference `table` with its size added."""
        if not (self._holds_records and table["rows"]):
            return table
        self._spool.seek(0)
        file = store.write(
            "file", FILE_NAME, lambda sink: shutil.copyfileobj(self._spool, sink), dirname(table["path"])
        )
        return table | {SIZE_FIELD: file["bytes"]}


def describe_reader(
    reader: pa.RecordBatchReader, parts: list[Reference], store: Store, *, as_table: bool
) -> pa.RecordBatchReader | pa.Table:
    """Attach the stored descriptions to the rows that `reader` reads from `parts`, if all are records."""
    parts = [part for part in parts if part.get("rows") != 0]
    if not parts or not all(SIZE_FIELD in part for part in parts):
        return reader.read_all() if as_table else reader
    from podsteps.schema.arrays import to_binary_array  # Slow to import, but `pa.array` would import pandas.

    lines, empty_file = _read_lines(parts, store), get_empty_file(reader.schema)

    def describe_piece(piece: null_fields.TableOrBatch) -> null_fields.TableOrBatch:
        descriptions = to_binary_array([line[:-1] or None for line in islice(lines, len(piece))])
        return mark_empty_file(null_fields.attach_descriptions(piece, descriptions), empty_file)

    if as_table:
        return describe_piece(reader.read_all())
    return pa.RecordBatchReader.from_batches(
        mark_empty_file(null_fields.mark_schema(reader.schema), empty_file), map(describe_piece, reader)
    )


def _read_lines(parts: Iterable[Reference], store: Store) -> Iterator[bytes]:
    for part in parts:
        reference = {"path": f"{dirname(part['path'])}/{FILE_NAME}", "bytes": part[SIZE_FIELD]}
        # GzipFile alone would run Python code for each line.
        with store.open(reference) as file, io.BufferedReader(gzip.open(file)) as lines:
            yield from lines
