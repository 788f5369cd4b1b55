"""The table `podsteps.ledger_files`: one record for each file that a table has had."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from podsteps.sources.files.discovery import File
from podsteps.warehouse import ledger
from podsteps.warehouse.database import Database
from podsteps.warehouse.target import Target

COLUMN_TYPES = {
    "path": "text",
    "listed_path": "text",
    "size": "bigint",
    "modified_at": "timestamptz",
    "version": "text",
    "content_hash": "text",
    "has_rows": "boolean",
    "reset_id": "bigint",
}
COLUMNS = ", ".join(COLUMN_TYPES)


class FileRecord(NamedTuple):
    path: str  # The value of `_source_file`.
    listed_path: str  # The same, but for an archive's member it ends in the pattern that selected it.
    # These three are those of the listed file.
    size: int | None
    modified_at: datetime | None
    version: str | None
    content_hash: str  # The SHA-256 of the decompressed content.
    has_rows: bool
    reset_id: int  # The result of `get_reset_id` when the rows were loaded.

    def matches_listing(self, file: File) -> bool:
        return (self.size, self.version) == (file.size, file.version)


def ensure_table(database: Database) -> None:
    definitions = ", ".join(f"{name} {data_type} not null" for name, data_type in COLUMN_TYPES.items())
    statement = (
        f"create table podsteps.ledger_files (relation regclass, {definitions}, primary key (relation, path))"
    )
    ledger.ensure_feature_table(database, ledger.FILES_TABLE, statement)


def get_reset_id(target: Target) -> int:
    """Return a number that increases when `target` is replaced, or `detect_truncation` finds it emptied."""
    return max(target.state.truncated_after_id, ledger.get_last_replace_id(target.database, target.oid))


def read_records(target: Target) -> list[FileRecord]:
    if not target.state.tracks_files:  # After a restore, a dropped table's oid may be that of another.
        return []
    query = f"select {COLUMNS} from podsteps.ledger_files where relation = %s::oid"
    return list(map(FileRecord._make, target.database.execute(query, target.oid).fetchall()))


def write_records(target: Target, records: Collection[FileRecord]) -> None:
    """Insert `records`, or overwrite those with the same path."""
    if records:
        arrays = ", ".join(f"%s::{data_type}[]" for data_type in COLUMN_TYPES.values())
        target.database.execute(
            f"insert into podsteps.ledger_files (relation, {COLUMNS}) "
            f"select %s::oid, * from unnest({arrays}) "
            "on conflict (relation, path) do update "
            f"set ({COLUMNS}) = ({', '.join(f'excluded.{name}' for name in COLUMN_TYPES)})",
            target.oid,
            *map(list, zip(*records, strict=True)),
        )


def delete_records(target: Target, paths: Collection[str]) -> None:
    statement = "delete from podsteps.ledger_files where relation = %s::oid and path = any(%s)"
    target.database.execute(statement, target.oid, list(paths))


def delete_orphaned_records(target: Target) -> None:
    """Delete the records of dropped tables, and any under the oid of `target`, which has had no file yet."""
    target.database.execute(
        "delete from podsteps.ledger_files "
        "where relation = %s::oid or not exists (select from pg_class where oid = relation)",
        target.oid,
    )
