"""Converts a step's dictionaries to tables, and stored tables to dictionaries, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime
from decimal import Decimal
from sys import getsizeof
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from podsteps.credentials import Connection, Secret
from podsteps.errors import PermanentError
from podsteps.sources import null_fields
from podsteps.sources.null_fields import LIST_TYPES, MAPPING_TYPES
from podsteps.sources.records import to_table

# The estimated size of a batch as Python objects, and that of one value without its text.
BATCH_BYTES = 8 * 2**20
VALUE_BYTES = 80
ROWS_PER_READ = 2048
FIXED_SIZE_TYPES = frozenset({type(None), bool, int, float, Decimal, date, datetime})
# Constants, since building a union for each value would double the time of the copy.
COLLECTION_TYPES = (list, tuple, set, frozenset)
CREDENTIAL_TYPES = (Secret, Connection)


def convert_records(items: Iterable[Any]) -> Iterator[pa.Table]:
    """Yield the records and pages of `items` as tables. No records give a table without columns."""
    batch = _RecordBuffer()
    for record in flatten_pages(items):
        if batch.byte_count >= BATCH_BYTES:
            yield to_table(batch.records)
            batch = _RecordBuffer()
        batch.add_record(record)
    yield to_table(batch.records)


def flatten_pages(items: Iterable[Any]) -> Iterator[Mapping[str, Any]]:
    """Yield each record of `items`, which holds records or lists of them."""
    record_number = 0
    for item in items:
        for record in item if isinstance(item, LIST_TYPES) else (item,):
            record_number += 1
            if not isinstance(record, MAPPING_TYPES):
                raise PermanentError(
                    f"Record {record_number:,} must be a dictionary, not {type(record).__name__}."
                )
            yield record


class _RecordBuffer:
    """Holds deep copies of records, since a generator may modify a dictionary and yield it again."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.byte_count = 0

    def add_record(self, record: Mapping[str, Any]) -> None:
        try:
            self.records.append(self._copy_mapping(record))
        except RecursionError:
            raise PermanentError("A record contains itself, or is nested too deeply.") from None

    def _copy_mapping(self, mapping: Mapping[str, Any]) -> dict[str, Any]:
        copy = dict(mapping)
        byte_count = VALUE_BYTES * (len(copy) + 1)
        for key, value in copy.items():
            if (cls := type(value)) is str:
                byte_count += len(value)
            elif cls not in FIXED_SIZE_TYPES:
                copy[key] = self._copy_value(value, key)
        self.byte_count += byte_count
        return copy

    def _copy_value(self, value: Any, key: str) -> Any:
        if (cls := type(value)) is str or cls is bytes:
            self.byte_count += len(value)
        elif isinstance(value, COLLECTION_TYPES):
            self.byte_count += VALUE_BYTES * len(value)
            return [item if type(item) in FIXED_SIZE_TYPES else self._copy_value(item, key) for item in value]
        elif isinstance(value, MAPPING_TYPES):
            return self._copy_mapping(value)
        elif isinstance(value, CREDENTIAL_TYPES):
            raise PermanentError(
                f"The field {key!r} holds a {cls.__name__}, which would be stored unmasked. "
                "Remove it from the record."
            )
        elif isinstance(value, bytearray):
            return self._copy_value(bytes(value), key)
        elif isinstance(value, np.ndarray):
            self.byte_count += VALUE_BYTES * value.size
            return value.copy()
        else:
            self.byte_count += getsizeof(value)
        return value


class StoredRecords:
    """The rows of a stored table as dictionaries. Each iteration reads the table again."""

    def __init__(self, open_reader: Callable[[], pa.RecordBatchReader]) -> None:
        self._open_reader = open_reader

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self._open_reader():
            descriptions = null_fields.get_descriptions(batch)
            for start in range(0, len(batch), ROWS_PER_READ):
                rows = batch.slice(start, ROWS_PER_READ).to_pylist()
                row_descriptions = descriptions.slice(start, ROWS_PER_READ).to_pylist()
                yield from map(_restore_record, rows, row_descriptions, strict=True)


def _restore_record(row: dict[str, Any], description: bytes | None) -> Any:
    """Remove the fields that the record omitted. As nulls, they would overwrite values in a partial merge."""
    return row if description is None else null_fields.restore_value(row, msgspec.json.decode(description))
