"""The PostgreSQL type for each of SQLAlchemy's reflected types, and how a column is selected exactly."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import func

from podsteps.schema.database_types import DatabaseType, parse_database_type

type Expression = sa.ColumnElement[Any]
type TypeRule = ColumnPlan | Callable[[Any], ColumnPlan | None] | None
# By the name of a type's class or of one of its base classes. None means that no exact conversion is known.
type TypeRules = Mapping[str, TypeRule]


@dataclass(frozen=True)
class ColumnPlan:
    """A PostgreSQL type, and the expression that keeps the driver from rounding the column's values."""

    type_name: str
    build_expression: Callable[[Expression], Expression] = lambda column: column

    @property
    def database_type(self) -> DatabaseType:
        """The type, without a length or a precision that is absent or that PostgreSQL does not allow."""
        return parse_database_type(self.type_name) or DatabaseType(self.type_name.partition("(")[0])


def plan_column(column_type: Any, dialect_rules: TypeRules) -> ColumnPlan | None:
    """Apply the rule of the most specific class of `column_type`. Return None if there is none."""
    rules = {**DEFAULT_RULES, **dialect_rules}
    rule = next(rules[base.__name__] for base in type(column_type).__mro__ if base.__name__ in rules)
    return rule(column_type) if callable(rule) else rule


def _cast_in_database(type_name: str, source_type: Any) -> ColumnPlan:
    # Without a type, SQLAlchemy does not process the driver's value.
    return ColumnPlan(
        type_name, lambda column: sa.type_coerce(sa.cast(column, source_type), sa.types.NULLTYPE)
    )


def _plan_numeric(column_type: Any) -> ColumnPlan:
    if column_type.scale is None:  # In some databases the scale then varies with the value.
        return ColumnPlan("numeric")
    return ColumnPlan(f"numeric({column_type.precision},{column_type.scale})")


def _plan_timestamp(column_type: Any) -> ColumnPlan | None:
    if (getattr(column_type, "precision", None) or 0) > 6:  # Python's datetime holds microseconds.
        return None
    return ColumnPlan("timestamptz" if column_type.timezone else "timestamp")


def _plan_mysql_integer(column_type: Any) -> ColumnPlan:
    if isinstance(column_type, sa.BigInteger):
        return ColumnPlan("numeric(20,0)" if getattr(column_type, "unsigned", False) else "bigint")
    return ColumnPlan("bigint" if column_type.unsigned else "integer")


def _format_sql_server_datetime(column: Expression) -> Expression:
    """Print the seventh fractional digit, which the drivers drop, and no space before an offset."""
    text = func.convert(sa.text("varchar(40)"), column, sa.text("121"))
    return func.replace(func.replace(text, sa.text("' +'"), sa.text("'+'")), sa.text("' -'"), sa.text("'-'"))


def _plan_oracle_number(column_type: Any) -> ColumnPlan:
    is_bigint = column_type.scale == 0 and 0 < (column_type.precision or 0) <= 18
    return ColumnPlan("bigint") if is_bigint else _plan_numeric(column_type)


def _plan_oracle_timestamp(column_type: Any) -> ColumnPlan:
    """Print nanoseconds and the year's sign, and apply the time zone. The driver drops all three."""
    has_zone = column_type.timezone or getattr(column_type, "local_timezone", False)
    pattern: Expression = sa.literal_column(f"""'SYYYY-MM-DD HH24:MI:SS.FF9{'"Z"' if has_zone else ""}'""")
    return ColumnPlan(
        "timestamptz" if has_zone else "timestamp",
        lambda column: func.ltrim(
            func.to_char(func.sys_extract_utc(column) if has_zone else column, pattern)
        ),
    )


TEXT, AS_TEXT = ColumnPlan("text"), _cast_in_database("text", sa.Text)
DEFAULT_RULES: TypeRules = {
    "object": None,
    "Boolean": ColumnPlan("boolean"),
    "Integer": ColumnPlan("bigint"),  # Its width depends on the database.
    "Numeric": _plan_numeric,
    "Float": ColumnPlan("double precision"),
    "String": lambda type_: ColumnPlan(f"character varying({type_.length})") if type_.length else TEXT,
    "Text": TEXT,
    "Enum": TEXT,
    "Uuid": ColumnPlan("uuid"),
    "_Binary": ColumnPlan("bytea"),
    "Date": ColumnPlan("date"),
    "Time": ColumnPlan("time"),
    "DateTime": _plan_timestamp,
}
STANDARD_RULES: TypeRules = {
    "SMALLINT": ColumnPlan("smallint"),
    "INTEGER": ColumnPlan("integer"),
    "REAL": ColumnPlan("real"),
}
POSTGRES_RULES: TypeRules = {
    **STANDARD_RULES,
    # The drivers lose an interval's months, an array's bounds and the digits of a number in JSON.
    "object": AS_TEXT,
    "JSON": _cast_in_database("json", sa.Text),
    "MONEY": _cast_in_database("numeric", sa.Numeric),
    "Time": lambda type_: AS_TEXT if type_.timezone else ColumnPlan("time"),
}
MYSQL_RULES: TypeRules = {
    "_IntegerType": _plan_mysql_integer,
    "YEAR": ColumnPlan("smallint"),
    "BIT": ColumnPlan("bytea"),
    # The server prints only six digits of a FLOAT.
    "FLOAT": ColumnPlan("double precision", lambda column: column.op("*")(sa.text("1e0"))),
    **dict.fromkeys(("SET", "ENUM"), TEXT),
    "JSON": _cast_in_database("json", sa.Text),
    "Time": AS_TEXT,  # It may be negative, or beyond 24 hours.
    "TIMESTAMP": ColumnPlan("timestamptz", lambda column: sa.Function("concat", column, sa.text("'Z'"))),
}
SQL_SERVER_RULES: TypeRules = {
    **STANDARD_RULES,
    "TINYINT": ColumnPlan("smallint"),
    "MONEY": _cast_in_database("numeric(19,4)", sa.Numeric(19, 4)),
    "SMALLMONEY": _cast_in_database("numeric(10,4)", sa.Numeric(10, 4)),
    "UNIQUEIDENTIFIER": ColumnPlan("uuid", lambda column: func.lower(sa.cast(column, sa.CHAR(36)))),
    "DATETIME2": ColumnPlan("timestamp", _format_sql_server_datetime),
    "DATETIMEOFFSET": ColumnPlan("timestamptz", _format_sql_server_datetime),
    "Time": ColumnPlan("time", _format_sql_server_datetime),
}
ORACLE_RULES: TypeRules = {
    "NUMBER": _plan_oracle_number,
    "Integer": ColumnPlan("numeric(38,0)"),
    "Float": ColumnPlan("numeric"),  # FLOAT, REAL and DOUBLE PRECISION are decimal.
    "BINARY_FLOAT": ColumnPlan("real"),
    "BINARY_DOUBLE": ColumnPlan("double precision"),
    "TIMESTAMP": _plan_oracle_timestamp,  # A DATE, which has a time of day, is reflected as a DateTime.
    "INTERVAL": ColumnPlan("text", func.to_char),
    "ROWID": TEXT,
    "BFILE": None,
}
