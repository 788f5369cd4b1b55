"""What `read_sql` and replication need from a source database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

type Parameters = Sequence[Any] | Mapping[str, Any] | None
# Inclusive bounds of a table's integer key. The ranges are sorted and disjoint.
type KeyRanges = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class SourceTable:
    name: str
    schema: str | None = None  # None in a database without schemas.
    is_in_default_schema: bool = True
    is_view: bool = False

    def __str__(self) -> str:
        return self.name if self.is_in_default_schema else f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class SourceColumn:
    name: str
    type: str  # The PostgreSQL type that holds every value exactly. It is interpolated into SQL.
    detail: Any = None  # Whatever else the adapter needs to read the column.


@dataclass(frozen=True)
class TableDefinition:
    table: SourceTable
    columns: tuple[SourceColumn, ...]
    key: tuple[str, ...] = ()  # The primary key's columns, which hold no null. Empty if there is none.


class RowBatch(NamedTuple):
    # One for each column, in a form that `warehouse.binary.encode_rows` accepts for the column's type.
    arrays: list[pa.Array]
    zero_date_count: int = 0  # The MySQL zero dates that became null.


class QueryResult(NamedTuple):
    schema: pa.Schema  # With each column's database type, as `Schema.to_arrow` gives it.
    batches: Iterator[pa.RecordBatch]


@dataclass
class Adapter(ABC):
    """A read-only session, all of whose reads see one snapshot. It needs only the SELECT privilege.

    Every method raises only `PodstepsError` and its subclasses, also while its result is iterated, so that
    no error of a source is mistaken for one of the warehouse.

    Attributes:
        name: The source in messages, such as "the connection 'shop'".
        location: Identifies the database, and holds no credential: `host:port/database`, or a file's path.
        notes: Messages for the result of a replication.
    """

    name: str
    location: str
    notes: list[str] = field(default_factory=list, kw_only=True)

    @abstractmethod
    def read_query(self, query: Any, parameters: Parameters) -> QueryResult:
        """Run one statement, with `parameters` bound to `%s` or `%(name)s`."""

    @abstractmethod
    def list_tables(self) -> list[SourceTable]:
        """Return the tables and views, without the database's own."""

    @abstractmethod
    def describe_tables(self, tables: Sequence[SourceTable]) -> list[TableDefinition]:
        """Return the definition of each of `tables`. Refuse no column here, since it may be excluded."""


class BatchAdapter(Adapter):
    """An adapter whose rows pass through Arrow."""

    @abstractmethod
    def read_table(self, definition: TableDefinition, ranges: KeyRanges | None = None) -> Iterator[RowBatch]:
        """Yield the rows in any order, in non-empty batches of a few megabytes.

        `definition` may have only some of the described columns. With `ranges`, its key is one integer
        column, and the rows outside them may be omitted. There may be thousands of ranges.
        """
