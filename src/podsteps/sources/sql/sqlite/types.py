"""Chooses each column's PostgreSQL type from its declared type and its stored values.

SQLite enforces no declared type. An aggregate scan finds the storage classes of each column, which give a
list of candidate types. A candidate that they do not prove is tested by converting the column's values.
"""

import re
import sqlite3
from collections.abc import Mapping
from itertools import batched
from typing import Any, NamedTuple

from podsteps.schema.database_types import INTEGER_BITS, DatabaseType, parse_database_type
from podsteps.sources.sql.python_rows import batch_columns
from podsteps.sources.sql.python_values import InexactValueError, Values, convert_values
from podsteps.sources.sql.sqlite.session import InvalidTextError, quote_identifier, select_rows

TEXT, BYTEA, NUMERIC, DOUBLE, BIGINT = map(
    DatabaseType, ("text", "bytea", "numeric", "double precision", "bigint")
)
# The types that a declared type suggests, in order of preference. The first pattern that matches applies.
DECLARED_TYPES = {
    r"^bool(ean)?$|^bit$": ("boolean",),
    r"^(tinyint|smallint|int2)$": tuple(INTEGER_BITS),
    r"^(int|integer|mediumint|int4)$": ("integer", "bigint"),
    r"\b(big|small|tiny|medium|u)?int(eger|\d+)?\b": ("bigint",),
    r"^(numeric|decimal|dec|number|money)$": ("numeric",),
    r"real|floa|doub": ("double precision",),
    r"^date$": ("date", "timestamp", "timestamptz"),
    r"^timestamptz$|^timestamp with time zone$|^datetimeoffset$": ("timestamptz", "timestamp"),
    r"^(small)?datetime|^timestamp": ("timestamp", "timestamptz"),
    r"^time$": ("time",),
    r"^(uuid|guid|uniqueidentifier)$": ("uuid",),
    r"^jsonb?$": ("json",),
    r"char": ("character varying",),
    r"blob|binary|bytea": ("bytea",),
}
DECLARATION = re.compile(r"([^(]*)(?:\(\s*([0-9]+)\s*(?:,\s*([0-9]+)\s*)?\))?")
# The aggregate that decides a type. An integer is folded onto 0 and above, so that one maximum suffices.
# A column's own collation may exist only in the application that wrote the file.
AGGREGATES = {
    **dict.fromkeys(("smallint", "integer"), "max(max({0} collate binary, ~{0}))"),
    "character varying": "max(length({0}))",
    "json": "min(json_valid({0})) filter (where {0} is not null)",
}
TYPES_STORED_AS_TEXT = ("date", "time", "timestamp", "timestamptz", "uuid", "json", "character varying")
COLUMNS_PER_SCAN = 900  # A result has at most 2,000 columns.


class ColumnType(NamedTuple):
    database_type: DatabaseType
    storage_classes: frozenset[str]  # The results of `typeof` for the column's values.


def choose_types(
    connection: sqlite3.Connection, relation: str, declared_types: Mapping[str, str]
) -> dict[str, ColumnType]:
    """Return the type of each column of `relation`, a quoted name, in `declared_types`."""
    candidates: dict[str, list[DatabaseType]] = {}
    classes: dict[str, frozenset[str]] = {}
    for names in batched(declared_types, COLUMNS_PER_SCAN, strict=False):
        suggestions = [_list_suggested_types(declared_types[name]) for name in names]
        aggregates = ", ".join(map(_format_aggregates, names, suggestions, strict=True))
        results = batched(
            connection.execute(f"select {aggregates} from {relation}").fetchone(), 2, strict=True
        )
        for name, suggested_types, (class_names, measure) in zip(names, suggestions, results, strict=True):
            classes[name] = frozenset(class_names.split(",") if class_names else ())
            candidates[name] = _list_candidates(suggested_types, classes[name] - {"null"}, measure)
    while undecided := {name: types for name, types in candidates.items() if len(types) > 1}:
        _test_candidates(connection, relation, undecided)
    return {name: ColumnType(types[0], classes[name]) for name, types in candidates.items()}


def _list_suggested_types(declared_type: str) -> list[DatabaseType]:
    match = DECLARATION.match(declared_type.lower())
    assert match
    name, size, scale = " ".join(match[1].split()), match[2], match[3] or 0
    type_names = next((names for pattern, names in DECLARED_TYPES.items() if re.search(pattern, name)), ())
    if type_names == ("numeric",):
        return [*filter(None, [parse_database_type(f"numeric({size},{scale})")]), NUMERIC]
    if type_names == ("character varying",):  # Also for CHAR(n), whose values PostgreSQL would pad.
        return [*filter(None, [parse_database_type(f"character varying({size})")])]
    return [*map(DatabaseType, type_names)]


def _format_aggregates(name: str, suggested_types: list[DatabaseType]) -> str:
    column = quote_identifier(name)
    measure = AGGREGATES.get(suggested_types[0].name, "null") if suggested_types else "null"
    return f"group_concat(distinct typeof({column})), {measure.format(column)}"


def _list_candidates(
    suggested: list[DatabaseType], classes: frozenset[str], measure: Any
) -> list[DatabaseType]:
    """Return the types to test in order, of which the last holds every value.

    `measure` is the result of the first suggested type's aggregate, if it has one.
    """
    first = suggested[0] if suggested else TEXT
    if not classes:
        return [first]
    if classes == {"blob"}:
        return [BYTEA]
    if classes == {"text"} and first.name in TYPES_STORED_AS_TEXT:
        if first.name not in AGGREGATES:
            return [*suggested, TEXT]
        return [first if (measure if first.name == "json" else measure <= first.modifiers[0]) else TEXT]
    if not classes <= {"integer", "real"}:
        return [TEXT]
    if first.name == "numeric":
        return suggested
    if classes == {"real"}:
        return [DOUBLE]
    if "real" in classes or first == DOUBLE:
        return [DOUBLE, NUMERIC]
    if first.name in ("smallint", "integer"):
        return [next(type_ for type_ in suggested if measure.bit_length() < INTEGER_BITS[type_.name])]
    return [first, BIGINT] if first.name == "boolean" else [BIGINT]


def _test_candidates(
    connection: sqlite3.Connection, relation: str, candidates: Mapping[str, list[DatabaseType]]
) -> None:
    """Reduce each list to its first type if that holds every value. Otherwise remove that type."""
    fitting_names = set(candidates)
    try:
        rows = select_rows(connection, relation, [*candidates])
        for batch in batch_columns(rows):
            for (name, types), values in zip(candidates.items(), batch, strict=True):
                if name in fitting_names and not _can_convert(values, types[0]):
                    fitting_names.remove(name)
            if not fitting_names:
                break
    except InvalidTextError as error:  # Only reading refuses the column, since it may be excluded.
        candidates[error.column_name][:] = [TEXT]
        return
    for name, types in candidates.items():
        types[:] = types[:1] if name in fitting_names else types[1:]


def _can_convert(values: Values, database_type: DatabaseType) -> bool:
    try:
        convert_values(values, database_type)
    except InexactValueError:
        return False
    return True
