"""Converts an Arrow table to the DataFrame that a step receives."""

from typing import Any

import pandas as pd
import pyarrow as pa

from podsteps.sources.dataframes.date_array import DateArray
from podsteps.sources.dataframes.decimal_array import DecimalArray
from podsteps.sources.dataframes.integer_array import IntegerArray
from podsteps.sources.dataframes.pandas_patches import install_patches

# The types for which pandas' default dtype is lossless.
NATIVE_TYPE_PREDICATES = (
    pa.types.is_floating,
    pa.types.is_string,
    pa.types.is_large_string,
    pa.types.is_timestamp,
    pa.types.is_duration,
    pa.types.is_null,
)


def convert_table(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    install_patches()
    columns = dict(enumerate(map(_convert_array, table.columns)))
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(table)), copy=False)
    return frame.set_axis(table.column_names, axis="columns")


def _convert_array(array: pa.Array | pa.ChunkedArray) -> Any:
    """Return the values of a DataFrame column, as a writable NumPy array or an ExtensionArray."""
    data_type = array.type
    if pa.types.is_dictionary(data_type):
        if data_type.value_type in (pa.string(), pa.large_string()):
            return array.to_pandas().array.copy()
        return _convert_array(array.cast(data_type.value_type))
    if pa.types.is_decimal(data_type):
        return DecimalArray(array)
    if pa.types.is_uint64(data_type):
        return array.to_pandas(types_mapper=lambda _: pd.UInt64Dtype()).array.copy()
    if pa.types.is_integer(data_type):
        return IntegerArray.from_arrow(array)
    if pa.types.is_boolean(data_type):
        return array.to_pandas(types_mapper=lambda _: pd.BooleanDtype()).array.copy()
    if pa.types.is_date(data_type):
        return DateArray(array)
    if any(predicate(data_type) for predicate in NATIVE_TYPE_PREDICATES):
        # Without the copy, the values could be a read-only view of the Arrow buffer.
        return array.to_pandas().array.copy()
    return pd.arrays.ArrowExtensionArray(array)
