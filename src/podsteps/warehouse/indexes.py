"""Indexes and statistics on keys and cursors, so that a small load does not scan the table."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import errors

from podsteps.warehouse.database import Database, format_column_list
from podsteps.warehouse.stage import Stage
from podsteps.warehouse.target import Target

# A B-tree that starts with the columns in any order, or a unique one on some of them.
HAS_INDEX = """
    select exists (
        select from pg_index join pg_class on pg_class.oid = indexrelid join pg_am on pg_am.oid = relam,
            (select array_agg(attnum) from pg_attribute where attrelid = %s and attname = any(%s)) k (numbers)
        where indrelid = %s and indisvalid and amname = 'btree'
            and (indpred is null or (%s and pg_get_expr(indpred, indrelid) = '(valid_to IS NULL)'))
            and (
                (indkey::int2[])[0:least(cardinality(numbers), indnkeyatts) - 1] @> numbers
                or (indisunique and (indkey::int2[])[0:indnkeyatts - 1] <@ numbers)
            )
    )
"""
# A usable primary key among the columns, and no risk of a nested loop without an index, which takes quadratic
# time: in a trigger, a rule, a policy or a child table, or over a table that the planner thinks is tiny.
CAN_FORCE_LOOKUPS = """
    select true from pg_index join pg_class t on t.oid = indrelid
    where indrelid = %s and indisprimary and not indcheckxmin and t.reltuples > 10000
        and indkey::int2[] <@ array(
            select attnum from pg_attribute where attrelid = t.oid and attname = any(%s)
        )
        and not (relhastriggers or relhasrules or relrowsecurity or relhassubclass)
"""
ANALYZED_COLUMN_COUNT = """
    select count(distinct attname) from pg_stats
    where schemaname = %s and tablename = %s and attname = any(%s)
"""


def create_unique_index(target: Target, statement: str) -> bool:
    """Run `statement`, and return False if it fails on a duplicate key."""
    return not target.database.try_execute(statement, errors.UniqueViolation)


def ensure_index(target: Target, columns: list[str], *, only_current_rows: bool = False) -> None:
    """Create a missing index, and the statistics without which the planner may not use one.

    The index is not unique, because another mode may have added a key twice.
    """
    database = target.database
    if not (columns and target.is_created_by_loader and target.is_owned):
        return
    if not database.fetch_value(HAS_INDEX, target.oid, columns, target.oid, only_current_rows):
        # A value of several kilobytes does not fit in a B-tree, so its table is loaded without the index.
        statement = f"create index on {target.sql} ({format_column_list(columns)})"
        database.try_execute(statement, errors.ProgramLimitExceeded)
    # Without statistics, the planner takes 0.5% of the rows to be current, and so reads them all.
    ensure_statistics(target, [*columns, "valid_to"] if only_current_rows else columns)


def can_force_lookups(stage: Stage, key: list[str]) -> bool:
    """Return True if the rows are in `key` order, and the target is a plain table with such a primary key."""
    is_sorted = key[0] in stage.ascending_columns
    return bool(is_sorted and stage.database.fetch_value(CAN_FORCE_LOOKUPS, stage.target.oid, key))


@contextmanager
def force_index_lookups(database: Database) -> Iterator[None]:
    """Join by the target's primary key. `can_force_lookups` must be true, and the block has no other join.

    The planner prices each lookup as random I/O, and so scans the table for a hundredth of its rows. But
    rows in key order read the index sequentially.
    """
    with (
        database.override_setting("enable_hashjoin", "off"),
        database.override_setting("enable_mergejoin", "off"),
    ):
        yield


def ensure_statistics(target: Target, columns: list[str]) -> None:
    """Analyze `columns` if one has no statistics, unless that would wait for a VACUUM."""
    database, table = target.database, target.table
    if target.is_new or not (target.is_created_by_loader and target.is_owned):
        return
    if database.fetch_value(ANALYZED_COLUMN_COUNT, table.schema, table.name, columns) < len(columns):
        database.execute(f"analyze (skip_locked) {target.sql} ({format_column_list(columns)})")
