"""Columns that have their source's database type: when one is created, and how it widens.

A new column gets the annotated type only if it stores every value unchanged. Otherwise it gets the inferred
type, as if there were no annotation. When later values do not fit, it widens towards that inferred type.
"""

from contextlib import suppress
from functools import partial

import psycopg
import pyarrow as pa
from psycopg import errors
from psycopg.adapt import Dumper

from podsteps.schema.arrays import to_string_array
from podsteps.schema.converter import ColumnConverter
from podsteps.schema.database_types import STRING_TYPES, DatabaseType, get_common_type, parse_database_type
from podsteps.schema.validation import can_validate_locally
from podsteps.warehouse import binary
from podsteps.warehouse.database import Database

# Intervals and floats are printed as `read_sql` prints them.
INTERVAL_STYLE = "set local intervalstyle = iso_8601"
FLOAT_DIGITS = "set local extra_float_digits = 3"
# What PostgreSQL raises for an invalid value, or for a type that this server lacks.
INVALID_VALUE_ERRORS = (
    psycopg.DataError,
    psycopg.ProgrammingError,
    psycopg.NotSupportedError,
    errors.ProgramLimitExceeded,
    errors.StatementTooComplex,
)
# The types whose SQL name without a length would mean a length of 1.
UNSIZED_NAMES = {"character": "bpchar", "bit": "bit varying"}
# A range of instants is printed in the session's time zone, so its text cannot be compared across servers.
INSTANT_RANGE_PATTERN = (
    r'^([][(){},]|empty|-?infinity|"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}([.][0-9]{1,6})?[-+][0-9:]{2,8}")+$'
)


def infer_column_type(database: Database, column: ColumnConverter, *, is_key: bool) -> str | None:
    """Return the type for a new column: the source's if the values confirm it, or else the inferred one."""
    source_type = column.source_type
    if not source_type or (is_key and not source_type.is_comparable):
        return column.infer_type(is_key=is_key)
    is_confirmed = can_validate_locally(source_type) or _is_true_of_all_values(
        database, column, _format_round_trip_condition(source_type), in_lists=source_type.is_array
    )
    return str(source_type) if is_confirmed else source_type.inferred_type


def get_source_type(column: ColumnConverter, type_name: str) -> DatabaseType | None:
    """Parse `type_name`, which the loader chose, if it came from an annotation. Otherwise return None."""
    database_type = parse_database_type(type_name)
    if not database_type or type_name == database_type.inferred_type:
        return None
    # These two are also inferred, from lists and from durations.
    if type_name in ("jsonb", "interval") and not column.has_annotation(database_type):
        return None
    return database_type


def can_store_values(
    database: Database, column: ColumnConverter, database_type: DatabaseType, *, is_key: bool
) -> bool:
    """Return True if an existing column of `database_type` accepts every value, and rounds or cuts none."""
    if is_key and not database_type.is_comparable:
        return False
    if can_validate_locally(database_type):
        return column.can_store_as(database_type)
    if not database_type.is_array or database_type.contains(column.source_type):
        condition = _format_cast_condition(database_type)
        return _is_true_of_all_values(database, column, condition, in_lists=database_type.is_array)
    if column.infer_type() != "jsonb":  # The stage parses such text as array literals.
        return _is_true_of_all_values(database, column, f"value::{database_type} is not null")
    # The elements are of an unknown type, which a cast could truncate or convert to text.
    array = f"array(select jsonb_array_elements_text(value::jsonb))::{database_type}"
    return _is_true_of_all_values(
        database, column, f"{_format_json_conversion(array, database_type)} = value::jsonb"
    )


def find_wider_source_type(
    database: Database, column: ColumnConverter, old_type: DatabaseType, *, is_key: bool
) -> str | None:
    """Return a type of the same family that holds both `old_type` and the input's values, or None."""
    common = get_common_type(old_type, column.source_type)
    if common and common != old_type and can_store_values(database, column, common, is_key=is_key):
        return str(common)
    return None


def format_widening(value: str, old_type: DatabaseType, new_type_name: str) -> str | None:
    """Return SQL that converts `value` without loss, or None if the new type is not a wider one."""
    if new_type_name != old_type.inferred_type:
        new_type = parse_database_type(new_type_name)
        return f"{value}::{new_type}" if new_type and new_type.contains(old_type) else None
    if old_type.is_array:
        return _format_json_conversion(value, old_type)
    if new_type_name == "text":
        # Unlike a cast, concat keeps the padding of character(n), and adds no netmask to an inet.
        return f"case when {value} is not null then concat({value}) end"
    return f"{value}::{new_type_name}"


def _format_json_conversion(array: str, array_type: DatabaseType) -> str:
    return f"to_jsonb({array}::text[])" if array_type.name in STRING_TYPES else f"to_jsonb({array})"


def _format_cast_condition(database_type: DatabaseType) -> str:
    """Return SQL that is true if `value` casts to the element type without being rounded or cut."""
    cast = f"value::{database_type.element_type}"
    if not database_type.modifiers:
        return f"{cast} is not null"
    unsized = UNSIZED_NAMES.get(database_type.name, database_type.name)
    return f"{cast}::{unsized} = value::{unsized}"


def _format_round_trip_condition(database_type: DatabaseType) -> str:
    """Return SQL that is true if `value` would be read back as the same text."""
    cast = f"value::{database_type.element_type}"
    if database_type.name not in STRING_TYPES:
        return _format_cast_condition(database_type)
    if database_type.name in ("tstzrange", "tstzmultirange"):
        return f"{cast} is not null and value ~ '{INSTANT_RANGE_PATTERN}'"
    # `read_sql` casts the elements of an array to text, and prints any other value.
    return f"{cast}::text = value" if database_type.is_array else f"concat({cast}) = value"


class _TextArrayDumper(Dumper):
    """Sends an Arrow array of strings as a text[], without creating a Python object for each."""

    format = psycopg.pq.Format.BINARY
    oid = psycopg.postgres.types["text"].array_oid

    def dump(self, strings: pa.Array) -> bytes:
        return binary.encode_text_array(strings)


def _is_true_of_all_values(
    database: Database, column: ColumnConverter, condition: str, *, in_lists: bool = False
) -> bool:
    """Evaluate the SQL `condition` for each non-null `value`, as text. An invalid value counts as False.

    With `in_lists`, the column holds JSON lists, and `value` is each of their elements.
    """
    values = "unnest(%b) list, jsonb_array_elements_text(list::jsonb)" if in_lists else "unnest(%b)"
    query = f"select not exists (select from {values} value where value is not null and not ({condition}))"
    cursor = database.connection.cursor()
    cursor.adapters.register_dumper(pa.StringArray, _TextArrayDumper)
    predicate = partial(_run_check, cursor, query)
    with suppress(*INVALID_VALUE_ERRORS), database.connection.transaction(force_rollback=True):
        database.execute(INTERVAL_STYLE)
        database.execute(FLOAT_DIGITS)
        # The empty array checks that the server has the type, even if the input has no rows.
        return predicate(to_string_array([])) and column.can_convert("text", predicate)
    return False


def _run_check(cursor: psycopg.Cursor, query: str, strings: pa.Array) -> bool:
    return cursor.execute(query.encode(), [strings.drop_null()]).fetchone() == (True,)
