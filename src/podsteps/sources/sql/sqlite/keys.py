"""Checks that a primary key still identifies each row once its values are converted."""

import sqlite3
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, time
from typing import Any

from podsteps.sources.sql.python_values import format_number, format_text
from podsteps.sources.sql.sqlite.session import quote_identifier
from podsteps.sources.sql.sqlite.types import ColumnType


def _normalize_timestamp(text: str) -> str:
    timestamp = datetime.fromisoformat(text)
    return str(timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp)


# The types that can map two stored values to one, each with a function that does the same.
NORMALIZERS: dict[str, Callable[[Any], str]] = {
    "text": format_text,
    "numeric": format_number,
    "time": lambda text: str(time.fromisoformat(text)),
    "timestamp": _normalize_timestamp,
    "timestamptz": _normalize_timestamp,
}


def is_valid_key(connection: sqlite3.Connection, relation: str, columns: Mapping[str, ColumnType]) -> bool:
    """Return True if the primary key `columns` of `relation` has no null, and is unique once converted."""
    if any("null" in classes or not type_.is_comparable for type_, classes in columns.values()):
        return False
    expressions = [_format_converted_value(name, column) for name, column in columns.items()]
    if expressions == [*map(quote_identifier, columns)]:
        return True
    for type_name, normalize in NORMALIZERS.items():
        connection.create_function(f"podsteps_{type_name}", 1, normalize, deterministic=True)
    groups = ", ".join(f"{expression} collate binary" for expression in expressions)
    query = f"select 1 from {relation} group by {groups} having count(*) > 1 limit 1"
    return not connection.execute(query).fetchall()


def _format_converted_value(name: str, column: ColumnType) -> str:
    value, type_name = quote_identifier(name), column.database_type.name
    if type_name not in NORMALIZERS or (
        type_name in ("text", "numeric") and len(column.storage_classes) == 1
    ):
        return value
    call = f"podsteps_{type_name}({value})"
    # Text may be invalid UTF-8, which cannot be passed to Python.
    return f"iif(typeof({value}) = 'text', {value}, {call})" if type_name == "text" else call
