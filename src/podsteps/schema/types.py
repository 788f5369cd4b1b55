"""The mapping between Arrow's types and PostgreSQL's."""

import uuid

import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import to_string_array

# A numeric is a decimal, an integer or the text of a number, whichever its source had.
ARROW_TYPES = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "numeric": pa.string(),
    "text": pa.string(),
    "jsonb": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "interval": pa.month_day_nano_interval(),
}
INTEGER_TYPES = ("smallint", "integer", "bigint")
FLOAT_TYPES = ("real", "double precision")
NUMBER_TYPES = (*INTEGER_TYPES, *FLOAT_TYPES, "numeric")
DATETIME_TYPES = ("date", "timestamp", "timestamptz")

TYPES_BY_PREDICATE = (
    (pa.types.is_null, None),
    (pa.types.is_boolean, "boolean"),
    (pa.types.is_uint64, "numeric"),
    (pa.types.is_integer, "bigint"),
    (pa.types.is_float32, "real"),
    (pa.types.is_float64, "double precision"),
    (pa.types.is_decimal, "numeric"),
    (pa.types.is_string, "text"),
    (pa.types.is_binary, "bytea"),
    (pa.types.is_date, "date"),
    (pa.types.is_time, "time"),
    (pa.types.is_duration, "interval"),
    (pa.types.is_interval, "interval"),
)


def infer_type_name(arrow_type: pa.DataType) -> str | None:
    """Return the PostgreSQL type that is inferred for `arrow_type`, or None for Arrow's null type."""
    if pa.types.is_timestamp(arrow_type):
        return "timestamptz" if arrow_type.tz else "timestamp"
    for predicate, name in TYPES_BY_PREDICATE:
        if predicate(arrow_type):
            return name
    raise ValueError(f"PostgreSQL has no type for {arrow_type}.")


def normalize_layout(array: pa.Array) -> pa.Array:
    """Return the same values in the simplest Arrow layout for their type."""
    arrow_type = array.type
    if pa.types.is_dictionary(arrow_type):
        return normalize_layout(array.dictionary_decode())
    if pa.types.is_run_end_encoded(arrow_type):
        return normalize_layout(pc.run_end_decode(array))
    if isinstance(arrow_type, pa.UuidType):
        return to_string_array([value and str(uuid.UUID(bytes=value)) for value in array.storage.to_pylist()])
    if isinstance(arrow_type, pa.BaseExtensionType) and not isinstance(arrow_type, pa.JsonType):
        if arrow_type.extension_name == "pandas.period":
            raise ValueError("it holds pandas periods. Convert them to dates or text first.")
        return (
            array.cast(pa.bool_())
            if isinstance(arrow_type, pa.Bool8Type)
            else normalize_layout(array.storage)
        )
    if arrow_type in (pa.large_string(), pa.string_view()):
        return array.cast(pa.string())
    if arrow_type in (pa.large_binary(), pa.binary_view()) or arrow_type.id == pa.binary(1).id:
        return array.cast(pa.binary())
    return array.cast(pa.float32()) if pa.types.is_float16(arrow_type) else array
