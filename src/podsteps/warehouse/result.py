"""The result of one table's load."""

from dataclasses import dataclass, field

# Attributes of `Loaded` that are also columns of the ledger.
COUNT_FIELDS = ("inserted", "updated", "deleted", "stale", "quarantined")


@dataclass
class Loaded:
    """The result of a committed load. `str()` gives a summary.

    Attributes:
        table: The table, as `SCHEMA.NAME`.
        rows: The input's rows that were not quarantined, whether or not they changed the table.
        inserted: The rows that were added. In `history`, the first versions of new keys.
        updated: The rows that were changed. In `history`, the later versions.
        quarantined: The rows that failed a check, and went to `TABLE_quarantine`.
        repeated: True if an earlier run of this task had already appended the rows, or loaded the files.
        deleted: The rows that were removed. In `history`, the keys that `delete_missing` ended.
        stale: The rows that were ignored because their key has a higher version.
        null_markers: The cells, such as `N/A`, that were loaded as null.
        notes: The reader's messages about lines that it skipped, such as titles.
        has_no_new_files: True if `new_files` found nothing to load. The task then announces no asset.
        loaded_files: With `new_files`, the files that were loaded.
        known_files: With `new_files`, the files that an earlier load has had.
        deferred_files: With `new_files`, the files that may be incomplete, and are left for the next load.
    """

    table: str
    rows: int = 0
    inserted: int = 0
    updated: int = 0
    quarantined: int = 0
    repeated: bool = False
    deleted: int = 0
    stale: int = 0
    null_markers: int = 0
    notes: list[str] = field(default_factory=list)
    has_no_new_files: bool = False
    loaded_files: int = 0
    known_files: int = 0
    deferred_files: int = 0

    def __str__(self) -> str:
        rows = f"{self.rows:,} row{'' if self.rows == 1 else 's'}"
        if self.repeated and not self.has_no_new_files:
            return f"An earlier try already appended these {rows} to {self.table}."
        details = ", ".join(f"{count:,} {name}" for name in COUNT_FIELDS if (count := getattr(self, name)))
        lines = [f"Loaded {rows} into {self.table}: {details or 'none written'}."]
        if self.has_no_new_files:
            lines = [f"No new files for {self.table}."]
        if self.loaded_files or self.known_files or self.deferred_files:
            lines.append(
                f"Files: {self.loaded_files:,} loaded, {self.known_files:,} known, "
                f"{self.deferred_files:,} deferred."
            )
        lines += self.notes
        if count := self.null_markers:
            lines.append(f"Read {count:,} null marker{'' if count == 1 else 's'} as null.")
        return "\n".join(lines)
