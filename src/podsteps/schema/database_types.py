"""The PostgreSQL types that a source can declare for a column."""

import re
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from podsteps.schema.type_names import TYPES

INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
# Types without a B-tree operator class, which therefore cannot be part of a key.
INCOMPARABLE_TYPES = frozenset(
    {"json", "jsonpath", "xml", "point", "line", "lseg", "box", "path", "polygon", "circle"}
)
# Types whose values a source provides as PostgreSQL's text representation.
STRING_TYPES = frozenset(
    {
        *("text", "character varying", "character", "uuid", "jsonb", "interval", "timetz"),
        *("inet", "cidr", "macaddr", "macaddr8", "bit", "bit varying", "tsvector", "tsquery", "pg_lsn"),
        *(f"{subtype}range" for subtype in ("int4", "int8", "num", "date", "ts", "tstz")),
        *(f"{subtype}multirange" for subtype in ("int4", "int8", "num", "date", "ts", "tstz")),
        *INCOMPARABLE_TYPES,
    }
)
SHORT_NAMES = {
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "time without time zone": "time",
    "time with time zone": "timetz",
}
# For each type that takes a length or a precision, the values that PostgreSQL allows.
MODIFIER_RANGES = {
    **dict.fromkeys(("character varying", "character", "bit varying", "bit"), range(1, (10 << 20) + 1)),
    **dict.fromkeys(("time", "timetz", "timestamp", "timestamptz", "interval"), range(7)),
    "numeric": range(1, 1001),
}
TYPE_PATTERN = re.compile(r"([a-z0-9_ ]+)(?:\(([0-9]{1,8}(?:,[0-9]{1,4})?)\)([a-z ]*))?(\[\])?")


class DatabaseType(msgspec.Struct, frozen=True):
    """A built-in PostgreSQL type. `str` gives its SQL, such as `numeric(10,2)[]`."""

    name: str
    modifiers: tuple[int, ...] = ()  # A length, a precision, or a precision and a scale.
    is_array: bool = False

    def __str__(self) -> str:
        modifiers = f"({','.join(map(str, self.modifiers))})" if self.modifiers else ""
        return f"{self.name}{modifiers}{'[]' if self.is_array else ''}"

    @property
    def element_type(self) -> DatabaseType:
        return replace(self, is_array=False)

    @property
    def inferred_type(self) -> str:
        """The type that the loader infers for the same values if they have no annotation."""
        if self.is_array:
            return "jsonb"
        if self.name in STRING_TYPES:
            return "text"
        return "bigint" if self.name in INTEGER_BITS else self.name

    @property
    def value_type(self) -> str:
        """The key of `ARROW_TYPES` to which values are converted for a column of this type."""
        return "text" if self.is_array or self.name in STRING_TYPES else self.name

    @property
    def is_comparable(self) -> bool:
        return self.name not in INCOMPARABLE_TYPES

    def contains(self, other: DatabaseType | None) -> bool:
        """Return True if every value of `other` is also a value of this type."""
        return get_common_type(self, other) == self


@lru_cache(maxsize=4096)
def parse_database_type(type_name: str) -> DatabaseType | None:
    """Parse the output of `format_type` or of `str`. Return None unless it is a valid, supported type.

    The name can come from the metadata of any Parquet file, and the result is interpolated into SQL.
    """
    if not (match := TYPE_PATTERN.fullmatch(type_name)):
        return None
    name = match[1] + (match[3] or "")
    name = "interval" if name.startswith("interval ") else SHORT_NAMES.get(name, name)
    modifiers = tuple(map(int, match[2].split(","))) if match[2] else ()
    is_array = bool(match[4])
    # An array of boxes has its own delimiter, so the loader's array literals would be invalid.
    is_supported = (name in STRING_TYPES or name in TYPES) and not (name == "box" and is_array)
    if is_supported and _has_valid_modifiers(name, modifiers):
        return DatabaseType(name, modifiers, is_array)
    return None


def _has_valid_modifiers(name: str, modifiers: tuple[int, ...]) -> bool:
    if not modifiers:
        return name not in ("character", "bit")  # In SQL these would mean a length of 1.
    if modifiers[0] not in MODIFIER_RANGES.get(name, ()):
        return False
    return len(modifiers) == 2 and modifiers[1] <= modifiers[0] if name == "numeric" else len(modifiers) == 1


def get_common_type(first: DatabaseType | None, second: DatabaseType | None) -> DatabaseType | None:
    """Return the narrowest type of the same family that holds the values of both, or None."""
    if not first or not second or first.is_array != second.is_array:
        return None
    if first == second:
        return first
    if first.name in INTEGER_BITS and second.name in INTEGER_BITS:
        return replace(first, name=max(first.name, second.name, key=INTEGER_BITS.__getitem__))
    if first.name != second.name or first.name in ("character", "bit"):  # A greater length would pad values.
        return None
    if not first.modifiers or not second.modifiers:
        return replace(first, modifiers=())
    if first.name != "numeric":
        return replace(first, modifiers=max(first.modifiers, second.modifiers))
    scale = max(first.modifiers[1], second.modifiers[1])
    precision = scale + max(digits - decimals for digits, decimals in (first.modifiers, second.modifiers))
    return replace(first, modifiers=(precision, scale) if precision in MODIFIER_RANGES["numeric"] else ())
