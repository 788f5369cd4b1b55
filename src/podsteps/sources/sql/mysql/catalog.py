"""The tables of the session's database, from `information_schema`.

Names are compared here, since the server may ignore their case.
"""

from collections import defaultdict
from typing import Any, NamedTuple

from podsteps.sources.sql.mysql.session import Session

TABLES = """
    select table_name, table_type, engine, create_time from information_schema.tables
    where table_schema = %s and table_type in ('BASE TABLE', 'SYSTEM VERSIONED', 'VIEW')
"""
COLUMNS = """
    select table_name, column_name, data_type, is_nullable from information_schema.columns
    where table_schema = %s order by ordinal_position
"""
UNIQUE_INDEXES = """
    select table_name, index_name, column_name from information_schema.statistics
    where table_schema = %s and non_unique = 0 order by seq_in_index
"""
TRANSACTIONAL_ENGINES = "select engine from information_schema.engines where transactions = 'YES'"
# Without dates, which may be zero, and without long values, which PostgreSQL cannot index.
ALTERNATE_KEY_TYPES = (
    *("tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "bit", "year", "time"),
    *("char", "varchar", "binary", "varbinary", "enum", "uuid", "inet4", "inet6"),
)


class TableEntry(NamedTuple):
    type: str
    engine: str | None
    creation_time: Any  # In whole seconds. It changes when the table is altered or replaced.


class ColumnEntry(NamedTuple):
    data_type: str
    is_nullable: bool


def fetch_tables(session: Session, name: str | None = None) -> dict[str, TableEntry]:
    if name is None:
        rows = session.fetch_rows(TABLES, [session.database])
    else:
        rows = session.fetch_rows(f"{TABLES} and table_name = %s", [session.database, name])
    return {table_name: TableEntry(*details) for table_name, *details in rows}


def fetch_transactional_engines(session: Session) -> set[str]:
    return {engine for (engine,) in session.fetch_rows(TRANSACTIONAL_ENGINES)}


def fetch_columns(session: Session) -> dict[str, dict[str, ColumnEntry]]:
    """Return each table's columns, with the invisible ones that `select *` omits."""
    columns: dict[str, dict[str, ColumnEntry]] = defaultdict(dict)
    for table_name, name, data_type, is_nullable in session.fetch_rows(COLUMNS, [session.database]):
        columns[table_name][name] = ColumnEntry(data_type, is_nullable == "YES")
    return columns


def fetch_unique_indexes(session: Session) -> dict[str, dict[str, list[str]]]:
    indexes: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for table_name, index_name, column_name in session.fetch_rows(UNIQUE_INDEXES, [session.database]):
        indexes[table_name][index_name].append(column_name)
    return indexes


def select_key(
    table: TableEntry, columns: dict[str, ColumnEntry], indexes: dict[str, list[str]]
) -> tuple[str, ...]:
    """Return the primary key, or else the shortest unique key over columns that hold no null."""
    keys = []
    for index_name, names in indexes.items():
        if table.type == "SYSTEM VERSIONED" and "row_end" not in columns:
            names = [name for name in names if name != "row_end"]  # It is the same in all current rows.
        # A part of a functional index has no column.
        if not all(name in columns for name in names):
            continue
        if index_name == "PRIMARY":
            return tuple(names)
        if all(
            columns[name].data_type in ALTERNATE_KEY_TYPES and not columns[name].is_nullable for name in names
        ):
            keys.append((len(names), index_name, tuple(names)))
    return min(keys)[2] if keys else ()
