"""The cursor as a row's version, and its lookback."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.sources.sql import read_sql
from podsteps.warehouse import read_cursor

MERGE = {"mode": "merge", "key": "id", "cursor": "version"}
HISTORY = MERGE | {"mode": "history"}


def test_only_a_lower_version_is_ignored(load, query):
    load("id,v,version\n1,a,5\n2,a,5\n3,a,5\n", **MERGE)
    loaded = load("id,v,version\n1,b,4\n2,b,5\n3,b,6\n4,b,1\n", **MERGE)
    assert query("select v from t order by id") == [("a",), ("b",), ("b",), ("b",)]
    assert str(loaded) == "Loaded 4 rows into public.t: 1 inserted, 2 updated, 1 stale."
    assert query("select stale from podsteps.ledger order by id") == [(0,), (1,)]


def test_merge_takes_the_highest_version_of_an_input(load, query):
    loaded = load("id,v,version\n1,b,2\n1,c,10\n1,a,1\n1,c,10\n", **MERGE)
    assert (loaded.inserted, loaded.stale) == (1, 2)
    assert query("table t") == [(1, "c", 10)]


def test_history_records_each_newer_version_in_order(load, query):
    load("id,v,version,note\n1,b,2,kept\n", **HISTORY)
    content = "id,v,version\n1,d,10\n1,a,1\n1,c,3\n1,b,2\n2,y,2\n2,x,1\n2,x,1\n"
    loaded = load(content, **HISTORY)
    assert (loaded.inserted, loaded.updated, loaded.stale) == (1, 3, 1)
    assert load(content, **HISTORY).updated == 0
    assert query(
        "select v, note, valid_to is not distinct from lead(valid_from) over (partition by id order by "
        "valid_from), valid_to > valid_from is not false from t order by id, valid_from"
    ) == [(v, "kept", True, True) for v in "bcd"] + [(v, None, True, True) for v in "xy"]


@pytest.mark.parametrize("options", [MERGE, HISTORY])
def test_conflicting_rows_of_the_same_version_are_refused(load_error, options):
    message = load_error("id,v,version\n7,a,1\n7,b,2\n7,c,2\n", **options)
    assert all(fragment in message for fragment in ("line 4", "(id) = (7)", "the same version", "line 3"))


@pytest.mark.parametrize("options", [MERGE, HISTORY])
@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        ("9", "10"),
        ("-2", "1.5e1"),
        ("2024-03-01T12:00:00+02:00", "2024-03-01T11:00:00Z"),
        ("2024-03-01T12:00:00Z", "2024-03-01T12:00:00.5Z"),
        ("2024-03-01T12:00:00.000000001Z", "2024-03-01 12:00:00.000000002"),
        ("2024-03-01", "2024-03-01T00:00:01"),
        ("v10", "v9"),
    ],
)
def test_a_text_cursor_compares_by_its_parsed_value(load, query, warehouse_url, options, lower, higher):
    for ids, versions in (([1, 2, 3, 3], [higher, lower, higher, lower]), ([1, 2], [lower, higher])):
        load(pa.table({"id": ids, "version": versions}), **options)
    current = "where valid_to is null" if options is HISTORY else ""
    assert query(f"select version from t {current}") == [(higher,)] * 3
    assert read_cursor("t", warehouse_url, lookback=0) == higher


def test_a_stored_non_numeric_value_makes_the_cursor_compare_as_text(load, query):
    load(pa.table({"id": [1], "version": ["1"]}), **MERGE)
    load(pa.table({"id": [2], "version": ["x"]}), mode="append")
    assert load(pa.table({"id": [2], "version": ["2"]}), **MERGE).stale == 1


def test_checks_apply_to_the_version_that_becomes_current(load, query):
    checks = {"unique": ["mail"], "not_null": ["mail"]}
    content = "id,mail,version\n1,a,1\n1,b,2\n2,a,1\n2,,2\n"
    assert load(content, **MERGE, checks=checks, quarantine=0.5).quarantined == 1
    assert query("select mail from t order by id") == [("b",), ("a",)]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_a_row_that_commits_late_is_loaded(load, query, warehouse_url, mode):
    def load_increment():
        statement = "select * from source where at >= coalesce(%s::timestamptz, '-infinity')"
        rows = read_sql(warehouse_url, statement, [read_cursor("t", warehouse_url)])
        load(rows, mode=mode, key="id", cursor="at")

    query("create table source (id int, at timestamptz default now())")
    with psycopg.connect(warehouse_url) as slow_writer:
        slow_writer.execute("insert into source values (1)")
        query("insert into source values (2)")
        load_increment()
    load_increment()
    assert query("select id from t order by id") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("value", "lookback", "expected"),
    [
        (datetime(2024, 3, 1), None, datetime(2024, 2, 29, 23)),
        (datetime(2024, 3, 1, tzinfo=UTC), timedelta(days=2), datetime(2024, 2, 28, tzinfo=UTC)),
        (datetime(2024, 3, 1), 0, datetime(2024, 3, 1)),
        ("2024-03-01T00:30:00.120+01:00", None, "2024-02-29T23:30:00.120+01:00"),
        ("2024-03-01 00:30", timedelta(seconds=1), "2024-03-01 00:29"),
        ("2024-03-01", None, "2024-03-01"),
        ("2024-03-01", timedelta(hours=1), "2024-02-29"),
        (date(2024, 3, 1), None, date(2024, 3, 1)),
        (date(2024, 3, 1), timedelta(hours=1), date(2024, 2, 29)),
        (100, None, 100),
        (100, 10, 90),
        ("100", 10, "90"),
        ("0100", 10, "0090"),
        (Decimal("1.5"), 0.1, Decimal("1.4")),
    ],
)
def test_lookback_is_subtracted_in_the_type_and_format_of_the_cursor(
    load, warehouse_url, value, lookback, expected
):
    load(pa.table({"id": [1], "version": [value]}), **MERGE)
    assert read_cursor("t", warehouse_url, lookback=lookback) == expected


@pytest.mark.parametrize(
    ("value", "lookback"), [(5, timedelta(1)), (datetime(2024, 1, 1), 5), ("x", 5), (5, -1), (5, "1h")]
)
def test_a_lookback_of_the_wrong_type_is_refused(load, warehouse_url, value, lookback):
    load(pa.table({"id": [1], "version": [value]}), **MERGE)
    with pytest.raises(PermanentError, match="lookback="):
        read_cursor("t", warehouse_url, lookback=lookback)


def test_lookback_is_opt_in_for_append(load, query, warehouse_url):
    load("id,at\n1,2024-03-01 11:30\n3,2024-03-01 12:00\n", mode="append", cursor="at")
    assert read_cursor("t", warehouse_url) == datetime(2024, 3, 1, 12)
    assert read_cursor("t", warehouse_url, lookback=timedelta(hours=1)) == datetime(2024, 3, 1, 11)
    load("id,at\n1,2024-03-01 11:30\n2,2024-03-01 11:45\n3,2024-03-01 12:00\n", mode="append", cursor="at")
    assert query("select id from t order by id") == [(1,), (2,), (3,)]


def test_append_skips_repeated_rows_although_a_stored_cursor_is_null(load, query):
    load("id,at\n1,1\n2,2\n3,\n")
    assert load("id,at\n1,1\n2,2\n4,2\n5,3\n", mode="append", cursor="at").inserted == 2
    assert query("select id from t order by id") == [(1,), (2,), (3,), (4,), (5,)]


def test_lookback_is_refused_for_partition(load, warehouse_url):
    load("day,at\n2024-03-01,2024-03-01 12:00\n", mode="partition", key="day", cursor="at")
    assert read_cursor("t", warehouse_url) == datetime(2024, 3, 1, 12)
    with pytest.raises(PermanentError, match="loaded by partition"):
        read_cursor("t", warehouse_url, lookback=timedelta(hours=1))
