"""An Int64 column that computes like the integer and float columns of plain pandas."""

# pandas-stubs omits the methods that pandas offers to subclasses.
# mypy: disable-error-code="attr-defined, misc"

import operator
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from podsteps.sources.dataframes.decimal_array import DecimalArray


class IntegerArray(pd.arrays.IntegerArray):
    """Unlike its base class, it treats a null as NaN in comparisons, and checks for overflow."""

    @classmethod
    def from_arrow(cls, array: pa.Array | pa.ChunkedArray) -> Self:
        return cls(np.asarray(array.fill_null(0)).astype(np.int64), np.asarray(array.is_null()).copy())

    def _maybe_mask_result(self, result: Any, mask: Any) -> Any:
        result = super()._maybe_mask_result(result, mask)
        if isinstance(result, pd.arrays.IntegerArray):
            return type(self)(result._data, result._mask)
        if isinstance(result, pd.arrays.FloatingArray):
            return result.to_numpy(float, na_value=np.nan)
        return result

    def _cmp_method(self, other: Any, op: Callable[..., Any]) -> Any:
        result = super()._cmp_method(other, op)
        return result if result is NotImplemented else result.to_numpy(bool, na_value=op is operator.ne)

    def _arith_method(self, other: Any, op: Callable[..., Any]) -> Any:
        if _has_decimal(other):
            return op(self._to_decimals(), other)
        result = super()._arith_method(other, op)
        if isinstance(result, IntegerArray):
            with np.errstate(all="ignore"):
                estimate = op(self._data.astype(float), pd.array(np.atleast_1d(other), "Float64")._data)
            # NumPy gives 0 for a division by zero, and wraps around on overflow.
            if "div" in op.__name__ or "mod" in op.__name__:
                result[~np.isfinite(estimate)] = pd.NA
            elif (abs(estimate - result._data) > 2.0**62)[~result.isna()].any():
                raise OverflowError('The result exceeds int64. Convert an operand with .astype("decimal").')
        return result

    def _where(self, mask: Any, value: Any) -> Any:
        if _has_fraction(value):
            return self._to_decimals()._where(mask, value)
        return super()._where(mask, value)

    def fillna(self, value: Any, limit: int | None = None, copy: bool = True) -> Any:
        if _has_fraction(value):
            return self._to_decimals().fillna(value, limit)
        return super().fillna(value, limit, copy)

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        """Pass NaN for a null, and keep integer results among nulls from becoming floats."""
        values = self.to_numpy(object, na_value=np.nan)
        if not callable(mapper):
            return pd.Series(values).map(mapper, na_action).array
        values = np.fromiter((v if na_action and v is np.nan else mapper(v) for v in values), object)
        if pd.api.types.infer_dtype(values) == "integer":
            with suppress(OverflowError):
                return self.from_arrow(pa.array(values, pa.int64(), from_pandas=True))
        return pd.Series(values).infer_objects().array

    def _to_decimals(self) -> DecimalArray:
        return DecimalArray._from_sequence(self)


def _has_fraction(value: Any) -> bool:
    """Return True if `value` is or holds a decimal, or a float that is not an integer."""
    if _has_decimal(value):
        return True
    values = np.asarray(value)
    return values.dtype.kind == "f" and bool((values[np.isfinite(values)] % 1).any())


def _has_decimal(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype == object:
        return any(isinstance(item, Decimal) for item in value)
    return isinstance(value, Decimal | DecimalArray)
