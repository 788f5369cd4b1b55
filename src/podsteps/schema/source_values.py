"""The header and the values of a column, as its source provides them."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

    from podsteps.schema.database_types import DatabaseType

# The types that values can have besides PostgreSQL's.
CELL = "cell"  # Text that may be parsed as a number or a date.
LITERAL = "literal"  # Number literals, mixed with null markers.
STRING = "string"  # A string of a JSON file: text that is never parsed as a JSON document.


class Header(NamedTuple):
    """A column's name in its source. `repeat` distinguishes columns that have the same name."""

    path: tuple[str, ...]
    repeat: int = 0


class Values(NamedTuple):
    type: str | None  # None if the values are untyped nulls.
    array: pa.Array
    database_type: DatabaseType | None = None  # The source's annotation, not yet checked against `array`.
