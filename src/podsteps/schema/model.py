"""The columns of a source, with the database types that Arrow's own types cannot express.

A `Schema` travels as the field metadata of an Arrow schema, which Parquet stores too. A step can change a
column and keep its metadata, so the loader checks each database type against the values before it uses it.
"""

from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from podsteps.schema.database_types import DatabaseType, parse_database_type

DATABASE_TYPE_KEY = b"podsteps.database_type"
# The Arrow type at the time of the annotation. A cast to another type invalidates the annotation.
ARROW_TYPE_KEY = b"podsteps.arrow_type"


@dataclass(frozen=True)
class Column:
    """One column of a source. Without a `database_type`, the loader infers one from the values."""

    name: str
    arrow_type: pa.DataType
    database_type: DatabaseType | None = None

    @classmethod
    def from_arrow(cls, field: pa.Field) -> Self:
        """Read `field`, ignoring an annotation that is malformed or was written for another Arrow type."""
        metadata = field.metadata or {}
        if DATABASE_TYPE_KEY not in metadata or metadata.get(ARROW_TYPE_KEY) != _encode_type(field.type):
            return cls(field.name, field.type)
        type_name = metadata[DATABASE_TYPE_KEY].decode(errors="replace")
        return cls(field.name, field.type, parse_database_type(type_name))

    def to_arrow(self) -> pa.Field:
        return annotate_field(pa.field(self.name, self.arrow_type), self.database_type)


@dataclass(frozen=True)
class Schema:
    """The columns of a source, in order."""

    columns: tuple[Column, ...]

    @classmethod
    def from_arrow(cls, schema: pa.Schema) -> Self:
        return cls(tuple(map(Column.from_arrow, schema)))

    def to_arrow(self) -> pa.Schema:
        return pa.schema(column.to_arrow() for column in self.columns)


def annotate_field(field: pa.Field, database_type: DatabaseType | None) -> pa.Field:
    """Return `field` with its annotation replaced, or removed for None. Other metadata is preserved."""
    metadata = {
        key: value
        for key, value in (field.metadata or {}).items()
        if key not in (DATABASE_TYPE_KEY, ARROW_TYPE_KEY)
    }
    if database_type:
        metadata |= {DATABASE_TYPE_KEY: str(database_type).encode(), ARROW_TYPE_KEY: _encode_type(field.type)}
    return field.with_metadata(metadata) if metadata else field.remove_metadata()


def _encode_type(arrow_type: pa.DataType) -> bytes:
    """Identify `arrow_type` regardless of its memory layout, and of the names that Parquet gives to items."""
    if pa.types.is_dictionary(arrow_type):
        return _encode_type(arrow_type.value_type)
    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        return b"list<%b>" % _encode_type(arrow_type.value_type)
    return b"string" if arrow_type in (pa.large_string(), pa.string_view()) else str(arrow_type).encode()
