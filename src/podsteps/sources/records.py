"""Converts records, such as an API's, to an Arrow table without loss."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import accumulate, chain, filterfalse
from math import isnan
from typing import Any

import numpy as np
import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.schema.decimals import DecimalScalar, get_decimal_type, to_decimal
from podsteps.sources.null_fields import (
    MAPPING_TYPES,
    PANDAS_NULL_CLASSES,
    attach_descriptions,
    describe_records,
)

INT64 = range(-(2**63), 2**63)
# The first entry that matches a value's class is its category. A column has one category, or only numbers.
TYPE_CATEGORIES: dict[str, Any] = {
    "str": str,
    "bool": bool | np.bool_,
    "timedelta": timedelta | np.timedelta64,
    "int": int | np.integer,
    "float": float | np.floating,
    "Decimal": Decimal,
    "datetime": datetime | np.datetime64,
    "date": date,
    "time": time,
    "list": list | tuple | set | frozenset | np.ndarray,
    "mapping": Mapping,
}


def to_table(records: Iterable[Mapping[str, Any]]) -> pa.Table:
    """Convert records to a table, in memory.

    Args:
        records: Mappings with string keys. Nested mappings become structs, and lists stay lists.

    Returns:
        A table with a column for each key of any record, in order of first occurrence. A missing key is null,
        and the table's metadata lets the loader distinguish it from an explicit null.

    Raises:
        PermanentError: A record is not a mapping, a key is not a string, or a field mixes types.
    """
    rows = list(records)
    for record_number, row in enumerate(rows, 1):
        if not isinstance(row, MAPPING_TYPES):
            raise PermanentError(f"Record {record_number} is a {type(row).__name__}, and not a mapping.")
    return attach_descriptions(pa.table(_build_columns(rows, prefix="")), describe_records(rows))


def _build_columns(rows: list[Any], prefix: str) -> dict[str, pa.Array]:
    keys = dict.fromkeys(chain.from_iterable(filter(None, rows)))
    for key in keys:
        if not isinstance(key, str):
            raise PermanentError(f"The field {prefix}{key} has a name that is not a string.")
    return {key: to_array([row.get(key) if row else None for row in rows], prefix + key) for key in keys}


def to_array(values: list[Any], field: str) -> pa.Array:
    """Convert `values` to an array, or raise PermanentError that names `field`.

    Arrow's own inference would turn True into 1.0 among floats, and a datetime into a date among dates.
    """
    try:
        return _build_array(values, field)
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        raise PermanentError(f"The field {field!r} cannot become a column: {error}.") from None


def _build_array(values: list[Any], field: str) -> pa.Array:
    classes = set(map(type, values))
    if any(cls.__name__ in PANDAS_NULL_CLASSES or cls in (np.datetime64, np.timedelta64) for cls in classes):
        values = [_normalize_value(value) for value in values]
        classes = set(map(type, values))
    categories = {_get_category(cls) for cls in classes - {type(None)}}
    if "float" in categories and categories - {"int", "float"}:
        is_nan = [isinstance(value, float) and isnan(value) for value in values]
        if any(is_nan):  # pandas' null among values of another category, as from `to_dict`.
            return _build_array([None if nan else v for v, nan in zip(values, is_nan, strict=True)], field)
    if categories == {"mapping"}:
        fields = _build_columns(values, prefix=f"{field}.")
        if not fields:  # Parquet cannot hold a struct without fields.
            return pa.nulls(len(values))
        return pa.StructArray.from_arrays(fields.values(), list(fields), mask=_build_null_mask(values))
    if categories == {"list"}:
        lists = [() if value is None else value for value in values]
        items = to_array([item for value in lists for item in value], f"{field}[]")
        return pa.ListArray.from_arrays(
            [0, *accumulate(map(len, lists))], items, mask=_build_null_mask(values)
        )
    if categories == {"int"} and _fits_int64(values):
        return pa.array(values, pa.int64())
    # Floats join the values of a DataFrame's decimal column, as in `np.where(mask, frame.price, 0.0)`.
    if categories and categories <= {"int", "Decimal", *(["float"] if DecimalScalar in classes else [])}:
        if categories != {"Decimal"}:
            values = [None if value is None else to_decimal(value) for value in values]
        return _build_decimal_array(values)
    if categories == {"int", "float"}:
        return pa.array([v.item() if isinstance(v, np.generic) else v for v in values], pa.float64())
    if len(categories) > 1:
        raise ValueError(f"it mixes {' and '.join(sorted(categories))}")
    if categories & {"datetime", "time", "timedelta"}:
        return pa.array(values, _infer_temporal_type([v for v in values if v is not None], categories.pop()))
    return pa.array(values)


def _fits_int64(values: list[Any]) -> bool:
    return all(int(extreme(filter(None, values), default=0)) in INT64 for extreme in (min, max))


def _get_category(cls: type) -> str:
    return next((name for name, classes in TYPE_CATEGORIES.items() if issubclass(cls, classes)), cls.__name__)


def _normalize_value(value: Any) -> Any:
    """Convert pandas' nulls to None, and NumPy's temporal values to Python's unless they have nanoseconds."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        if not isinstance(item := value.item(), int):
            return item
        microseconds = value.astype(f"{value.dtype.kind}8[us]")
        return microseconds.item() if microseconds == value else value
    return None if type(value).__name__ in PANDAS_NULL_CLASSES else value


def _infer_temporal_type(values: list[Any], category: str) -> pa.DataType:
    """Arrow's own inference drops nanoseconds, and the UTC offset of a time or of a later datetime."""
    is_aware = {getattr(value, "tzinfo", None) is not None for value in values}
    if category == "time":
        if True in is_aware:
            raise ValueError("a time column cannot hold a UTC offset. Use datetimes or strings")
        return pa.time64("us")
    if len(is_aware) > 1:
        raise ValueError("it mixes datetimes with and without a UTC offset")
    attribute = "nanosecond" if category == "datetime" else "nanoseconds"
    unit = "ns" if any(isinstance(v, np.generic) or getattr(v, attribute, 0) for v in values) else "us"
    if category == "timedelta":
        return pa.duration(unit)
    return pa.timestamp(unit, pa.scalar(values[0]).type.tz)


def _build_null_mask(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())


def _build_decimal_array(values: list[Decimal | None]) -> pa.Array:
    numbers = [value for value in values if value is not None]
    if not all(map(Decimal.is_finite, numbers)):
        raise ValueError("a decimal cannot be NaN or infinite")
    integer_digits = max(0, max(map(Decimal.adjusted, numbers)) + 1)
    # `as_tuple` is slow, and most numbers have the exponent of the first.
    samples = [numbers[0], *filterfalse(numbers[0].same_quantum, numbers)]
    scale = max(0, *(-int(number.as_tuple().exponent) for number in samples))
    return pa.array(values, get_decimal_type(integer_digits, scale))
