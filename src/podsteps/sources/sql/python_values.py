"""Converts a driver's Python values to an Arrow array of a PostgreSQL type, exactly or not at all.

The arrays are built from buffers, since `pa.array` imports pandas. No message contains a value.
"""

import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import (
    NumpyArray,
    from_numpy,
    split_buffer,
    to_binary_array,
    to_numpy,
    to_string_scalar,
)
from podsteps.schema.database_types import DatabaseType
from podsteps.schema.decimals import to_decimal
from podsteps.schema.types import ARROW_TYPES
from podsteps.schema.validation import is_valid_array

MIN_INTEGER, MAX_INTEGER = -(2**63), 2**63 - 1
MAX_EXACT_INTEGER = 2**53  # A float holds every integer up to this one.
EXACT_FLOAT_DIGITS = 15  # A float distinguishes all decimals of this many digits.
DECIMAL128_DIGITS = 38
# 0001-01-01 and 10000-01-01, in days since 1970.
FIRST_DAY, END_DAY = -719_162, 2_932_897
MICROSECONDS_PER_DAY = 86_400_000_000
EXCESS_ZEROS = r"(\.[0-9]{6})0+($|[^0-9])"

type Values = Sequence[Any]


class InexactValueError(Exception):
    """A type cannot hold a value. The message is a noun phrase that describes the value."""


def convert_values(values: Values, database_type: DatabaseType) -> pa.Array:
    """Return `values` as an array of `get_arrow_type(database_type)`, or raise InexactValueError."""
    allowed_classes, placeholder, convert = CONVERTERS[database_type.name]
    classes = set(map(type, values))
    for value_class in classes - {NoneType}:
        if not issubclass(value_class, allowed_classes):
            raise InexactValueError(f"a value of type {value_class.__name__}, which is not a {database_type}")
    if classes <= {NoneType}:
        return pa.nulls(len(values), get_arrow_type(database_type))
    valid = None
    if NoneType in classes:
        valid = np.frombuffer(bytes([value is not None for value in values]), bool)
        placeholder = values[int(valid.argmax())] if placeholder is None else placeholder
        values = [placeholder if value is None else value for value in values]
    try:
        array = convert(values, classes - {NoneType}, database_type)
    except UnicodeError:
        raise InexactValueError("text that is not valid UTF-8") from None
    except ValueError, ArithmeticError, struct.error:
        raise InexactValueError(f"a value that {database_type} cannot hold exactly") from None
    if valid is None:
        return array
    return pa.Array.from_buffers(
        array.type, len(array), [from_numpy(valid).buffers()[1], *array.buffers()[1:]]
    )


def get_arrow_type(database_type: DatabaseType) -> pa.DataType:
    """Return the type of the converted values. A numeric that fits no decimal128 is its literal."""
    if database_type.name == "numeric" and (0,) < database_type.modifiers < (DECIMAL128_DIGITS + 1,):
        return pa.decimal128(*database_type.modifiers)
    return ARROW_TYPES[database_type.value_type]


def format_number(number: float | Decimal) -> str:
    """Return the literal of `number`, without an exponent. A float has its shortest round-trip digits."""
    return f"{to_decimal(number):f}"


def format_text(value: Any) -> str:
    """Return a value of a column that mixes text with other types."""
    if isinstance(value, bytes | bytearray | memoryview):
        return f"\\x{value.hex()}"
    return repr(value).replace("inf", "Infinity") if isinstance(value, float) else str(value)


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError


def _pack_numbers(values: Values, code: str) -> NumpyArray:
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)


def _convert_integers(values: Values, classes: set[type], database_type: DatabaseType) -> pa.Array:
    if Decimal in classes:
        _require(all(value == int(value) for value in values))
        values = [*map(int, values)]
    integers = _pack_numbers(values, "q")
    if database_type.name == "boolean":
        _require(not (integers >> 1).any())
        return from_numpy(integers == 1)
    return from_numpy(integers).cast(ARROW_TYPES[database_type.name])


def _convert_floats(values: Values, classes: set[type], database_type: DatabaseType) -> pa.Array:
    if int in classes:
        _require(all(abs(value) <= MAX_EXACT_INTEGER for value in values if isinstance(value, int)))
    return from_numpy(_pack_numbers(values, "d")).cast(ARROW_TYPES[database_type.name])


def _convert_numerics(values: Values, classes: set[type], database_type: DatabaseType) -> pa.Array:
    arrow_type = get_arrow_type(database_type)
    if arrow_type != pa.string() and classes <= {int, float} and arrow_type.scale <= EXACT_FLOAT_DIGITS:
        floats, factor = _pack_numbers(values, "d"), 10.0**arrow_type.scale
        if (np.abs(floats) < 10.0 ** min(arrow_type.precision, EXACT_FLOAT_DIGITS) / factor).all():
            unscaled = np.rint(floats * factor)
            # The division is correctly rounded, so this compares with each float's shortest digits.
            _require((unscaled / factor == floats).all())
            low_words = unscaled.astype(np.int64)
            words = np.column_stack([low_words, low_words >> 63])
            return pa.Array.from_buffers(arrow_type, len(values), [None, pa.py_buffer(words)])
    literals = _encode_strings([*map(format_number, values)])
    if database_type.modifiers:
        _require(is_valid_array(database_type, literals))
    return literals.cast(arrow_type)


def _convert_text(values: Values, classes: set[type], database_type: DatabaseType) -> pa.Array:
    array = _encode_strings(values if classes == {str} else [*map(format_text, values)])
    _require(is_valid_array(database_type, array))
    return array


def _convert_binary(values: Values, classes: set[type], database_type: DatabaseType) -> pa.Array:
    return to_binary_array(values)


def _convert_datetimes(values: Values, classes: set[type], database_type: DatabaseType) -> pa.Array:
    """Parse ISO 8601, which is also what `str` gives for Python's classes."""
    if database_type.name == "timestamptz" and classes == {datetime}:  # An offset may have seconds.
        values = [
            f"{(value - value.utcoffset()).replace(tzinfo=None)}Z" if value.tzinfo else "" for value in values
        ]
    text = _encode_strings(values if classes == {str} else [*map(str, values)])
    arrow_type = ARROW_TYPES[database_type.name]
    if database_type.name == "date":
        dates = text.cast(arrow_type)
        _require(to_numpy(dates, np.int32).min() >= FIRST_DAY)
        return dates
    if database_type.name == "time":
        _require(pc.all(pc.match_substring(text, ":")).as_py())
        text = pc.binary_join_element_wise(to_string_scalar("1970-01-01"), text, to_string_scalar(" "))
    timestamp_type = ARROW_TYPES["timestamp"] if database_type.name == "time" else arrow_type
    try:
        timestamps = text.cast(timestamp_type)
    except pa.ArrowInvalid:  # Arrow refuses a seventh fractional digit, even a zero.
        timestamps = pc.replace_substring_regex(text, EXCESS_ZEROS, r"\1\2").cast(timestamp_type)
    days = to_numpy(timestamps, np.int64) // MICROSECONDS_PER_DAY
    _require(days.min() >= FIRST_DAY and days.max() < END_DAY)
    return timestamps.cast(arrow_type)


def _encode_strings(strings: Sequence[str]) -> pa.Array:
    text = "".join(strings)
    data, offsets = text.encode(), np.zeros(len(strings) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=offsets[1:])
    if len(data) != len(text):  # Each character starts at a byte that is no continuation byte.
        offsets = np.flatnonzero(np.frombuffer(data + b"\0", np.int8) >= -0x40)[offsets]
    return split_buffer(data, offsets).view(pa.string())


BINARY_CLASSES = (bytes, bytearray, memoryview)
# For each type: the classes that it accepts, what a null is converted as (None for any other value of the
# column), and the function that converts a column without nulls.
CONVERTERS: dict[str, tuple[tuple[type, ...], Any, Callable[[Values, set[type], DatabaseType], pa.Array]]] = {
    **dict.fromkeys(("boolean", "smallint", "integer", "bigint"), ((int, Decimal), 0, _convert_integers)),
    **dict.fromkeys(("real", "double precision"), ((int, float), 0.0, _convert_floats)),
    "numeric": ((int, float, Decimal), 0, _convert_numerics),
    "text": ((str, int, float, *BINARY_CLASSES), "", _convert_text),
    **dict.fromkeys(("character varying", "json"), ((str,), "", _convert_text)),
    "uuid": ((str, UUID), None, _convert_text),
    "bytea": (BINARY_CLASSES, b"", _convert_binary),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), ((str, date), None, _convert_datetimes)),
    "time": ((str, time), None, _convert_datetimes),
}
