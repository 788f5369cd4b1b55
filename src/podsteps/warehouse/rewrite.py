"""Replacing a table's storage without hiding its rows from older snapshots.

After TRUNCATE or ALTER TYPE, a snapshot that predates the commit finds the table empty, and so does a
running pg_dump. Only rows written by COPY FREEZE are visible to every snapshot.
"""

from collections.abc import Mapping
from contextlib import suppress
from tempfile import TemporaryFile
from typing import NamedTuple

from psycopg import errors

from podsteps.sources.postgres import flush_output
from podsteps.warehouse.database import format_column_list, quote_identifier
from podsteps.warehouse.locks import ExclusiveLocks
from podsteps.warehouse.target import Target

# Below this size a DELETE is fast, and readers need not wait for it.
TRUNCATE_ABOVE_BYTES = 32 << 20
BLOCK_BYTES = 1 << 20
OBSTACLE_QUERY = """
    select case
        when relkind <> 'r' or relispartition or exists (select from pg_inherits where inhparent = c.oid)
            then 'it is partitioned or inherited'
        when exists (select from pg_constraint where confrelid = c.oid and conrelid <> c.oid)
            then 'a foreign key refers to it'
        when exists (select from pg_trigger where tgrelid = c.oid and not tgisinternal and tgtype & 36 <> 0)
            then 'it has an INSERT or TRUNCATE trigger'
        when exists (
            select from pg_publication join pg_publication_tables p using (pubname)
            where not pubtruncate and (p.schemaname, p.tablename) = (%s, %s)
        ) then 'it is in a publication that omits TRUNCATE'
    end from pg_class c where oid = %s
"""
# Loads of one transaction share `started_at`. A dump also needs each table to agree with the ledger.
OLDER_SNAPSHOT_QUERY = """
    select a.pid from pg_stat_activity a join podsteps.ledger l on age(l.xmin) between 0 and age(backend_xmin)
    where datname = current_database() and usesysid is not null and a.pid <> pg_backend_pid()
        and l.relation = %s::oid and (
            application_name = 'pg_dump'
            or l.started_at in (select started_at from podsteps.ledger where relation <> l.relation)
        )
    limit 1
"""


class TypeChange(NamedTuple):
    type: str
    expression: str  # The new value of a stored row, as SQL.


def format_alter_statement(target: Target, changes: Mapping[str, TypeChange]) -> str:
    clauses = (
        f"alter {quote_identifier(name)} type {new.type} using {new.expression}"
        for name, new in changes.items()
    )
    return f"alter table {target.sql} {', '.join(clauses)}"


def find_obstacle(target: Target) -> str | None:
    """Return why the table's rows cannot be truncated and copied back unchanged, or None."""
    if target.has_row_security:
        return "row-level security may hide some of its rows"
    reason: str | None = target.database.fetch_value(
        OBSTACLE_QUERY, target.table.schema, target.table.name, target.oid
    )
    return reason


def find_older_snapshot(target: Target) -> int | None:
    """Return the pid of a reader that would see frozen rows of a `load_all`, but not its other tables."""
    target.database.execute("select pg_stat_clear_snapshot()::text")
    pid: int | None = target.database.fetch_value(OLDER_SNAPSHOT_QUERY, target.oid)
    return pid


def rewrite_table(target: Target, changes: Mapping[str, TypeChange]) -> None:
    """Change column types, and write the rows again as frozen. The table must be locked exclusively."""
    database, cursor = target.database, target.database.connection.cursor()
    names = [name for name, column in target.columns.items() if not column.is_generated]
    values = ", ".join(
        changes[name].expression if name in changes else quote_identifier(name) for name in names
    )
    # In a savepoint, so that these rows do not share a transaction id with those that the load adds.
    with TemporaryFile() as spool, database.connection.transaction():
        database.execute("set local extra_float_digits = 3")
        with cursor.copy(f"copy (select {values} from {target.sql}) to stdout".encode()) as stream:
            spool.writelines(stream)
        _run_deferred_checks(target)
        database.execute(f"truncate {target.sql}")
        if changes:
            database.execute(format_alter_statement(target, changes))
            database.execute(f"truncate {target.sql}")
        spool.seek(0)
        with cursor.copy(
            f"copy {target.sql} ({format_column_list(names)}) from stdin (freeze)".encode()
        ) as stream:
            while block := spool.read(BLOCK_BYTES):
                stream.write(block)
                flush_output(database.connection)
        _run_deferred_checks(target)


def _run_deferred_checks(target: Target) -> None:
    """Check deferred constraints now, since PostgreSQL refuses DDL on a table with pending checks."""
    target.database.execute("set constraints all immediate")
    target.database.execute("set constraints all deferred")


def truncate_large_table(target: Target) -> int | None:
    """Empty a large table that no query is using, and return its row count. None if DELETE must do it.

    New readers wait for the commit. The new rows must follow by COPY FREEZE.
    """
    database = target.database
    is_eligible = database.fetch_value(
        "select not relhastriggers and has_table_privilege(oid, 'truncate') "
        "and has_table_privilege(oid, 'select') and pg_relation_size(oid) > %s from pg_class where oid = %s",
        TRUNCATE_ABOVE_BYTES,
        target.oid,
    )
    if is_eligible and not find_obstacle(target) and not find_older_snapshot(target):
        with suppress(errors.LockNotAvailable):
            with database.connection.transaction():
                ExclusiveLocks(database).execute_statement(f"lock table {target.sql}")
            row_count = target.count_rows()
            database.execute(f"truncate {target.sql}")
            return row_count
    return None
