"""Exact arithmetic on Arrow decimal arrays.

Arrow derives a result's precision from the operands' types, and fails above 38 or 76 digits. These
functions derive it from the values. An operand of length 1 is broadcast.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.decimals import (
    EXACT_CONTEXT,
    MAX_PRECISION,
    divide,
    floor_divide,
    get_decimal_type,
    modulo,
    power,
)

PYTHON_OPERATIONS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "add": EXACT_CONTEXT.add,
    "sub": EXACT_CONTEXT.subtract,
    "mul": EXACT_CONTEXT.multiply,
    "truediv": divide,
    "floordiv": floor_divide,
    "mod": modulo,
    "pow": power,
}
ARROW_OPERATIONS = {"add": pc.add, "sub": pc.subtract, "mul": pc.multiply}


def apply_operation(operation: str, left: pa.Array, right: pa.Array) -> pa.Array:
    """Apply a key of PYTHON_OPERATIONS. An undefined result, as of a division by zero, is null."""
    if operation in ARROW_OPERATIONS:
        scales = left.type.scale, right.type.scale
        digits = count_integer_digits(left), count_integer_digits(right)
        combine = sum if operation == "mul" else max
        integer_digits, scale = combine(digits) + 1, combine(scales)
        if integer_digits + scale <= MAX_PRECISION:
            result_type = get_decimal_type(integer_digits, scale)
            create_type = pa.decimal128 if pa.types.is_decimal128(result_type) else pa.decimal256
            operands = (
                _to_broadcast_operand(array.cast(create_type(count + array.type.scale, array.type.scale)))
                for array, count in zip((left, right), digits, strict=True)
            )
            result = ARROW_OPERATIONS[operation](*operands)
            return (pa.repeat(result, 1) if isinstance(result, pa.Scalar) else result).cast(result_type)
    function = PYTHON_OPERATIONS[operation]
    pairs = zip(*np.broadcast_arrays(to_objects(left), to_objects(right)), strict=True)
    return from_objects([None if a is None or b is None else function(a, b) for a, b in pairs])


def round_decimals(array: pa.Array, scale: int, mode: str = "half_to_even") -> pa.Array:
    if scale >= array.type.scale:
        return array
    integer_digits = max(count_integer_digits(array), -scale) + 1
    if integer_digits + array.type.scale <= MAX_PRECISION:
        array = array.cast(get_decimal_type(integer_digits, array.type.scale))
    return pc.round(array, scale, round_mode=mode).cast(get_decimal_type(integer_digits, max(scale, 0)))


def unify_decimals(arrays: Sequence[pa.Array]) -> list[pa.Array]:
    """Cast `arrays` to one type that holds all of their values."""
    if all(array.type == arrays[0].type for array in arrays):
        return list(arrays)
    integer_digits = max(map(count_integer_digits, arrays))
    scale = _limit_scale(integer_digits, max(array.type.scale for array in arrays))
    return [round_decimals(array, scale).cast(get_decimal_type(integer_digits, scale)) for array in arrays]


def widen_for_sum(array: pa.Array) -> pa.Array:
    """Cast `array` to a type that also holds its sum, since Arrow does not check a sum for overflow."""
    integer_digits = count_integer_digits(array) + len(str(len(array)))
    scale = _limit_scale(integer_digits, array.type.scale)
    return round_decimals(array, scale).cast(get_decimal_type(integer_digits, scale))


def count_integer_digits(array: pa.Array) -> int:
    extremes = pc.min_max(array).as_py().values()
    return max([1, *(value.adjusted() + 1 for value in extremes if value)])


def to_objects(array: pa.Array, number_type: type[Decimal] = Decimal) -> np.ndarray:
    texts = array.cast(pa.large_string()).to_numpy(zero_copy_only=False)
    return np.fromiter((text and number_type(text) for text in texts), object, len(array))


def to_floats(array: pa.Array) -> np.ndarray:
    # Arrow's direct cast does not always give the nearest float.
    return np.asarray(array.cast(pa.large_string()).cast(pa.float64())).copy()


def from_objects(numbers: Sequence[Decimal | None]) -> pa.Array:
    """Build an array with the largest scale among `numbers`. NaN and infinity become null."""
    texts = pa.array([f"{n:f}" if n is not None and n.is_finite() else None for n in numbers], pa.string())
    lengths, points = pc.binary_length(texts), pc.find_substring(texts, ".")
    points = pc.if_else(pc.less(points, 0), lengths, points)
    integer_digits = pc.max(points).as_py() or 1
    scale = max(0, (pc.max(pc.subtract(lengths, points)).as_py() or 0) - 1)
    if (limit := _limit_scale(integer_digits, scale)) < scale:
        unit = Decimal(1).scaleb(-limit)
        return from_objects([None if n is None else EXACT_CONTEXT.quantize(n, unit) for n in numbers])
    return texts.cast(get_decimal_type(integer_digits, scale))


def _limit_scale(integer_digits: int, scale: int) -> int:
    """Return the part of `scale` that fits in a decimal256, with one digit reserved for a carry."""
    return scale if integer_digits + scale <= MAX_PRECISION else max(0, MAX_PRECISION - integer_digits - 1)


def _to_broadcast_operand(array: pa.Array) -> pa.Array | pa.Scalar:
    return array[0] if len(array) == 1 else array
