"""The state that is stored for each table between loads, as JSON in `podsteps.ledger_memory`."""

import msgspec
from msgspec import field

from podsteps.schema.source_values import Header
from podsteps.warehouse.cursor_values import CursorOrder
from podsteps.warehouse.database import Database

SOURCE_FILE = "_source_file"  # The column that `new_files` adds.


class TableState(msgspec.Struct):
    """Each `name` is a key of the stored JSON, and must never change."""

    # The column of each source header.
    column_names: list[tuple[Header, str]] = field(name="names", default_factory=list)
    # Each column's date order, decimal marks and currency, as an encoded `Conventions`.
    value_formats: dict[str, str] = field(name="readings", default_factory=dict)
    # Each column's earliest year, for two-digit years.
    first_years: dict[str, int] = field(name="first_years", default_factory=dict)
    # The types that the loader inferred, and may therefore widen.
    inferred_types: dict[str, str] = field(name="inferred", default_factory=dict)
    # The types that the option `types` declared, and may change.
    declared_types: dict[str, str] = field(name="declared", default_factory=dict)
    # The cursor column and its highest value.
    cursor: tuple[str, str] | None = field(name="cursor", default=None)
    # How all stored values of the cursor compare, if that is known.
    cursor_order: CursorOrder | None = field(name="cursor_order", default=None)
    # The key by which the mode `history` versions the table.
    history_key: list[str] = field(name="history_key", default_factory=list)
    # The last value of the option `partial`: whether records are patches.
    is_partial: bool | None = field(name="partial", default=None)
    # The top-level fields that every record has had.
    common_fields: list[str] | None = field(name="record_fields", default=None)
    # The columns that records have filled.
    record_columns: list[str] = field(name="record_columns", default_factory=list)
    # The text columns that have had only blank cells and null markers.
    untyped_columns: list[str] = field(name="untyped", default_factory=list)
    # The id of the last ledger entry before the latest detected truncation.
    truncated_after_id: int = field(name="truncated_after", default=0)
    # The Unix time since which every load has had the option `new_files`. None if the last one had not.
    records_files_since: float | None = field(name="new_files_since", default=None)

    @property
    def tracks_files(self) -> bool:
        """True if any load has had the option `new_files`, so that the column SOURCE_FILE is the loader's."""
        return SOURCE_FILE in self.declared_types


def read_table_state(database: Database, oid: int) -> TableState:
    stored = database.fetch_value(
        "select memory::text from podsteps.ledger_memory where relation = %s::oid", oid
    )
    return msgspec.json.decode(stored, type=TableState) if stored else TableState()


def write_table_state(database: Database, oid: int, state: TableState) -> None:
    database.execute(
        "insert into podsteps.ledger_memory as old values (%s::oid, %s::jsonb) on conflict (relation) "
        "do update set memory = excluded.memory where old.memory <> excluded.memory",
        oid,
        msgspec.json.encode(state).decode(),
    )
