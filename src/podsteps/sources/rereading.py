"""Lets a load read a stored table repeatedly, although a step receives it as a one-shot reader.

`pa.RecordBatchReader` can have neither subclasses nor attributes, so a weak mapping links it to its table.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import pyarrow as pa


@dataclass(frozen=True)
class RereadableTable:
    """An immutable table outside memory.

    Each call of `read_batches` starts at the first row. Given a column's name, it reads the others as null.
    """

    schema: pa.Schema
    read_batches: Callable[[str | None], Iterator[pa.RecordBatch]]
    download_files: Callable[[], None]


# Each list holds the reader's table, until the first read or `claim_table` removes it.
_unread_tables: WeakKeyDictionary[pa.RecordBatchReader, list[RereadableTable]] = WeakKeyDictionary()


def create_reader(table: RereadableTable) -> pa.RecordBatchReader:
    unread = [table]

    def read_batches() -> Iterator[pa.RecordBatch]:
        if unread:
            yield from unread.pop().read_batches(None)

    reader = pa.RecordBatchReader.from_batches(table.schema, read_batches())
    _unread_tables[reader] = unread
    return reader


def claim_table(reader: pa.RecordBatchReader) -> RereadableTable | None:
    """Exhaust `reader` and return its table, if it is from `create_reader` and no batch has been read."""
    unread = _unread_tables.get(reader)
    return unread.pop() if unread else None
