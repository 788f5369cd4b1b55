"""The interface of a table's reader."""

from abc import ABC, abstractmethod
from collections.abc import Buffer, Iterator, Mapping

from podsteps.schema.database_types import INTEGER_BITS
from podsteps.sources.sql.adapter import TableDefinition
from podsteps.warehouse.replication.checksums import HASH_SHIFT, RANGE_SHIFT, Buckets, Checksums


class TableReader(ABC):
    def __init__(self, definition: TableDefinition) -> None:
        self.definition = definition
        columns = {column.name: column for column in definition.columns}
        self.key_columns = tuple(columns[name] for name in definition.key)
        self.has_ranges = len(self.key_columns) == 1 and self.is_integer_type(self.key_columns[0].type)
        self.min_shift = RANGE_SHIFT if self.has_ranges else HASH_SHIFT
        self.zero_date_count = 0

    def is_integer_type(self, type_name: str) -> bool:
        """Return True if a key of `type_name` is its own ordinal, so that a bucket is a range of keys."""
        return type_name in INTEGER_BITS

    def format_copy_condition(self, buckets: Buckets, key_types: Mapping[str, str]) -> str | None:
        """Return SQL that finds the rows of hashed `buckets` in the copy `t`, if there is any.

        `key_types` has the name and the type of each column of the copy's key.
        """
        return None

    @abstractmethod
    def get_checksums(self, shift: int = 0) -> Checksums:
        """Return the table's checksums, with at least `shift`. They are computed on the first call."""

    @abstractmethod
    def read_rows(self, buckets: Buckets | None = None) -> Iterator[Buffer]:
        """Yield the rows in `buckets`, by default all, as a complete binary COPY stream."""

    @abstractmethod
    def read_keys(self) -> Iterator[Buffer]:
        """Yield every row's key, as a complete binary COPY stream."""
