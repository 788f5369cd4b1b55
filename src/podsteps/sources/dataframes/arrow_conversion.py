"""Converts a DataFrame to an Arrow table."""

from collections.abc import Hashable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.sources.records import to_array

MAX_ROW_NUMBER = 2**31
MAX_STRING_BYTES = 2**31 - 1


def convert_frame(frame: pd.DataFrame) -> pa.Table:
    columns = [(_format_label(label), values) for label, values in frame.items()]
    columns = [*_get_index_columns(frame.index, dict(columns)), *columns]
    return pa.table([_convert_column(values, name) for name, values in columns], [n for n, _ in columns])


def _format_label(label: Hashable) -> str:
    return "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _get_index_columns(index: pd.Index, columns: dict[str, pd.Series]) -> Iterator[tuple[str, pd.Series]]:
    """Yield the levels of `index` that hold data, under the names that `reset_index` gives them."""
    for level, label in enumerate(index.names):
        values = index.get_level_values(level)
        if label is not None:
            name = _format_label(label)
        elif level == index.nlevels - 1 and _is_row_numbers(values):
            continue
        else:
            name = "index" if index.nlevels == 1 and "index" not in columns else f"level_{level}"
        if name not in columns:
            yield name, pd.Series(values)
        elif not values.equals(pd.Index(columns[name])):
            raise PermanentError(
                f"Column {name!r} and the index level of that name have different values. "
                "Rename one of them, or drop the index with .reset_index(drop=True)."
            )


def _is_row_numbers(index: pd.Index) -> bool:
    """Return True if a filter, sort or concat can have produced `index` from the default RangeIndex."""
    if index.dtype == object:
        if index.empty:
            return True
        index = index.infer_objects()
    return index.dtype == "int64" and not ((index < 0) | (index >= MAX_ROW_NUMBER)).any()


def _convert_column(values: Any, name: str) -> pa.Array | pa.ChunkedArray:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _convert_column(pd.Series(dtype.categories), name)
        codes = values.cat.codes.to_numpy()
        if pa.types.is_null(categories.type):
            return pa.nulls(len(values))
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        return pa.DictionaryArray.from_arrays(codes, categories, mask=codes < 0, ordered=bool(dtype.ordered))
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        # Arrow would store a period as its ordinal, which a reader without pandas reads as an integer.
        return _convert_column(values.astype("str"), name)
    if isinstance(dtype, pd.SparseDtype):
        return _convert_column(values.sparse.to_dense(), name)
    if pd.api.types.is_object_dtype(dtype):
        try:
            return to_array(values.to_numpy(na_value=None).tolist(), name)
        except PermanentError as error:
            raise PermanentError(f"{error} Give column {name} one type, as with .astype(str).") from None
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise PermanentError(f"Column {name!r} has the unsupported dtype {dtype}: {error}") from None
    if isinstance(dtype, pd.StringDtype) and array.get_total_buffer_size() <= MAX_STRING_BYTES:
        return array.cast(pa.string())
    return array
