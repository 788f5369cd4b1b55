import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.schema.model import Schema
from podsteps.sources.sql import python_rows, read_sql


@pytest.fixture
def source(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", autocommit=True, timeout=0)) as connection:
        yield connection


@pytest.fixture
def sales_url(source, tmp_path):
    source.executescript("""
        create table sales (n integer, price numeric(10,2), day date);
        insert into sales values (1, 0.99, '2024-01-01'), (2, 5, '2024-01-02');
    """)
    return f"sqlite:///{tmp_path}/shop.db"


def read_first_column(*arguments):
    return read_sql(*arguments).read_all().column(0).to_pylist()


@pytest.mark.parametrize("condition", ["1", "0"])
def test_a_query_has_the_declared_types(sales_url, condition):
    schema = read_sql(sales_url, f"select * from sales where {condition}").schema
    assert schema.types == [pa.int64(), pa.decimal128(10, 2), pa.date32()]
    types = [str(column.database_type) for column in Schema.from_arrow(schema).columns]
    assert types == ["integer", "numeric(10,2)", "date"]


@pytest.mark.parametrize(
    ("query", "parameters", "expected"),
    [
        ("select n from sales order by n desc;\n", None, [2, 1]),
        ("select n from sales where day like '%02' -- the last", None, [2]),
        ("select n from sales where day like '%%02' limit %s", [1], [2]),
        (
            "with s as (select * from sales) select n from s where day > %(a)s or %(a)s is null",
            {"a": date(2024, 1, 1)},
            [2],
        ),
        ("select n from sales where price + 0 in (%s, %s)", (Decimal("0.99"), Decimal(5)), [1, 2]),
        ("select %s", ["'; drop table sales; -- %s ?"], ["'; drop table sales; -- %s ?"]),
        ("select n from sales union all select '007'", None, ["1", "2", "007"]),
        ("values (9007199254740993), (0.5)", None, [2**53 + 1, Decimal("0.5")]),
    ],
)
def test_query_syntax_and_parameters(sales_url, query, parameters, expected):
    assert read_first_column(sales_url, query, parameters) == expected


def test_another_type_in_the_last_batch_changes_no_value(sales_url, monkeypatch):
    monkeypatch.setattr(python_rows, "BATCH_BYTES", 1000)
    query = (
        "with s(n) as (select 1 union all select n + 1 from s limit 999) select iif(n < 999, n, 0.5) from s"
    )
    assert read_first_column(sales_url, query) == [*range(1, 999), 0.5]


@pytest.mark.parametrize(
    ("query", "parameters", "message"),
    [
        ("delete from sales returning n", None, "syntax error"),
        ("attach ':memory:' as other", None, "syntax error"),
        ("select 1; delete from sales", None, "one statement"),
        ("select 1 as a, 2 as a", None, "2 columns named 'a'"),
        ("select missing from sales", None, "no such column"),
        ('select "missing" from sales', None, "no such column"),
        ("select %s, %s", [1], "1 values for 2 placeholders"),
        ("select %s", "a", "needs a list"),
        ("select %(a)s", [1], "dictionary"),
        ("select %(a)s", {"b": 1}, "lacks 'a'"),
        ("select 5 % 2, %s", [1], "%%"),
        ("select %s", [2**63], "exactly"),
        ("select %s", [[1]], "not supported"),
        ("select 9007199254740993 as a union all select 9e999", None, "column 'a'"),
    ],
)
def test_invalid_queries_are_permanent_and_change_nothing(sales_url, query, parameters, message):
    with pytest.raises(PermanentError, match=message) as error_info:
        read_first_column(sales_url, query, parameters)
    assert error_info.type is PermanentError
    assert read_first_column(sales_url, "select n from sales") == [1, 2]


def test_a_missing_table_is_not_found(sales_url):
    with pytest.raises(NotFoundError, match="orders"):
        read_sql(sales_url, "select * from orders")


def test_a_timeout_is_transient(sales_url):
    query = "with s(n) as (select 1 union all select n + 1 from s) select count(*) from s"
    with pytest.raises(PodstepsError, match="timeout") as error_info:
        read_sql(sales_url, query, timeout=0.05)
    assert error_info.type is PodstepsError


def test_a_deleted_reader_releases_its_lock(source, sales_url, monkeypatch):
    monkeypatch.setattr(python_rows, "BATCH_BYTES", 1000)
    reader = read_sql(sales_url, "select * from sales, pragma_function_list")
    reader.read_next_batch()
    del reader
    assert source.execute("delete from sales").rowcount == 2


def test_pandas_is_not_imported(sales_url):
    script = f"""
import sqlite3, sys
from podsteps.sources.sql import read_sql
read_sql({sales_url!r}, "select *, 'é', x'00', 0.5, nullif(n, 1) from sales").read_all()
assert "pandas" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
