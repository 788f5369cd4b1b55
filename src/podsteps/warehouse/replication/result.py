"""The result of a replication."""

from dataclasses import dataclass, field

from podsteps.formatting import format_count


@dataclass
class ReplicatedTable:
    """One table of a replication.

    Attributes:
        table: The copy, as `SCHEMA.NAME`.
        rows: The source's rows, whether or not they changed the copy.
        inserted: The rows that were added, or whose key returned after it was marked as deleted.
        updated: The rows that were changed.
        deleted: The rows that were removed, or marked as deleted.
        zero_dates: The source's MySQL zero dates, which are null in the copy.
    """

    table: str
    rows: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    zero_dates: int = 0

    def __str__(self) -> str:
        names = ("inserted", "updated", "deleted")
        changes = ", ".join(f"{count:,} {name}" for name in names if (count := getattr(self, name)))
        zero_dates = f" Read {format_count(self.zero_dates, 'zero date')} as null." if self.zero_dates else ""
        return f"{self.table}: {format_count(self.rows, 'row')}, {changes or 'unchanged'}.{zero_dates}"


@dataclass
class Replicated:
    """The result of a committed replication. `str()` gives a summary.

    Attributes:
        tables: The counts of each table, in the order of their names.
        notes: Messages about the structure, such as a column that was added or has vanished from the source.
    """

    tables: list[ReplicatedTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        heading = f"Replicated {format_count(len(self.tables), 'table')}."
        return "\n".join([heading, *map(str, self.tables), *self.notes])
