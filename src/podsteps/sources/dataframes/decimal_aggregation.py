"""Aggregates of Arrow decimal arrays by group. `ids` has each row's group, or -1 for none."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.decimals import divide, to_decimal
from podsteps.sources.dataframes.decimal_compute import (
    PYTHON_OPERATIONS,
    apply_operation,
    from_objects,
    to_objects,
    widen_for_sum,
)


def reduce_array(array: pa.Array, name: str, skip_nulls: bool, min_count: int) -> Decimal | None:
    """Return the "sum", "mean", "min" or "max" of the entire array."""
    result: Decimal | None
    if name in ("min", "max"):
        result = pc.min_max(array, skip_nulls=skip_nulls)[name].as_py()
        return result
    min_count = 1 if name == "mean" else min_count
    result = pc.sum(widen_for_sum(array), skip_nulls=skip_nulls, min_count=min_count).as_py()
    if name == "sum" or result is None:
        return result
    return divide(result, Decimal(len(array) - array.null_count))


def count_groups(array: pa.Array, ids: np.ndarray, group_count: int) -> np.ndarray:
    """Count each group's non-null values."""
    return np.bincount(ids[np.asarray(array.is_valid()) & (ids >= 0)], minlength=group_count)


def sum_groups(array: pa.Array, ids: np.ndarray, group_count: int) -> pa.Array:
    table = pa.table({"id": ids, "value": widen_for_sum(array)})
    sums = table.group_by("id").aggregate([("value", "sum")])
    indices = pc.index_in(np.arange(group_count), sums["id"])
    return sums["value_sum"].combine_chunks().take(indices).fill_null(Decimal(0))


def average_groups(array: pa.Array, ids: np.ndarray, group_count: int) -> pa.Array:
    counts = pa.array(count_groups(array, ids, group_count)).cast(pa.decimal128(38))
    return apply_operation("truediv", sum_groups(array, ids, group_count), counts)


def multiply_groups(array: pa.Array, ids: np.ndarray, group_count: int) -> pa.Array:
    return from_objects(_scan_groups("mul", array, ids, group_count)[1])


def accumulate_groups(operation: str, array: pa.Array, ids: np.ndarray, group_count: int) -> pa.Array:
    return from_objects(_scan_groups(operation, array, ids, group_count)[0])


def compute_quantiles(
    array: pa.Array, ids: np.ndarray, group_count: int, quantiles: list[float], interpolation: str
) -> pa.Array:
    """Return the `quantiles` of the first group, then those of the second, and so on."""
    table = pa.table({"id": ids, "value": array}).filter(np.asarray(array.is_valid()) & (ids >= 0))
    values = table.sort_by([("id", "ascending"), ("value", "ascending")])["value"].combine_chunks()
    counts = count_groups(array, ids, group_count)
    lower, upper, weights = [], [], []
    for start, count in zip((counts.cumsum() - counts).tolist(), counts.tolist(), strict=True):
        for quantile in quantiles:
            position = to_decimal(quantile) * (count - 1)
            index, weight = divmod(position, 1)
            if weight and interpolation != "linear":
                nearest = round(position) - index
                weight = Decimal(
                    {"lower": 0, "higher": 1, "midpoint": "0.5", "nearest": nearest}[interpolation]
                )
            lower.append(start + int(index) if count else None)
            upper.append(start + int(index) + bool(weight) if count else None)
            weights.append(weight.normalize())
    low, high = (values.take(pa.array(indices, pa.int64())) for indices in (lower, upper))
    return apply_operation(
        "add", low, apply_operation("mul", apply_operation("sub", high, low), from_objects(weights))
    )


def encode_order(array: pa.Array) -> tuple[Any, pa.Array]:
    """Return an Int64 array of indices into the sorted distinct values of `array`, and those values."""
    distinct = array.unique().drop_null().sort()
    return pd.array(pc.index_in(array, distinct).to_numpy(zero_copy_only=False), "Int64"), distinct


def _scan_groups(
    operation: str, array: pa.Array, ids: np.ndarray, group_count: int
) -> tuple[list[Decimal | None], list[Decimal]]:
    """Return each row's running result, and each group's final result."""
    function = PYTHON_OPERATIONS[operation]
    totals = [Decimal(operation == "mul")] * group_count
    running: list[Decimal | None] = [None] * len(array)
    for row, (group, value) in enumerate(zip(ids.tolist(), to_objects(array), strict=True)):
        if group >= 0 and value is not None:
            running[row] = totals[group] = function(totals[group], value)
    return running, totals
