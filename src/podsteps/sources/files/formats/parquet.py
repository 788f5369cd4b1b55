"""Reading Parquet files."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from podsteps.schema.arrays import NumpyArray, to_numpy
from podsteps.sources.files.chunks import CHUNK_BYTES, Chunk, InvalidInputError, JsonColumnPredicate
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats import tables
from podsteps.sources.files.options import ReadOptions

FIRST_BATCH_ROWS = 64
MAX_FIRST_BATCH_BYTES = 128 << 20
MAX_BATCH_ROWS = 1 << 16


def read_chunks(
    file: File, _: ReadOptions, is_document: JsonColumnPredicate, field_name: str | None = None
) -> Iterator[Chunk]:
    # Arrow reads a descriptor of its own without a copy, and without the GIL.
    with file.open(seekable=True) as opened, pa.OSFile(os.dup(opened.fileno())) as stream:
        try:
            parquet = _open_file(stream, "us")
            batches = _read_batches(parquet, stream, None if field_name is None else [field_name])
            yield from tables.read_chunks(parquet.schema_arrow, batches, is_document, field_name)
        except (pa.ArrowException, OSError) as error:
            raise InvalidInputError(f"this is not a valid Parquet file: {error}") from None


def _open_file(stream: pa.NativeFile, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        pre_buffer=False,
        buffer_size=1 << 16,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def _read_batches(
    parquet: pq.ParquetFile, stream: pa.NativeFile, columns: list[str] | None
) -> Iterator[pa.RecordBatch]:
    """Yield batches of at most about CHUNK_BYTES.

    A new iterator would decode a page again, so the batch size of one iterator is changed as it runs.
    """
    _check_int96(parquet, stream)
    batches, remaining_rows, measured_limit = None, 0, FIRST_BATCH_ROWS
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        remaining_rows += group.num_rows
        group_bytes = max(group.total_byte_size, 1)
        footer_limit = min(CHUNK_BYTES * group.num_rows // group_bytes + 1, MAX_BATCH_ROWS)
        # The footer counts a repeated value once, so each batch is measured to size the next. A new group
        # may differ from the last: at worst, each of its rows is as large as `group_bytes`.
        measured_limit = min(measured_limit, max(FIRST_BATCH_ROWS, MAX_FIRST_BATCH_BYTES // group_bytes))
        while remaining_rows > 0:
            row_count = min(remaining_rows, footer_limit, measured_limit)
            # Each thread of Arrow's pool retains memory: 200 MB in all on a node with 32 cores.
            batches = batches or parquet.iter_batches(row_count, columns=columns, use_threads=False)
            parquet.reader.set_batch_size(row_count)
            if (batch := next(batches, None)) is None:
                raise pa.ArrowInvalid("it has fewer rows than its footer states.")
            remaining_rows -= len(batch)
            measured_limit = CHUNK_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1) + 1
            yield batch


def _check_int96(parquet: pq.ParquetFile, stream: pa.NativeFile) -> None:
    """Read INT96 timestamps in two units and compare them, since pyarrow silently wraps or truncates them."""
    for index, leaf in enumerate(parquet.schema):
        if leaf.physical_type != "INT96":
            continue
        # By index, since two columns may have one name.
        readers = (
            _open_file(stream, unit).reader.iter_batches(
                MAX_BATCH_ROWS, range(parquet.num_row_groups), [index]
            )
            for unit in ("us", "ns")
        )
        for microseconds, nanoseconds in zip(*readers, strict=True):
            if not np.array_equal(
                _get_timestamp_integers(microseconds.column(0)) * 1000,
                _get_timestamp_integers(nanoseconds.column(0)),
            ):
                raise InvalidInputError(
                    f"column {leaf.path} has a timestamp that is out of range or finer than a microsecond, "
                    "which PostgreSQL cannot store."
                )


def _get_timestamp_integers(array: pa.Array) -> NumpyArray:
    while pa.types.is_nested(array.type):
        array = array.field(array.type.num_fields - 1) if pa.types.is_struct(array.type) else array.values
    return to_numpy(array.drop_null(), np.int64)
