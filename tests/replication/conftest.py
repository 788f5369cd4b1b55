import sqlite3
from collections import Counter
from contextlib import closing
from datetime import datetime
from decimal import Decimal

import pytest

from podsteps import PermanentError, warehouse
from podsteps.testing.database import Database


class SQLiteDatabase:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def connect(self):
        return sqlite3.connect(self.path, autocommit=True, timeout=30)

    def query(self, statement, parameters=None):
        with closing(self.connect()) as connection:
            if statement.startswith("select") or parameters:
                return connection.execute(statement.replace("%s", "?"), parameters or ()).fetchall()
            connection.executescript(statement)
            return None


@pytest.fixture(scope="session")
def reused_urls(new_database):
    return new_database(), new_database()


@pytest.fixture
def warehouse_url(reused_urls, reset_database):
    return reset_database(reused_urls[0])


@pytest.fixture
def source(request, reused_urls, reset_database, tmp_path):
    """An empty source: PostgreSQL, unless the test is parametrized with `mysql` or `sqlite`."""
    match getattr(request, "param", "postgres"):
        case "postgres":
            return Database(reset_database(reused_urls[1]))
        case "mysql":
            return request.getfixturevalue("mysql_database")()
        case "sqlite":
            database = SQLiteDatabase(tmp_path / "source.db")
            database.query("pragma journal_mode = wal")
            return database


@pytest.fixture
def replicate(source, warehouse_url):
    """Replicates `source` into the schema raw."""
    return lambda **options: warehouse.replicate(
        source.url, **{"schema": "raw", "url": warehouse_url} | options
    )


@pytest.fixture
def count_changes(replicate):
    """Replicates, and returns (inserted, updated, deleted) of the only table."""

    def get_counts(**options):
        [table] = replicate(**options).tables
        return table.inserted, table.updated, table.deleted

    return get_counts


@pytest.fixture
def replicate_error(replicate):
    def get_error_message(**options):
        with pytest.raises(PermanentError) as error:
            replicate(**options)
        return str(error.value)

    return get_error_message


@pytest.fixture
def insert_rows(source):
    """`insert_rows("t", "n, n * 2", 100)` inserts a row for each n from 1 to 100, in any of the databases."""

    def insert(table, expressions, row_count):
        digits = f"({' union all '.join(f'select {digit} as d' for digit in range(10))})"
        powers = range(len(str(row_count - 1)))
        number = " + ".join(f"{10**power} * d{power}.d" for power in powers)
        tables = ", ".join(f"{digits} d{power}" for power in powers)
        source.query(
            f"insert into {table} select {expressions} "
            f"from (select 1 + {number} as n from {tables}) numbers where n <= {row_count}"
        )

    return insert


@pytest.fixture
def assert_equal(source, query):
    """Compares a table with its copy, through each database's own driver."""

    def convert_value(value, is_timestamp):
        if isinstance(value, float):  # SQLite stores a NUMERIC as a float, and a DATETIME as text.
            return Decimal(repr(value))
        return datetime.fromisoformat(value) if is_timestamp and isinstance(value, str) else value

    def compare(table, copy=None, *, columns="*", condition="true"):
        actual = query(f"select {columns} from raw.{copy or table} where {condition}")
        timestamps = {
            index for row in actual for index, value in enumerate(row) if isinstance(value, datetime)
        }
        actual, expected = (
            Counter(
                tuple(convert_value(value, index in timestamps) for index, value in enumerate(row))
                for row in rows
            )
            for rows in (actual, source.query(f"select {columns} from {table}"))
        )
        assert actual == expected

    return compare


@pytest.fixture
def get_types(query):
    statement = (
        "select attname, format_type(atttypid, atttypmod) from pg_attribute "
        "where attrelid = %s::regclass and attnum > 0 and not attisdropped order by attnum"
    )
    return lambda table="raw.t": dict(query(statement, [table]))


@pytest.fixture
def get_key(query):
    statement = (
        "select pg_get_constraintdef(oid) from pg_constraint where conrelid = %s::regclass and contype = 'p'"
    )
    return lambda table="raw.t": "".join(definition for (definition,) in query(statement, [table]))
