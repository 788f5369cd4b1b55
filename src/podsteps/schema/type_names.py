"""The PostgreSQL types that the `types` option accepts."""

import re

from podsteps.errors import PermanentError, unknown

TYPES = (
    *("text", "boolean", "smallint", "integer", "bigint", "numeric", "real", "double precision"),
    *("date", "time", "timestamp", "timestamptz", "interval", "jsonb", "bytea", "uuid"),
)

ALIASES = {
    "string": "text",
    "str": "text",
    "varchar": "text",
    "bool": "boolean",
    "int": "integer",
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "decimal": "numeric",
    "float": "double precision",
    "double": "double precision",
    "float8": "double precision",
    "datetime": "timestamp",
    "timestamp with time zone": "timestamptz",
    "json": "jsonb",
}

SIZED_TYPE = re.compile(r"(numeric|decimal) ?\( ?([0-9]{1,3}) ?(?:, ?([0-9]{1,3}) ?)?\)")


def normalize_type_name(type_name: str) -> str:
    """Return the canonical spelling of `type_name`, or raise PermanentError if it is not accepted."""
    name = " ".join(type_name.lower().split())
    if sized := SIZED_TYPE.fullmatch(name):
        return f"numeric({sized[2]},{sized[3] or 0})"
    if (name := ALIASES.get(name, name)) not in TYPES:
        raise PermanentError(unknown("type", name, TYPES))
    return name
