"""Wrappers for the pandas methods that give an ExtensionArray no hook.

Each changes only a call that involves a decimal or a DateArray, and delegates every other call.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import cache, wraps
from inspect import getattr_static
from typing import Any

import pandas as pd
from pandas.core.computation.ops import Op
from pandas.core.internals.blocks import Block  # type: ignore[import-not-found]

from podsteps.schema.decimals import DecimalScalar
from podsteps.sources.dataframes.date_array import DateArray, to_datetimes
from podsteps.sources.dataframes.decimal_array import DecimalArray, DecimalDtype


@cache
def install_patches() -> None:
    _patch_method(pd.Series, "nlargest", _select_extremes)
    _patch_method(pd.Series, "nsmallest", _select_extremes)
    _patch_method(pd.Series, "_arith_method", _apply_operator)
    _patch_method(pd.Series, "_cmp_method", _apply_operator)
    _patch_method(Block, "coerce_to_target_dtype", _upcast_block)
    _patch_property(pd.Series, "dt", _get_datetime_accessor)
    _patch_property(Op, "has_invalid_return_type", _has_invalid_return_type)


def _select_extremes(original: Callable[..., Any], series: pd.Series, *args: Any, **kwargs: Any) -> Any:
    """Select decimals by their rank, since pandas selects only in a NumPy array of a machine type."""
    if not isinstance(series.dtype, DecimalDtype):
        return original(series, *args, **kwargs)
    return series.iloc[original(series.reset_index(drop=True).rank(), *args, **kwargs).index]


def _apply_operator(original: Callable[..., Any], series: pd.Series, other: Any, op: Any) -> Any:
    """Convert a Decimal operand to a decimal array, since NumPy cannot combine it with a float column."""
    if isinstance(other, Decimal) and series.dtype.kind == "f":
        other = DecimalArray._from_sequence([other]).repeat(len(series))
    return original(series, other, op)


def _upcast_block(original: Callable[..., Any], block: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
    """Make a NumPy column decimal when decimals are assigned to a part, as after `frame["fee"] = 0.0`."""
    is_one_column = block.ndim == 1 or block.shape[0] == 1
    if isinstance(other, DecimalArray | DecimalScalar) and block.dtype.kind in "if" and is_one_column:
        return block.make_block(DecimalArray._from_sequence(block.values.ravel()))
    return original(block, other, *args, **kwargs)


def _get_datetime_accessor(original: Callable[..., Any], series: pd.Series) -> Any:
    """Return the datetime64 accessor for dates, since Arrow's lacks methods such as `to_period`."""
    if isinstance(series.array, DateArray):
        series = pd.Series(to_datetimes(series.array), series.index, name=series.name)
    return original(series)


def _has_invalid_return_type(original: Callable[..., Any], operation: Any) -> Any:
    """Accept decimal operands in `eval` and `query`, which reject operands whose common dtype is object."""
    return DecimalDtype() not in operation.operand_types and original(operation)


def _patch_method(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))


def _patch_property(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    descriptor = getattr_static(owner, name)
    setattr(owner, name, property(lambda self: wrapper(lambda obj: descriptor.__get__(obj, owner), self)))
