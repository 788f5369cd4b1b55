"""A date column that is stored as dates and computes like datetime64."""

# pandas-stubs omits the methods that pandas offers to subclasses.
# mypy: disable-error-code="misc"

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.arrays import ArrowExtensionArray


class DateArray(ArrowExtensionArray):
    """Unlike pandas' own date32 array, it can compare equal to a string or a Timestamp."""

    __pandas_priority__ = 1100  # Above the datetime64 array, so that it defers to these operators.

    def _from_pyarrow_array(self, array: pa.Array | pa.ChunkedArray) -> Any:
        return DateArray(array) if pa.types.is_date(array.type) else ArrowExtensionArray(array)

    def _maybe_convert_datelike_array(self) -> Any:
        return to_datetimes(self)

    def _cmp_method(self, other: Any, op: Callable[..., Any]) -> Any:
        return op(to_datetimes(self), to_datetimes(other))

    def _arith_method(self, other: Any, op: Callable[..., Any]) -> Any:
        if isinstance(other, pd.offsets.BaseOffset):
            return super()._arith_method(other, op)
        return op(to_datetimes(self), to_datetimes(other))

    def isin(self, values: Any) -> Any:
        return to_datetimes(self).isin(pd.DatetimeIndex(to_datetimes(values)).array)


def to_datetimes(value: Any) -> Any:
    """Convert a date or an array of dates to datetime64, and return any other value unchanged."""
    if isinstance(value, date):
        return pd.Timestamp(value)
    if isinstance(value, ArrowExtensionArray) and value.dtype.type is date:
        return pa.array(value).cast(pa.timestamp("us")).to_pandas().array
    if isinstance(value, np.ndarray) and pd.api.types.infer_dtype(value) == "date":
        return pd.to_datetime(value).array
    return value
