"""Parses and converts numbers. Conversions go through decimal text, so that any change is detected."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import (
    contains_any,
    from_numpy,
    get_data_buffer,
    get_offsets,
    to_numpy,
    to_string_array,
)
from podsteps.schema.types import ARROW_TYPES, FLOAT_TYPES, INTEGER_TYPES
from podsteps.schema.values.value_formats import ValueFormat

# The number of significant digits that always round-trip through each float type.
SAFE_DIGITS = {"real": 6, "double precision": 15}
GROUP_SEPARATORS = "'’\u00a0\u202f"  # Characters that can only be thousands separators.
MAX_INTEGER_DIGITS, MAX_SCALE = 131_072, 16_383
UNPADDED = r"(?:0|[1-9]\d*)"


def _build_range_pattern(limit: int) -> str:
    """Return a pattern for the integers from 1 to `limit`."""
    digits = str(limit)
    same_length = (
        rf"{digits[:index]}[{int(index == 0)}-{int(digit) - 1}]\d{{{len(digits) - index - 1}}}"
        for index, digit in enumerate(digits)
        if digit != "0"
    )
    return rf"(?:[1-9]\d{{0,{len(digits) - 2}}}|{'|'.join(same_length)}|{digits})"


def _build_plain_pattern(decimal: str) -> str:
    """Return a pattern for numbers without thousands separators.

    It excludes 007, 12E5, +4930123 and +1.4155550100, which are codes or telephone numbers.
    """
    fraction = rf"{UNPADDED}?[{decimal}]\d"
    return (
        rf"[-+]?{fraction}+e[-+]?\d{{1,4}}|-?{fraction}+|\+{fraction}{{1,6}}|-?{UNPADDED}(?:e[-+]\d{{1,4}})?"
    )


def _build_grouped_pattern(decimal: str, thousands: str) -> str:
    """Return a pattern for numbers with optional thousands separators and accounting negatives.

    It excludes 555 123 456 and 10.100.200.250, which have no decimal mark to identify them as numbers.
    """
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} {GROUP_SEPARATORS}]\d{{3}})+[{decimal}]\d+"
    repetition = "+" if thousands == "," else "{1,2}"
    integer = rf"[1-9]\d{{0,2}}(?:(?:[{thousands}]\d{{3}}){repetition}|(?:[{GROUP_SEPARATORS}]\d{{3}})+)"
    indian = r"[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?|" if thousands == "," else ""
    # Only amounts with a fraction, since (1) and 1990- are rarely negative numbers.
    accounting = _build_accounting_pattern(rf"(?:{grouped}|{UNPADDED}[{decimal}]\d+)")
    plain = _build_plain_pattern(decimal)
    return rf"{plain}|−{UNPADDED}(?:[{decimal}]\d+)?|[-−]?(?:{indian}{grouped}|{integer})|{accounting}"


def _build_accounting_pattern(amount: str) -> str:
    """Return a pattern for a negative `amount` in accounting notation."""
    return rf"\({amount}\)|{amount}-"


def _build_declared_pattern(decimal: str, thousands: str) -> str:
    """Return the more permissive pattern for a column that is declared with a numeric type."""
    digits = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} ]\d{{3}})+)"
    permissive = (
        rf"[-+]?(?:(?:{digits}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[-+]?\d{{1,4}})?|inf|infinity)|nan"
    )
    return f"{_build_grouped_pattern(decimal, thousands)}|{permissive}|{_build_accounting_pattern(digits)}"


def _are_unsigned_integers(cells: pa.Array) -> bool:
    """Return True if each of `cells` has up to 18 digits, no leading zero and no other character."""
    data, offsets = np.frombuffer(get_data_buffer(cells), np.uint8), get_offsets(cells)
    if data.min() < ord("0") or data.max() > ord("9"):
        return False
    lengths, first_digits = np.diff(offsets), data.take(offsets[:-1] - np.intp(offsets[0]))
    return bool(lengths.max() <= 18 and not ((first_digits == ord("0")) & (lengths > 1)).any())


INTEGER = ValueFormat(
    "bigint", f"0|-?{_build_range_pattern(2**63 - 1)}|{-(2**63)}", shortcut=_are_unsigned_integers
)
# pandas writes integers with ".0" in a column that has nulls.
POINT_ZERO = ValueFormat("numeric", rf"-?{UNPADDED}\.0", ".")
PLAIN = ValueFormat("numeric", _build_plain_pattern("."), ".", (INTEGER, POINT_ZERO))
POINT = ValueFormat("numeric", _build_grouped_pattern(".", ","), ".", (INTEGER, PLAIN))
COMMA = ValueFormat("numeric", _build_grouped_pattern(",", "."), ",", (INTEGER,))
FORMATS = (INTEGER, POINT_ZERO, PLAIN, POINT, COMMA)
# For values that were numbers in their source, so that the decimal mark is unambiguous.
LITERAL_FORMATS = (
    INTEGER,
    POINT_ZERO,
    PLAIN,
    ValueFormat("numeric", r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", ".", (PLAIN,)),
)
DECLARED_FORMATS = (
    *FORMATS,
    ValueFormat("numeric", _build_declared_pattern(".", ","), ".", (POINT,)),
    ValueFormat("numeric", _build_declared_pattern(",", "."), ",", (COMMA,)),
)


def normalize_literals(cells: pa.Array, value_format: ValueFormat) -> pa.Array:
    """Normalize `cells` to numeric literals: a decimal point, a leading sign, no thousands separator."""
    if value_format in (INTEGER, POINT_ZERO, PLAIN):
        return cells
    thousands = "," if value_format.convention == "." else "."
    cells = pc.replace_substring(pc.replace_substring(cells, thousands, ""), ",", ".")
    if not contains_any(cells, f" {GROUP_SEPARATORS}−(-"):
        return cells
    cells = pc.replace_substring(pc.replace_substring_regex(cells, f"[ {GROUP_SEPARATORS}]", ""), "−", "-")
    return pc.replace_substring_regex(cells, r"^\(?(.*)[-)]$", r"-\1")


def convert_numbers(array: pa.Array, target_type: str, *, may_round: bool) -> pa.Array:
    """Convert numbers or their literals to `target_type`.

    `may_round` permits rounding to a float type, and is set only if the user declared that type.
    """
    source_type, arrow_type = array.type, ARROW_TYPES[target_type]
    if target_type == "numeric":
        if pa.types.is_string(source_type):
            _check_size(array)
        is_exact = pa.types.is_decimal128(source_type) or source_type == pa.int64()
        return array if is_exact else array.cast(pa.string())
    if source_type in (arrow_type, pa.float32()) and target_type in FLOAT_TYPES:
        return array.cast(arrow_type)
    if target_type in INTEGER_TYPES:
        return _convert_to_integer(array, arrow_type)
    strings = pc.utf8_ltrim(array.cast(pa.string()), "+")
    floats = strings.cast(arrow_type)
    magnitudes = np.abs(to_numpy(floats, f"f{arrow_type.byte_width}"))
    may_differ = ~np.isfinite(magnitudes) | (magnitudes < 1e-30)
    if not may_round:
        may_differ |= np.diff(get_offsets(strings)) > SAFE_DIGITS[target_type]
    float_strings = floats.cast(pa.string())
    needs_check = pc.and_(from_numpy(may_differ), pc.not_equal(strings, float_strings))
    originals, results = (side.filter(needs_check).to_pylist() for side in (strings, float_strings))
    for original, result in zip(originals, results, strict=True):
        if (
            result != "nan"
            and Decimal(original) != Decimal(result)
            and not (may_round and 0 < abs(float(result)) < np.inf)
        ):
            raise ValueError(f"would be rounded in {target_type}")
    return floats


def _check_size(strings: pa.Array) -> None:
    if contains_any(strings, "eE") or np.diff(get_offsets(strings)).max() > 1000:
        for literal in strings.filter(pc.match_substring_regex(strings, r"(?i)e.\d{3}|\d{1000}")).to_pylist():
            mantissa, _, exponent = literal.lower().partition("e")
            integer_part, _, fraction = mantissa.partition(".")
            if (
                len(integer_part) + int(exponent or 0) > MAX_INTEGER_DIGITS
                or len(fraction) - int(exponent or 0) > MAX_SCALE
            ):
                raise ValueError("has more digits than PostgreSQL's numeric type supports")


def _convert_to_integer(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if pa.types.is_integer(array.type):
        return array.cast(arrow_type)
    strings = array.cast(pa.string())
    if contains_any(strings, "."):
        strings = pc.replace_substring_regex(strings, r"^(-?\d+)\.0*$", r"\1")
    try:
        return strings.cast(arrow_type)
    except pa.ArrowInvalid:
        integers = [literal and _normalize_integer(literal) for literal in strings.to_pylist()]
        return to_string_array(integers).cast(arrow_type)


def _normalize_integer(literal: str) -> str:
    number = Decimal(literal)
    if not number.is_finite() or number != number.to_integral_value() or number.adjusted() > 19:
        raise ValueError
    return str(int(number))


def count_digits(numerics: pa.Array) -> tuple[int, int]:
    """Return the number of digits that `numerics` need before and after the decimal point."""
    if pa.types.is_decimal(numerics.type):
        return numerics.type.precision - numerics.type.scale, numerics.type.scale
    strings = numerics.drop_null().cast(pa.string())
    is_special = pc.match_substring_regex(strings, "(?i)[en]")
    special_values = [Decimal(literal) for literal in strings.filter(is_special).to_pylist()]
    if not all(number.is_finite() for number in special_values):
        raise ValueError("it contains NaN or infinity, which an Arrow decimal cannot represent")
    strings = pa.concat_arrays(
        [strings.filter(pc.invert(is_special)), to_string_array([f"{number:f}" for number in special_values])]
    )
    lengths = np.diff(get_offsets(strings))
    point_indexes = to_numpy(pc.find_substring(strings, "."), np.int32)
    is_negative = to_numpy(pc.starts_with(strings, "-"), bool)
    integer_digits = np.where(point_indexes < 0, lengths, point_indexes) - is_negative
    fraction_digits = np.where(point_indexes < 0, 0, lengths - point_indexes - 1)
    return int(integer_digits.max(initial=0)), int(fraction_digits.max(initial=0))
