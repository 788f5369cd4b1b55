"""Splits a block of binary rows into Arrow arrays. NumPy reads one field of every row at a time."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike
from pymysql.constants import FIELD_TYPE

from podsteps.schema.arrays import NumpyArray, from_numpy, split_buffer
from podsteps.sources.sql.mysql.protocol import Block, Field
from podsteps.sources.sql.python_values import InexactValueError

INTEGER_BYTES = {
    FIELD_TYPE.TINY: 1,
    FIELD_TYPE.SHORT: 2,
    FIELD_TYPE.YEAR: 2,
    FIELD_TYPE.INT24: 4,
    FIELD_TYPE.LONG: 4,
    FIELD_TYPE.LONGLONG: 8,
}
FLOAT_BYTES = {FIELD_TYPE.FLOAT: 4, FIELD_TYPE.DOUBLE: 8}
DATE_TYPES = (FIELD_TYPE.DATE, FIELD_TYPE.NEWDATE)
DATETIME_TYPES = (FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
# The server omits the trailing components that are zero, and gives the size of the rest.
CLOCK = [("hour", "u1"), ("minute", "u1"), ("second", "u1"), ("microsecond", "<u4")]
DATETIME = np.dtype([("size", "u1"), ("year", "<u2"), ("month", "u1"), ("day", "u1"), *CLOCK])
TIME = np.dtype([("size", "u1"), ("is_negative", "u1"), ("days", "<u4"), *CLOCK])
MICROSECONDS_PER_DAY = 86_400_000_000
# A length up to 250 takes one byte. These first bytes announce a length of 2, 3 or 8 bytes.
LENGTH_BYTES = {252: 2, 253: 3, 254: 8}


class RowDecoder:
    """Reads the columns of one block, from left to right.

    Attributes:
        zero_date_count: The number of zero dates that the last column had. They became null.
    """

    def __init__(self, block: Block, fields: Sequence[Field]) -> None:
        self._data, self._fields = block.data, fields
        self._bitmap_offsets = block.row_offsets
        # The null bitmap starts with two unused bits.
        self._offsets = block.row_offsets + (len(fields) + 9) // 8
        self._null_bits = self._gather_values("u1", block.row_offsets)
        self.zero_date_count = 0

    def decode_column(self, index: int) -> pa.Array:
        """Return the next column, whose index is `index`. Raise InexactValueError for an invalid date.

        Dates and times are integers that count from 1970. Text and decimals are binary.
        """
        field, (byte_index, bit_index) = self._fields[index], divmod(index + 2, 8)
        if bit_index == 0:
            self._null_bits = self._gather_values("u1", self._bitmap_offsets + byte_index)
        valid = self._null_bits & (1 << bit_index) == 0
        self.zero_date_count = 0
        if size := INTEGER_BYTES.get(field.type_code):
            return self._decode_numbers(f"<{'u' if field.is_unsigned else 'i'}{size}", valid)
        if size := FLOAT_BYTES.get(field.type_code):
            return self._decode_numbers(f"<f{size}", valid)
        if field.type_code in DATE_TYPES + DATETIME_TYPES:
            return self._decode_datetimes(valid, has_clock=field.type_code in DATETIME_TYPES)
        if field.type_code == FIELD_TYPE.TIME:
            return self._decode_times(valid)
        return self._decode_strings(valid)

    def _gather_values(self, dtype: DTypeLike, offsets: NumpyArray) -> NumpyArray:
        size = np.dtype(dtype).itemsize
        windows: NumpyArray = np.ndarray(len(self._data) - size + 1, f"V{size}", self._data, strides=(1,))
        values: NumpyArray = windows[offsets].view(dtype)
        return values

    def _decode_numbers(self, dtype: str, valid: NumpyArray) -> pa.Array:
        values = self._gather_values(dtype, self._offsets)
        self._offsets += valid * np.uint8(values.itemsize)
        return create_array(values, valid)

    def _read_components(self, dtype: np.dtype[np.void], valid: NumpyArray) -> NumpyArray:
        """Read a date or a time, with zero for each omitted component and for a null."""
        records = self._gather_values(dtype, self._offsets)
        sizes = (records["size"] + 1) * valid
        self._offsets += sizes
        masks = np.tri(dtype.itemsize + 1, dtype.itemsize, -1, np.uint8).take(sizes, axis=0)
        components: NumpyArray = (records.view(np.uint8) * masks.ravel()).view(dtype)
        return components

    def _decode_datetimes(self, valid: NumpyArray, has_clock: bool) -> pa.Array:
        records = self._read_components(DATETIME, valid)
        year, month, day = (records[name].astype(np.int32) for name in ("year", "month", "day"))
        clock, month_index = _get_microseconds(records), year * 12 + month - 1
        days = _get_month_starts().take(month_index, mode="clip") + day - 1
        next_month_start = _get_month_starts().take(month_index + 1, mode="clip")
        is_date = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (days < next_month_start)
        if (is_special := valid & ~is_date).any():
            if (is_invalid := is_special & (year | month | day | clock != 0)).any():
                text = "{1:04}-{2:02}-{3:02}" + " {4:02}:{5:02}:{6:02}" * has_clock
                raise InexactValueError(
                    f"the invalid date {text.format(*records[is_invalid.argmax()].item())}"
                )
            self.zero_date_count = int(is_special.sum())
        return create_array(days * np.int64(MICROSECONDS_PER_DAY) + clock if has_clock else days, is_date)

    def _decode_times(self, valid: NumpyArray) -> pa.Array:
        records = self._read_components(TIME, valid)
        magnitudes = records["days"] * np.int64(MICROSECONDS_PER_DAY) + _get_microseconds(records)
        return create_array(np.where(records["is_negative"], -magnitudes, magnitudes), valid)

    def _decode_strings(self, valid: NumpyArray) -> pa.Array:
        first_bytes = self._gather_values("u1", self._offsets) * valid
        starts, lengths = self._offsets + valid, first_bytes.astype(np.intp)
        if first_bytes.max() > 250:
            for first_byte, size in LENGTH_BYTES.items():
                indices = np.flatnonzero(first_bytes == first_byte)
                lengths[indices] = self._gather_values("<u8", starts[indices]) & (256**size - 1)
                starts[indices] += size
        self._offsets = starts + lengths
        # An array over the whole block, in which the values alternate with the bytes between them.
        boundaries = np.empty(2 * len(starts), np.int32)
        boundaries[::2], boundaries[1::2] = starts, self._offsets
        indices = create_array(np.arange(0, len(boundaries), 2, dtype=np.int32), valid)
        return pc.take(split_buffer(self._data, boundaries), indices, boundscheck=False)


def create_array(values: NumpyArray, valid: NumpyArray) -> pa.Array:
    bitmap = None if valid.all() else from_numpy(valid).buffers()[1]
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(values.dtype), len(values), [bitmap, pa.py_buffer(values)]
    )


def _get_microseconds(records: NumpyArray) -> NumpyArray:
    seconds = (records["hour"] * np.int32(60) + records["minute"]) * 60 + records["second"]
    microseconds: NumpyArray = seconds * np.int64(1_000_000) + records["microsecond"]
    return microseconds


@cache
def _get_month_starts() -> NumpyArray:
    """Return the first day of each month of the years 0 to 9999 and of the next, in days since 1970."""
    months = np.arange(np.datetime64("0000-01"), np.datetime64("10000-02"))
    return months.astype("datetime64[D]").astype(np.int32)
