"""Decimal numbers: the Arrow type that holds them without rounding, and their arithmetic."""

from collections.abc import Callable
from decimal import Context, Decimal
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa

MAX_PRECISION = 76
# Holds the product of any two Arrow decimals. Without traps, an undefined result is NaN or infinite.
EXACT_CONTEXT = Context(prec=2 * MAX_PRECISION, traps=[])
STORAGE_CONTEXT = Context(prec=MAX_PRECISION, traps=[])
INEXACT_CONTEXT = Context(prec=28, traps=[])


def get_decimal_type(integer_digits: int, scale: int) -> pa.DataType:
    """Return the widest decimal of its storage size, so that the type seldom changes with the values."""
    digits = integer_digits + scale
    if digits > MAX_PRECISION:
        raise ValueError(f"its numbers need {digits} digits, and a decimal holds {MAX_PRECISION}")
    return pa.decimal128(38, scale) if digits <= 38 else pa.decimal256(MAX_PRECISION, scale)


def to_decimal(number: Any) -> Decimal:
    """Convert `number`, taking a float by its shortest representation: 0.1 is exactly one tenth."""
    if isinstance(number, Decimal):
        return number
    if isinstance(number, float | np.floating):
        return Decimal(str(number).removesuffix(".0"))
    if isinstance(number, int | np.integer | np.bool_) and not isinstance(number, np.timedelta64):
        return Decimal(int(number))
    raise TypeError(f"Cannot convert {type(number).__name__} to decimal.")


def divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    return _round_inexact(EXACT_CONTEXT.divide(dividend, divisor))


def power(base: Decimal, exponent: Decimal) -> Decimal:
    if exponent != exponent.to_integral_value():
        return INEXACT_CONTEXT.power(base, exponent)
    return _round_inexact(EXACT_CONTEXT.power(base, exponent)) if exponent else Decimal(1)


def modulo(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Return a remainder with the sign of `divisor`, as int and float do and Decimal does not."""
    remainder = EXACT_CONTEXT.remainder(dividend, divisor)
    if remainder and remainder.is_signed() != divisor.is_signed():
        return EXACT_CONTEXT.add(remainder, divisor)
    return remainder


def floor_divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    return EXACT_CONTEXT.divide_int(EXACT_CONTEXT.subtract(dividend, modulo(dividend, divisor)), divisor)


def _round_inexact(number: Decimal) -> Decimal:
    """Keep `number` if an Arrow decimal holds all of its digits, and round it to 28 otherwise."""
    return number if STORAGE_CONTEXT.plus(number) == number else INEXACT_CONTEXT.plus(number)


def _accept_floats(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an operator of Decimal so that it takes floats and NumPy numbers, and keeps the subclass."""

    def apply_operator(self: Decimal, *operands: Any) -> Any:
        if operands and isinstance(operands[0], float | np.floating | np.integer):
            if not isfinite(operands[0]):
                return getattr(float(self), method.__name__)(float(operands[0]))
            if method is not Decimal.__round__:
                operands = (to_decimal(operands[0]),)
        result = method(self, *operands)
        return DecimalScalar(result) if isinstance(result, Decimal) else result

    return apply_operator


class DecimalScalar(Decimal):
    """A value of a DataFrame's decimal column. Unlike Decimal, it combines with floats: `total * 1.2`."""

    __slots__ = ()
    __hash__ = Decimal.__hash__

    def as_py(self) -> Decimal:
        """Return a plain Decimal, under the name that Arrow's scalars use."""
        return Decimal(self)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _name in (
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
    "neg",
    "abs",
    "round",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
):
    setattr(DecimalScalar, f"__{_name}__", _accept_floats(getattr(Decimal, f"__{_name}__")))
