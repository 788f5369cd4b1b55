"""Checking in Arrow that values fit a database type. PostgreSQL checks the types that this module cannot."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import to_numpy
from podsteps.schema.database_types import STRING_TYPES, DatabaseType
from podsteps.schema.source_values import Values
from podsteps.schema.types import ARROW_TYPES
from podsteps.schema.values import numbers

LOCALLY_VALIDATED_STRING_TYPES = ("text", "character varying", "character", "uuid")
UUID_PATTERN = "^[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}$"
# Matches a decimal literal, and captures it without the zeros that need no digit of a numeric(p,s).
SIGNIFICANT_DIGITS = r"^-?0*([0-9]*)(?:(\.[0-9]*?)0*)?$"


def can_validate_locally(database_type: DatabaseType) -> bool:
    name = database_type.name
    return not database_type.is_array and (name not in STRING_TYPES or name in LOCALLY_VALIDATED_STRING_TYPES)


def needs_validation(values: Values) -> bool:
    """Return True if `is_valid_array` has to read `values` to confirm their annotation."""
    database_type = values.database_type
    if not database_type or not can_validate_locally(database_type):
        return False
    return not _is_implied(database_type, values.array.type)


def _is_implied(database_type: DatabaseType, arrow_type: pa.DataType) -> bool:
    """Return True if every possible value of `arrow_type` fits `database_type`."""
    if database_type.name in ("smallint", "integer"):
        return bool(arrow_type == ARROW_TYPES[database_type.name])
    if database_type.name == "numeric" and pa.types.is_decimal(arrow_type):
        return database_type.contains(DatabaseType("numeric", (arrow_type.precision, arrow_type.scale)))
    return not database_type.modifiers and database_type.name != "uuid"


def is_valid_array(database_type: DatabaseType, array: pa.Array, *, ignore_case: bool = False) -> bool:
    """Return True if a column of `database_type` stores every value of `array` unchanged.

    `ignore_case` also accepts upper-case UUIDs, which PostgreSQL returns in lower case.
    """
    if array.null_count == len(array) or _is_implied(database_type, array.type):
        return True
    try:
        array = array.drop_null().cast(ARROW_TYPES[database_type.value_type])
        match database_type.name, database_type.modifiers:
            case "uuid", _:
                is_uuid = pc.match_substring_regex(array, UUID_PATTERN, ignore_case=ignore_case)
                return bool(pc.all(is_uuid).as_py())
            case "character varying", (length,):
                return bool(pc.max(pc.utf8_length(array)).as_py() <= length)
            case "character", (length,):
                return bool((to_numpy(pc.utf8_length(array), np.int32) == length).all())
            case "numeric", (precision, scale):
                literals = pc.replace_substring_regex(array, SIGNIFICANT_DIGITS, r"\1\2")
                integer_digits, fraction_digits = numbers.count_digits(literals)
                return integer_digits <= precision - scale and fraction_digits <= scale
            case _, (precision,):  # Of a time or a timestamp, whose values are microseconds.
                return not (to_numpy(array, np.int64) % 10 ** (6 - precision)).any()
    except ValueError, pa.ArrowNotImplementedError:
        return False
    return True
