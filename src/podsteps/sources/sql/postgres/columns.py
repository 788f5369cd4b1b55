"""How each PostgreSQL type is selected as text, and converted exactly to an Arrow column."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import postgres, sql

from podsteps.errors import PermanentError
from podsteps.schema.database_types import parse_database_type
from podsteps.schema.decimals import MAX_PRECISION, get_decimal_type
from podsteps.schema.model import Column

# Every other type, such as uuid, json or interval, stays the text that PostgreSQL reads back exactly.
ARROW_TYPES = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "bytea": pa.binary(),
}

_decode_array = msgspec.json.Decoder(list[str | None]).decode


class ColumnParser:
    """Parses the text of one column of a result."""

    def __init__(self, description: psycopg.Column, type_name: str) -> None:
        """`type_name` is the output of PostgreSQL's `format_type` for the column."""
        type_info = postgres.types.get(description.type_code)
        self.name = description.name
        # A user-defined type may have the name of a built-in one.
        self._database_type = parse_database_type(type_name) if type_info else None
        self._element_type_name = type_info.name if type_info else "text"
        self._is_array = type_info is not None and type_info.array_oid == description.type_code
        self._arrow_type = ARROW_TYPES.get(self._element_type_name, pa.string())
        self._integer_digits = self._scale = 0
        self.needs_measuring = False
        if self._element_type_name == "numeric":
            precision, scale = description.precision, description.scale
            if precision and scale is not None and 0 <= scale <= precision <= MAX_PRECISION:
                self._arrow_type = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
            else:
                self.needs_measuring, self._arrow_type = True, get_decimal_type(0, 0)

    @property
    def column(self) -> Column:
        return Column(
            self.name, pa.list_(self._arrow_type) if self._is_array else self._arrow_type, self._database_type
        )

    def format_expression(self, alias: sql.Identifier) -> sql.Composable:
        if self._is_array:
            return sql.SQL("to_json({}::text[])").format(alias)
        if self._element_type_name == "timestamptz":
            # Setting the session's zone instead would change what the query means by a day.
            return sql.SQL("{} at time zone 'UTC'").format(alias)
        return alias

    def measure_digits(self, text: pa.Array) -> None:
        """Widen the decimal type to hold the numbers in `text` too."""
        with self._translate_errors():
            numbers = pc.ascii_ltrim(_parse_arrays(text).flatten() if self._is_array else text, "-")
            length, point = pc.binary_length(numbers), pc.find_substring(numbers, ".")
            has_point = pc.greater_equal(point, 0)
            integer_digits = pc.max(pc.if_else(has_point, point, length)).as_py() or 0
            point_and_scale = pc.max(pc.subtract(length, point).filter(has_point)).as_py() or 1
            self._integer_digits = max(self._integer_digits, integer_digits)
            self._scale = max(self._scale, point_and_scale - 1)
            self._arrow_type = get_decimal_type(self._integer_digits, self._scale)

    def parse_column(self, text: pa.Array) -> pa.Array:
        with self._translate_errors():
            if not self._is_array:
                return self._parse_values(text)
            lists = _parse_arrays(text)
            return pa.ListArray.from_arrays(
                lists.offsets, self._parse_values(lists.values), mask=lists.is_null()
            )

    def _parse_values(self, text: pa.Array) -> pa.Array:
        match self._element_type_name:
            case "bool":
                return pc.starts_with(text, "t")
            case "bytea":
                return pa.array(
                    [value and bytes.fromhex(value[2:]) for value in text.to_pylist()], pa.binary()
                )
            case "time":
                timestamps = pc.binary_join_element_wise("1970-01-01", text, " ")
                return timestamps.cast(ARROW_TYPES["timestamp"]).cast(self._arrow_type)
            case "timestamptz" if not self._is_array:
                return text.cast(ARROW_TYPES["timestamp"]).cast(self._arrow_type)
        return text.cast(self._arrow_type)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, msgspec.ValidationError) as error:
            problem = (
                "its arrays have several dimensions" if isinstance(error, msgspec.ValidationError) else error
            )
            raise PermanentError(
                f"The column {self.name!r} ({self._element_type_name}) cannot be represented exactly in "
                f"Arrow: {problem}. Cast it to text in the query, or replace such values there."
            ) from None


def _parse_arrays(text: pa.Array) -> pa.Array:
    return pa.array([value and _decode_array(value) for value in text.to_pylist()], pa.list_(pa.string()))
