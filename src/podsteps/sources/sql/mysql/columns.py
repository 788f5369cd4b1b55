"""How each MySQL type is selected, and the PostgreSQL and Arrow types that hold its values exactly."""

from dataclasses import dataclass

import pyarrow as pa
from pymysql.constants import FIELD_TYPE, FLAG

from podsteps.schema.database_types import parse_database_type
from podsteps.schema.decimals import MAX_PRECISION, get_decimal_type
from podsteps.schema.model import Column
from podsteps.schema.types import ARROW_TYPES
from podsteps.sources.sql.mysql.protocol import Field
from podsteps.sources.sql.python_values import InexactValueError

INTEGER_BITS = {
    FIELD_TYPE.TINY: 8,
    FIELD_TYPE.YEAR: 12,
    FIELD_TYPE.SHORT: 16,
    FIELD_TYPE.INT24: 24,
    FIELD_TYPE.LONG: 32,
    FIELD_TYPE.LONGLONG: 64,
}
SIMPLE_TYPES = {
    FIELD_TYPE.FLOAT: "real",
    FIELD_TYPE.DOUBLE: "double precision",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.NEWDATE: "date",
    FIELD_TYPE.DATETIME: "timestamp",
    FIELD_TYPE.NULL: "text",
}
BINARY_COLLATION_ID = 63
BYTES_PER_CHARACTER = 4
UUID_LENGTH = 36
MAX_SCALE = 38
# Reads the stored instant. The server would send local time, which is ambiguous in the repeated hour.
# For a zero date, the function returns 0 in MySQL and null in MariaDB.
TIMESTAMP_EXPRESSION = "coalesce(cast(unix_timestamp({0}) * 1000000 as signed), if({0} is null, null, 0))"
# The server sends a stored BIT as bytes, and the result of some functions of it as digits.
BIT_EXPRESSION = "cast({0} as unsigned)"


@dataclass(frozen=True)
class ResultColumn:
    name: str
    database_type: str
    arrow_type: pa.DataType
    expression: str | None = None  # What must be selected in place of the column, which is `{0}`.

    def format_expression(self) -> str:
        identifier = quote_identifier(self.name)
        return self.expression.format(identifier) if self.expression else identifier

    def to_schema_column(self) -> Column:
        return Column(self.name, self.arrow_type, parse_database_type(self.database_type))

    def convert_array(self, array: pa.Array) -> pa.Array:
        """Convert the result of `RowDecoder`, or raise InexactValueError."""
        if pa.types.is_decimal(self.arrow_type) and pa.types.is_binary(array.type):
            array = array.view(pa.string())
        try:
            return array.cast(self.arrow_type)
        except pa.ArrowInvalid:
            if self.arrow_type == pa.string():
                raise InexactValueError("text that is not valid UTF-8") from None
            raise InexactValueError(f"a value that {self.database_type} cannot hold exactly") from None


def quote_identifier(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def describe_field(field: Field) -> ResultColumn:
    name, type_code = field.name, field.type_code
    if type_code in INTEGER_BITS:
        return ResultColumn(name, *_get_integer_types(INTEGER_BITS[type_code] + field.is_unsigned))
    if type_name := SIMPLE_TYPES.get(type_code):
        return ResultColumn(name, type_name, ARROW_TYPES[type_name])
    match type_code:
        case FIELD_TYPE.BIT:
            return ResultColumn(name, *_get_integer_types(field.length + 1), BIT_EXPRESSION)
        case FIELD_TYPE.TIMESTAMP:
            return ResultColumn(name, "timestamptz", ARROW_TYPES["timestamptz"], TIMESTAMP_EXPRESSION)
        case FIELD_TYPE.TIME:
            return ResultColumn(name, "interval", pa.duration("us"))
        case FIELD_TYPE.DECIMAL | FIELD_TYPE.NEWDECIMAL:
            return ResultColumn(name, *_get_decimal_types(field))
        case FIELD_TYPE.JSON:  # Only MySQL's. jsonb would refuse \u0000, and change -0.0.
            return ResultColumn(name, "json", pa.string())
    if field.collation_id == BINARY_COLLATION_ID:
        return ResultColumn(name, "bytea", pa.binary())
    return ResultColumn(name, _get_string_type(field), pa.string())


def _get_integer_types(signed_bits: int) -> tuple[str, pa.DataType]:
    for type_name in ("smallint", "integer", "bigint"):
        if signed_bits <= ARROW_TYPES[type_name].bit_width:
            return type_name, ARROW_TYPES[type_name]
    return "numeric(20,0)", pa.decimal128(20, 0)


def _get_decimal_types(field: Field) -> tuple[str, pa.DataType]:
    scale = min(field.scale, MAX_SCALE)
    if field.is_computed:  # The length is only an estimate.
        return "numeric", get_decimal_type(min(max(field.length - scale, 0), MAX_PRECISION - scale), scale)
    precision = field.length - (scale > 0) - (not field.is_unsigned)  # Without the point and the sign.
    precision = min(max(precision, scale, 1), MAX_PRECISION)
    decimal_type = pa.decimal128 if precision <= 38 else pa.decimal256
    return f"numeric({precision},{scale})", decimal_type(precision, scale)


def _get_string_type(field: Field) -> str:
    length = field.length // BYTES_PER_CHARACTER
    is_sized = field.type_code in (FIELD_TYPE.STRING, FIELD_TYPE.VAR_STRING, FIELD_TYPE.VARCHAR)
    if field.is_computed or not (is_sized and length) or field.flags & (FLAG.ENUM | FLAG.SET):
        return "text"
    # MariaDB describes its UUID and INET types as CHAR, with a flag that no CHAR has.
    if field.type_code == FIELD_TYPE.STRING and field.is_unsigned:
        return "uuid" if length == UUID_LENGTH else "text"
    return f"character varying({length})"  # PostgreSQL's `character` would restore the padding.
