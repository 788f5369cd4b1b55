"""Moving values into and out of Arrow by their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, which takes longer than a
small load. So does a Python value passed to a compute function.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

NumpyArray = NDArray[Any]


def from_numpy(values: NumpyArray) -> pa.Array:
    if values.dtype == bool:
        bits = np.packbits(values, bitorder="little")
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, pa.py_buffer(bits)])
    data_type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(data_type, len(values), [None, pa.py_buffer(np.ascontiguousarray(values))])


def to_numpy(array: pa.Array, dtype: DTypeLike) -> NumpyArray:
    """Return the values of a fixed-width `array`. The value at a null's index is arbitrary."""
    if pa.types.is_boolean(array.type):
        array = array.cast(pa.uint8())
    start = array.offset * np.dtype(dtype).itemsize
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), start)


def get_offsets(strings: pa.Array) -> NumpyArray:
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, strings.offset * 4)


def get_data_buffer(strings: pa.Array) -> pa.Buffer:
    """Return the concatenated bytes of `strings`, without a copy."""
    offsets = get_offsets(strings)
    return (strings.buffers()[2] or pa.py_buffer(b"")).slice(offsets[0], offsets[-1] - offsets[0])


def contains_any(strings: pa.Array, characters: str) -> bool:
    """Search the whole data buffer for `characters`, which is much faster than a search per string."""
    data = get_data_buffer(strings).to_pybytes()
    return any(character.encode() in data for character in characters)


def split_buffer(data: Any, offsets: NumpyArray, valid: NumpyArray | None = None) -> pa.Array:
    """Return a binary array of the slices of `data` between consecutive `offsets`."""
    bitmap = None if valid is None else from_numpy(valid).buffers()[1]
    buffers = [bitmap, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def split_records(records: NumpyArray, valid: NumpyArray | None = None) -> pa.Array:
    """Return a binary array with the bytes of each of `records`."""
    offsets = np.arange(0, (len(records) + 1) * records.itemsize, records.itemsize, dtype=np.int32)
    return split_buffer(records.view(np.uint8), offsets, valid)


def to_binary_array(values: Sequence[bytes | None]) -> pa.Array:
    valid = None
    non_null_values: Sequence[Any] = values
    if None in values:
        valid = np.array([value is not None for value in values])
        non_null_values = [value or b"" for value in values]
    offsets = np.zeros(len(values) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, non_null_values), np.int64, len(values)), out=offsets[1:])
    return split_buffer(b"".join(non_null_values), offsets, valid)


def to_string_array(values: Sequence[str | None]) -> pa.Array:
    return to_binary_array([None if value is None else value.encode() for value in values]).view(pa.string())


@cache
def to_string_scalar(value: str | None) -> pa.Scalar:
    return to_string_array([value])[0]


def set_null_where(condition: pa.Array, array: pa.Array) -> pa.Array:
    return pc.if_else(condition, pa.nulls(1, array.type)[0], array)
