"""Arrow columns as rows of PostgreSQL's binary COPY format, encoded one column at a time.

A row is its number of fields, then each field's length and bytes. NumPy interleaves adjacent fields of
fixed width, and Arrow joins the results with the values of variable width.
"""

import struct
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import (
    NumpyArray,
    get_data_buffer,
    get_offsets,
    split_buffer,
    split_records,
    to_binary_array,
    to_numpy,
    to_string_scalar,
)
from podsteps.warehouse.binary_numerics import NumericLayout, encode_numerics

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"
MICROSECONDS_PER_DAY = 86_400_000_000
EPOCH_DAYS = 10_957  # PostgreSQL counts from the year 2000.
# For each type of fixed width: its NumPy dtype, and Arrow's value for PostgreSQL's epoch.
FIXED_WIDTH_TYPES = {
    "boolean": ("u1", 0),
    "smallint": ("i2", 0),
    "integer": ("i4", 0),
    "bigint": ("i8", 0),
    "real": ("f4", 0),
    "double precision": ("f8", 0),
    "date": ("i4", EPOCH_DAYS),
    "time": ("i8", 0),
    "timestamp": ("i8", EPOCH_DAYS * MICROSECONDS_PER_DAY),
    "timestamptz": ("i8", EPOCH_DAYS * MICROSECONDS_PER_DAY),
}
INTERVAL = np.dtype([("micros", ">i8"), ("days", ">i4"), ("months", ">i4")])
TEXT_OID = 25


def encode_rows(
    columns: Iterable[tuple[pa.Array, str]], row_count: int, layout: NumericLayout = "stable"
) -> pa.Array:
    """Return one binary value for each row. Each of `columns` is an array and the name of its type."""
    columns = list(columns)
    pieces: list[pa.Array] = []
    fixed_fields = [np.array([len(columns)], ">i2")]  # An array of one value applies to every row.
    for array, type_name in columns:
        if array.null_count == row_count:
            fixed_fields.append(np.array([-1], ">i4"))
            continue
        valid = to_numpy(array.is_valid(), bool) if array.null_count else None
        values = (
            encode_numerics(array, layout) if type_name == "numeric" else _encode_values(array, type_name)
        )
        if isinstance(values, np.ndarray):
            sizes = np.array([values.itemsize], np.int32)
            if valid is None:
                fixed_fields += [sizes.astype(">i4"), values]
                continue
            values = split_records(values, valid)
        else:
            sizes = np.diff(get_offsets(values))
        fixed_fields.append((sizes if valid is None else np.where(valid, sizes, -1)).astype(">i4"))
        pieces += [_interleave_fields(fixed_fields, row_count), values]
        fixed_fields = []
    if fixed_fields:
        pieces.append(_interleave_fields(fixed_fields, row_count))
    return _join_arrays(*pieces, null_handling="replace")


def encode_text_array(strings: pa.Array) -> bytes:
    """Encode `strings`, which has no nulls, as one value of the type text[]."""
    # The number of dimensions, a flag for nulls, the element type, the length and the lower bound.
    header = struct.pack(">5i", 1, 0, TEXT_OID, len(strings), 1)
    lengths = split_records(np.diff(get_offsets(strings)).astype(">i4"))
    return header + bytes(get_data_buffer(_join_arrays(lengths, strings.view(pa.binary()))))


def _join_arrays(*pieces: pa.Array, null_handling: str = "emit_null") -> pa.Array:
    return pc.binary_join_element_wise(*pieces, to_binary_array([b""])[0], null_handling=null_handling)


def _interleave_fields(fixed_fields: list[NumpyArray], row_count: int) -> pa.Array:
    records = np.empty(row_count, [("", f"V{values.itemsize}") for values in fixed_fields])
    for name, values in zip(records.dtype.names or (), fixed_fields, strict=True):
        records[name] = values.view(f"V{values.itemsize}")
    return split_records(records)


def _encode_values(array: pa.Array, type_name: str) -> NumpyArray | pa.Array:
    if type_name in FIXED_WIDTH_TYPES:
        dtype, epoch = FIXED_WIDTH_TYPES[type_name]
        values = to_numpy(array, dtype)
        return (_shift_epoch(values, epoch) if epoch else values).astype(f">{dtype}")
    if type_name == "interval":
        return _encode_intervals(array)
    if type_name == "uuid":
        return _encode_uuids(array)
    data = array.view(pa.binary())
    return _join_arrays(to_binary_array([b"\x01"])[0], data) if type_name == "jsonb" else data


def _shift_epoch(values: NumpyArray, epoch: int) -> NumpyArray:
    """Count from PostgreSQL's epoch. The largest integer and its negative stand for the two infinities."""
    limits = np.iinfo(values.dtype)
    # Clamped above the minimum, so that PostgreSQL refuses a value that would otherwise wrap around.
    shifted: NumpyArray = np.maximum(values, limits.min + epoch + 1) - epoch
    shifted[values == limits.max] = limits.max
    shifted[values == -limits.max] = limits.min
    return shifted


def _encode_uuids(strings: pa.Array) -> pa.Array:
    """Encode `strings`, which must all match `validation.UUID_PATTERN` in either case."""
    digits = pc.replace_substring(strings.fill_null(to_string_scalar("")), "-", "")
    return split_buffer(
        bytes.fromhex(get_data_buffer(digits).to_pybytes().decode()), get_offsets(digits) // 2
    )


def _encode_intervals(array: pa.Array) -> NumpyArray:
    intervals = np.zeros(len(array), INTERVAL)
    if pa.types.is_duration(array.type):
        intervals["micros"] = to_numpy(array, np.int64)
    else:
        components = to_numpy(array, [("months", "i4"), ("days", "i4"), ("nanos", "i8")])
        intervals["months"], intervals["days"] = components["months"], components["days"]
        intervals["micros"] = components["nanos"] // 1000
    return intervals
