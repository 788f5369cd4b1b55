"""The type that a copy's column takes when its source's type has changed."""

from typing import NamedTuple

import psycopg

from podsteps.schema.database_types import INTEGER_BITS, get_common_type, parse_database_type
from podsteps.warehouse.database import quote_identifier
from podsteps.warehouse.rewrite import TypeChange
from podsteps.warehouse.target import Target


class TypePlan(NamedTuple):
    change: TypeChange | None
    clears_values: bool = False  # The comparison that follows writes them again.


def is_number_type(type_name: str) -> bool:
    """Return True for a type of exact numbers."""
    return type_name in INTEGER_BITS or (type_name.partition("(")[0] == "numeric" and "[" not in type_name)


def plan_type(target: Target, name: str, source_type: str, kept_rows: str) -> TypePlan:
    """Widen the column within its family, or else follow the source if that changes no value of `kept_rows`.

    `kept_rows` is a query of the rows whose values cannot be read from the source again.
    """
    old_type, column = target.columns[name].type, quote_identifier(name)
    parsed_type = parse_database_type(old_type)
    if source_type in (old_type, str(parsed_type)):
        return TypePlan(None)
    is_changed = f"{column}::{source_type}::{old_type}::text <> {column}::text"
    if common_type := get_common_type(parsed_type, parse_database_type(source_type)):
        new_type = old_type if common_type == parsed_type else str(common_type)
    elif (is_lossy := _has_row(target, f"table {target.sql}", is_changed)) is False:
        new_type = source_type
    elif _has_row(target, kept_rows, f"{column} is not null") is False:
        return TypePlan(TypeChange(source_type, f"null::{source_type}"), clears_values=True)
    elif is_lossy and _has_row(target, kept_rows, is_changed) is False:
        return TypePlan(TypeChange(source_type, f"{column}::{source_type}"), clears_values=True)
    elif is_number_type(old_type) and is_number_type(source_type):
        new_type = "numeric"
    else:
        new_type = "timestamp" if {old_type, source_type} == {"date", "timestamp"} else "text"
    return TypePlan(None if new_type == old_type else TypeChange(new_type, f"{column}::{new_type}"))


def _has_row(target: Target, query: str, condition: str) -> bool | None:
    """Return whether a row of `query` meets `condition`, or None if a cast in `condition` fails."""
    try:
        with target.database.connection.transaction():
            return bool(
                target.database.fetch_value(f"select exists (select from ({query}) t where {condition})")
            )
    except psycopg.DataError, psycopg.ProgrammingError, psycopg.NotSupportedError:
        return None
