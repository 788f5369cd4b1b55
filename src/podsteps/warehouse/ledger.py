"""The ledger's tables, and its entries: one for each committed load.

Tables are referred to as `regclass`, which follows a rename, survives a dump and restore,
and distinguishes a new table from a dropped one of the same name.
"""

from dataclasses import asdict
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from podsteps.errors import PermanentError
from podsteps.task import Task
from podsteps.warehouse.catalog import LEDGER_SCHEMA, Table, ensure_schema, find_table_oid
from podsteps.warehouse.database import Database, format_column_list, open_transaction, translate_errors
from podsteps.warehouse.locks import ExclusiveLocks, retry_lock_timeouts
from podsteps.warehouse.result import COUNT_FIELDS, Loaded

if TYPE_CHECKING:
    from podsteps.warehouse.digest import Digest

FORMAT_VERSION = 1
TABLES = [Table(LEDGER_SCHEMA, name) for name in ("ledger_format", "ledger", "ledger_memory")]
FILES_TABLE = Table(LEDGER_SCHEMA, "ledger_files")  # Created by the first load with `new_files`.
CREATE_TABLES = f"""
    create table podsteps.ledger_format as select {FORMAT_VERSION} as version;
    create table podsteps.ledger (
        id bigint generated always as identity primary key,
        table_name text not null,
        relation regclass,
        mode text not null,
        source text not null,
        rows bigint not null,
        inserted bigint not null,
        updated bigint not null,
        quarantined bigint not null,
        dag_id text,
        run_id text,
        task_id text,
        map_index integer,
        digest text,
        started_at timestamptz not null default now(),
        finished_at timestamptz not null default clock_timestamp()
    );
    create index on podsteps.ledger (relation, run_id);
    create table podsteps.ledger_memory (relation regclass primary key, memory jsonb not null)
"""
# The columns that the ledger of 0.1.0 lacks. They are nullable, so that a release can be rolled back.
ADD_COLUMNS = """
    alter table podsteps.ledger
        add if not exists deleted bigint,
        add if not exists stale bigint,
        add if not exists logical_date timestamptz,
        add if not exists column_types jsonb
"""
ADD_INDEXES = """
    create index if not exists ledger_by_id on podsteps.ledger (relation, id);
    create index if not exists ledger_by_logical_date on podsteps.ledger (relation, logical_date)
"""
HAS_COLUMNS = (
    "select true from pg_attribute where attrelid = 'podsteps.ledger'::regclass and attname = 'stale'"
)


class AppendEntry(NamedTuple):
    """The ledger's entry of a task's append."""

    id: int
    row_count: int
    digest: str
    column_types: list[tuple[str, str]] | None


def has_ledger(database: Database) -> bool:
    """Return True if the warehouse has a ledger. Raise PermanentError if its format is unsupported."""
    if not find_table_oid(database, TABLES[0]):
        return False
    if (version := database.fetch_value("select max(version) from podsteps.ledger_format")) != FORMAT_VERSION:
        raise PermanentError(
            f"The warehouse's ledger has format {version}, and this podsteps supports only format "
            f"{FORMAT_VERSION}. Upgrade podsteps."
        )
    return True


def ensure_tables(database: Database, url: str | None) -> None:
    """Create the ledger, or add the columns that it lacks."""
    if not has_ledger(database):
        database.acquire_advisory_lock("ledger")
        if not has_ledger(database):
            ensure_schema(database, LEDGER_SCHEMA)
            database.connection.execute(f"{CREATE_TABLES}; {ADD_COLUMNS}; {ADD_INDEXES}")
    if not database.fetch_value(HAS_COLUMNS):
        # In a transaction of its own, so that the ledger is not locked for as long as this load takes.
        with open_transaction(url) as migration:
            retry_lock_timeouts(migration, lambda: _add_columns(migration))


def ensure_feature_table(database: Database, table: Table, statements: str) -> None:
    """Run `statements`, which create `table` beside the ledger, unless it exists."""
    if not find_table_oid(database, table):
        database.acquire_advisory_lock(f"table {table.sql}")
        with translate_errors(f"Cannot create {table}. Run one such load as the ledger's owner"):
            if not find_table_oid(database, table):
                database.connection.execute(statements.encode())


def _add_columns(database: Database) -> None:
    with translate_errors("Cannot add this version's columns to podsteps.ledger. Run one load as its owner"):
        if not database.fetch_value(HAS_COLUMNS):
            ExclusiveLocks(database).execute_statement(ADD_COLUMNS)
            database.connection.execute(ADD_INDEXES)


def get_last_id(database: Database, oid: int | None) -> int | None:
    last_id: int | None = database.fetch_value(
        "select max(id) from podsteps.ledger where relation = %s::oid", oid
    )
    return last_id


def get_last_replace_id(database: Database, oid: int | None) -> int:
    """Return the id of the table's last entry of the mode `replace`, or 0."""
    query = "select max(id) from podsteps.ledger where relation = %s::oid and mode = 'replace'"
    return database.fetch_value(query, oid) or 0


def get_last_mode(database: Database, oid: int | None, *, ignored: list[str]) -> str | None:
    """Return the mode of the table's last entry whose mode is not in `ignored`."""
    mode_name: str | None = database.fetch_value(
        "select mode from podsteps.ledger where relation = %s::oid and mode <> all(%s) "
        "order by id desc limit 1",
        oid,
        ignored,
    )
    return mode_name


def find_appends(database: Database, oid: int | None, task: Task) -> list[AppendEntry]:
    """Return the task's appends for its logical date or in its run, the latest first."""
    rows = database.execute(
        "select id, rows, digest, column_types from podsteps.ledger "
        "where relation = %s::oid and digest is not null and rows > 0 "
        "and (dag_id, task_id, map_index) = (%s, %s, %s) "
        "and (logical_date = %s::timestamptz or (logical_date is null and run_id = %s)) order by id desc",
        *(oid, task.dag_id, task.task_id, task.map_index, task.logical_date, task.run_id),
    )
    return [AppendEntry(*row) for row in rows]


def has_task_entry(database: Database, oid: int | None, task: Task | None) -> bool:
    """Return True if `task` has already loaded the table in its run."""
    return bool(
        task
        and database.fetch_value(
            "select true from podsteps.ledger where relation = %s::oid "
            "and (dag_id, run_id, task_id, map_index) = (%s, %s, %s, %s) limit 1",
            *(oid, task.dag_id, task.run_id, task.task_id, task.map_index),
        )
    )


def has_deleted_since(database: Database, oid: int | None, entry_id: int, mode_names: list[str]) -> bool:
    """Return True if a load may have deleted rows after the entry `entry_id`.

    An entry of 0.1.0 has no count of deleted rows, so it counts if its mode is in `mode_names`.
    """
    return bool(
        database.fetch_value(
            "select true from podsteps.ledger where relation = %s::oid and id > %s "
            "and coalesce(deleted > 0, mode = any(%s)) limit 1",
            oid,
            entry_id,
            mode_names,
        )
    )


def insert_entry(
    database: Database,
    oid: int | None,
    result: Loaded,
    *,
    mode_name: str,
    source: str,
    task: Task | None,
    digest: Digest | None,
) -> None:
    entry = {"table_name": result.table, "mode": mode_name, "source": source}
    entry |= {name: getattr(result, name) for name in ("rows", *COUNT_FIELDS)}
    if task:
        entry |= asdict(task)
    if digest:
        entry["digest"] = str(digest)
        entry["column_types"] = msgspec.json.encode(list(digest.column_types.items())).decode()
    database.execute(
        f"insert into podsteps.ledger (relation, {format_column_list(entry)}) "
        f"values (%s::oid{', %s' * len(entry)})",
        oid,
        *entry.values(),
    )
