"""Numbers in the binary form of PostgreSQL's numeric.

It is a sequence of 16-bit words: the count of digit groups, the first group's weight, the sign, the scale,
and the groups, which are digits in base 10,000 aligned at the decimal point.
"""

import struct
from decimal import Decimal
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import (
    NumpyArray,
    from_numpy,
    get_data_buffer,
    get_offsets,
    split_buffer,
    split_records,
    to_binary_array,
    to_numpy,
    to_string_scalar,
)

# PostgreSQL strips the groups of zeros at either end, so one value has several forms:
# - stable: always MAX_GROUPS groups. Stored digests and checksums depend on these bytes.
# - compact: as many groups as the array's longest value has, which is the fastest.
# - canonical: without those zeros, as PostgreSQL sends it.
type NumericLayout = Literal["stable", "compact", "canonical"]

MAX_DIGITS = 18  # Longer numbers are rare, and are encoded in Python.
MAX_GROUPS = 6  # Enough for MAX_DIGITS with the point anywhere.
HEADER_WORDS = 4
POWERS = 10 ** np.arange(5)
NEGATIVE_SIGN = 0x4000
SPECIAL_SIGNS = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}


def encode_numerics(array: pa.Array, layout: NumericLayout) -> NumpyArray | pa.Array:
    """Encode decimals, integers or number literals: as records if they have one width, or else as binary."""
    unscaled, scales, is_short = (_parse_literals if pa.types.is_string(array.type) else _split_numbers)(
        array
    )
    valid = to_numpy(array.is_valid(), bool)
    is_long = valid & ~is_short
    words = _compute_words(unscaled * (valid & is_short), scales, MAX_GROUPS if layout == "stable" else 1)
    if layout == "canonical":
        values = _strip_zero_groups(words, valid)
    else:
        records = words.astype(">i2", order="C").view(f"V{words.shape[1] * 2}").ravel()
        if not is_long.any():
            return records
        values = split_records(records, valid)
    if not is_long.any():
        return values
    literals = array.filter(from_numpy(is_long)).cast(pa.string()).to_pylist()
    return pc.replace_with_mask(
        values, from_numpy(is_long), to_binary_array([*map(_encode_numeric, literals)])
    )


def _parse_literals(literals: pa.Array) -> tuple[NumpyArray, NumpyArray, NumpyArray]:
    """Return each value without its point, its scale, and whether those two are valid."""
    if literals.null_count:
        literals = literals.fill_null(to_string_scalar("0"))
    offsets = get_offsets(literals)
    points = to_numpy(pc.find_substring(literals, "."), np.int32)
    has_point, lengths = points >= 0, np.diff(offsets)
    # Several times faster than Arrow's replace_substring.
    data = get_data_buffer(literals).to_pybytes().translate(None, b".")
    digit_offsets = np.zeros_like(offsets)
    np.cumsum(digit_counts := lengths - has_point, out=digit_offsets[1:])
    digits = split_buffer(data, digit_offsets).view(pa.string())
    is_short = digit_counts <= MAX_DIGITS
    if np.frombuffer(data, np.uint8).max(initial=0) > ord("9") or b"+" in data:
        is_short &= to_numpy(pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-")), bool)
    if not is_short.all():
        digits = pc.if_else(from_numpy(is_short), digits, to_string_scalar("0"))
    return to_numpy(digits.cast(pa.int64()), np.int64), (lengths - points - 1) * has_point, is_short


def _split_numbers(array: pa.Array) -> tuple[NumpyArray, NumpyArray, NumpyArray]:
    """Do the same as `_parse_literals` for decimals or integers."""
    scales = np.array(getattr(array.type, "scale", 0))
    if pa.types.is_decimal(array.type):
        halves = to_numpy(array, [("low", "i8"), ("high", "i8")])
        unscaled, is_short = halves["low"], (halves["high"] == halves["low"] >> 63) & (scales >= 0)
    else:
        unscaled, is_short = to_numpy(array, np.int64), np.True_
    return unscaled, scales, is_short & (unscaled > -(10**MAX_DIGITS)) & (unscaled < 10**MAX_DIGITS)


def _compute_words(unscaled: NumpyArray, scales: NumpyArray, min_group_count: int) -> NumpyArray:
    """Return a row of words for each value, with leading zeros up to a common number of groups."""
    padding = -scales & 3
    magnitudes, divisors = np.abs(unscaled), POWERS.take(4 - padding)
    quotients = magnitudes // divisors
    groups = [(magnitudes - quotients * divisors) * POWERS.take(padding)]
    while quotients.any():
        magnitudes, quotients = quotients, quotients // 10_000
        groups.append(magnitudes - quotients * 10_000)
    group_count = max(len(groups), min_group_count)
    words = np.zeros((len(unscaled), HEADER_WORDS + group_count), np.int16, order="F")
    words[:, 0] = group_count
    words[:, 1] = group_count - 1 - ((scales + padding) >> 2)
    words[:, 2] = (unscaled < 0) * np.int16(NEGATIVE_SIGN)
    words[:, 3] = scales
    for index, group in enumerate(groups, 1):
        words[:, -index] = group
    return words


def _strip_zero_groups(words: NumpyArray, valid: NumpyArray) -> pa.Array:
    is_kept = np.ones(words.shape, bool, order="F")
    has_started, has_more = np.zeros((2, len(words)), bool)
    for index in range(HEADER_WORDS, words.shape[1]):
        has_started |= words[:, index] != 0
        is_kept[:, index] = has_started
        words[:, 1] -= ~has_started
    for index in reversed(range(HEADER_WORDS, words.shape[1])):
        has_more |= words[:, index] != 0
        is_kept[:, index] &= has_more
    words[:, 0] = is_kept[:, HEADER_WORDS:].sum(axis=1, dtype=np.int16)
    words[:, 1] *= has_started  # Zero has the weight 0.
    offsets = np.zeros(len(words) + 1, np.int32)
    np.cumsum((words[:, 0] + HEADER_WORDS) * 2, out=offsets[1:])
    data = words.astype(">i2", order="C").ravel().compress(is_kept.ravel())
    return split_buffer(data.view(np.uint8), offsets, valid)


def _encode_numeric(literal: str) -> bytes:
    number = Decimal(literal)
    if not number.is_finite():
        return struct.pack(">hhHh", 0, 0, SPECIAL_SIGNS["NaN" if number.is_nan() else str(number)], 0)
    integer_part, _, fraction = f"{number.copy_abs():f}".partition(".")
    integer_part = integer_part.zfill(len(integer_part) + -len(integer_part) % 4)
    digits = integer_part + fraction + "0" * (-len(fraction) % 4)
    groups = [int(digits[start : start + 4]) for start in range(0, len(digits), 4)]
    sign = NEGATIVE_SIGN if number.is_signed() else 0
    return struct.pack(
        f">HhHH{len(groups)}h", len(groups), len(integer_part) // 4 - 1, sign, len(fraction), *groups
    )
