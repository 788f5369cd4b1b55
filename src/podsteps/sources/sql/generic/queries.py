"""A query's result as Arrow batches.

A driver's type codes are not portable, so each column's type comes from all of its values. The rows are
written to a temporary file meanwhile.
"""

import pickle
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from tempfile import TemporaryFile
from types import NoneType
from typing import IO, Any
from uuid import UUID

import pyarrow as pa
import sqlalchemy as sa

from podsteps.errors import PermanentError
from podsteps.schema.database_types import DatabaseType
from podsteps.schema.model import Column
from podsteps.sources.sql.adapter import Parameters, QueryResult
from podsteps.sources.sql.generic.session import Session
from podsteps.sources.sql.placeholders import replace_placeholders
from podsteps.sources.sql.python_rows import (
    batch_columns,
    check_column_names,
    convert_result,
    create_column_error,
    describe_result_column,
)
from podsteps.sources.sql.python_values import BINARY_CLASSES, MAX_INTEGER, MIN_INTEGER, Values

# A driver may already have rounded the values of any other class, such as a dict or a timedelta.
TYPE_NAMES: dict[Any, str] = {
    bool: "boolean",
    int: "bigint",
    float: "double precision",
    Decimal: "numeric",
    str: "text",
    UUID: "uuid",
    date: "date",
    time: "time",
    datetime: "timestamp",
    **dict.fromkeys(BINARY_CLASSES, "bytea"),
}
QUOTED_TEXT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
SINGLE_QUERY = re.compile(r"[\s(]*(select|with|values|table|from)\b[^;]*[;\s]*", re.IGNORECASE)
ORACLE_ZONED_TYPES = ("DB_TYPE_TIMESTAMP_TZ", "DB_TYPE_TIMESTAMP_LTZ")


def read_query(session: Session, query: str, parameters: Parameters) -> QueryResult:
    result = _generate_schema_and_batches(session, _bind_query(query, parameters))
    return QueryResult(next(result), result)


def _bind_query(query: str, parameters: Parameters) -> sa.TextClause:
    # Some databases have no read-only transaction, and some drivers run several statements.
    if not SINGLE_QUERY.fullmatch(QUOTED_TEXT.sub(" ", query)):
        raise PermanentError("The query must be one SELECT statement.")
    text, values = replace_placeholders(query.rstrip("; \t\r\n"), parameters, lambda index: f"\0{index}\0")
    # SQLAlchemy takes `:name` for a placeholder, unless it is escaped or touches a word or a colon.
    text = re.sub(r"\0(\d+)\0", r" :p\1 ", text.replace(":", r"\:"))
    return sa.text(text).bindparams(**{f"p{index}": value for index, value in enumerate(values)})


def _generate_schema_and_batches(session: Session, statement: sa.TextClause) -> Iterator[Any]:
    with TemporaryFile() as spool:
        with session.translate_errors():
            descriptions, rows = session.stream_rows(statement)
            check_column_names([description[0] for description in descriptions])
            columns = [_SpooledColumn(description, spool) for description in descriptions]
            for batch in batch_columns(rows):
                for column, values in zip(columns, batch, strict=True):
                    column.write_values(values)
        schema, batches = convert_result(
            [column.describe_column() for column in columns],
            map(list, zip(*(column.read_batches() for column in columns), strict=True)),
        )
        yield schema
        yield from batches


@dataclass
class _SpooledColumn:
    description: Sequence[Any]  # As in the DB-API: name, type code, two sizes, precision, scale, nullability.
    spool: IO[bytes]
    offsets: list[int] = field(default_factory=list)
    type_names: set[str] = field(default_factory=set)

    def write_values(self, values: Values) -> None:
        for value_class in set(map(type, values)) - {NoneType}:
            self.type_names.add(self._infer_type_name(value_class, values))
            if value_class is memoryview:  # It cannot be pickled.
                values = [None if value is None else bytes(value) for value in values]
        self.offsets.append(self.spool.tell())
        pickle.dump(values, self.spool)

    def read_batches(self) -> Iterator[Values]:
        for offset in self.offsets:
            self.spool.seek(offset)
            yield pickle.load(self.spool)

    def describe_column(self) -> Column:
        name, type_code, *_, scale, _ = self.description
        type_names = self.type_names
        if not type_names and isinstance(type_code, type) and type_code in TYPE_NAMES:  # As pyodbc's is.
            type_names = {TYPE_NAMES[type_code]}
        if not type_names:
            return Column(name, pa.null())
        if len(type_names) > 1 and type_names <= {"bigint", "double precision", "numeric"}:
            type_names = {"numeric"}
        if len(type_names) > 1:
            raise create_column_error(name, None, f"several types: {', '.join(sorted(type_names))}")
        [type_name] = type_names
        if type_name.startswith("time") and scale in (7, 8, 9):
            raise create_column_error(name, None, f"{scale} fractional digits, of which the driver keeps 6")
        if getattr(type_code, "name", None) in ORACLE_ZONED_TYPES:
            raise create_column_error(name, None, "a time zone, which the driver drops")
        return describe_result_column(name, DatabaseType(type_name), self.read_batches())

    def _infer_type_name(self, value_class: type, values: Values) -> str:
        if value_class not in TYPE_NAMES:
            content = f"values that the driver returns as {value_class.__name__}, which may not be exact"
            raise create_column_error(self.description[0], None, content)
        members: Iterator[Any] = (value for value in values if type(value) is value_class)
        if value_class is int and not all(MIN_INTEGER <= value <= MAX_INTEGER for value in members):
            return "numeric"
        return "timestamptz" if value_class is datetime and next(members).tzinfo else TYPE_NAMES[value_class]
