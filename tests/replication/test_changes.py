"""Inserts, updates and deletes, from each of the three databases."""

import pyarrow as pa
import pytest

from podsteps import warehouse
from podsteps.warehouse.replication import checksums, transfer

pytestmark = pytest.mark.parametrize("source", ["postgres", "mysql", "sqlite"], indirect=True)
# Each key's definition, and its value for the number n.
KEYS = {
    "integer": ("id integer, primary key (id)", "n"),
    "negative": ("id bigint, primary key (id)", "n - 1000"),
    "sparse": ("id bigint, primary key (id)", "(n - 1000) * 1000000000000007"),
    "text": ("id varchar(20), primary key (id)", "replace(cast(n as char(4)), '1', 'É')"),
    "composite": ("a integer, b integer, primary key (b, a)", "n, n - n"),
    "decimal": ("id numeric(10,2), primary key (id)", "n * 0.25"),
}


@pytest.fixture
def create_table(source, insert_rows):
    def create(key="integer", row_count=2000):
        definition, value = KEYS[key]
        source.query(f"create table t (n integer, price numeric(10,2), {definition})")
        insert_rows("t", f"n, n, {value}", row_count)

    return create


@pytest.fixture
def staged_counts(monkeypatch):
    """The row count of each COPY into the warehouse."""
    counts, copy_rows = [], transfer.copy_rows

    def record_count(*arguments):
        counts.append(copy_rows(*arguments))
        return counts[-1]

    monkeypatch.setattr(transfer, "copy_rows", record_count)
    return counts


@pytest.mark.parametrize("key", KEYS)
def test_only_changed_rows_are_written(
    key, source, create_table, count_changes, assert_equal, query, staged_counts
):
    create_table(key)
    assert count_changes() == (2000, 0, 0)
    assert count_changes() == (0, 0, 0)
    assert staged_counts == [2000]
    versions = set(query("select n, xmin::text from raw.t"))
    source.query("update t set price = -price where n in (1, 700); delete from t where n in (2, 1999, 2000)")
    assert count_changes() == (0, 2, 3)
    assert 2 <= staged_counts[1] < 100
    assert {n for n, _ in set(query("select n, xmin::text from raw.t")) - versions} == {1, 700}
    assert_equal("t")
    source.query(f"insert into t select n, n, {KEYS[key][1]} from (select 2000 as n) numbers")
    assert count_changes() == (1, 0, 0)
    assert count_changes() == (0, 0, 0)
    assert_equal("t")


def test_swapped_values_are_detected(source, create_table, count_changes, assert_equal):
    create_table()
    count_changes()
    source.query("update t set n = 7 - n, price = 7 - price where id in (3, 4)")
    assert count_changes() == (0, 2, 0)
    assert_equal("t")


def test_a_changed_key_is_a_delete_and_an_insert(source, create_table, count_changes, assert_equal):
    create_table("text")
    count_changes()
    source.query("update t set id = 'new' where n = 5; update t set id = 'é' where n = 1")
    assert count_changes() == (2, 0, 2)
    assert_equal("t")


def test_buckets_are_merged_above_their_limit(
    source, create_table, count_changes, assert_equal, query, monkeypatch
):
    monkeypatch.setattr(checksums, "MAX_BUCKET_COUNT", 20)
    create_table(row_count=500)
    count_changes()
    source.query("insert into t select n, price, id + 500 from t where id <= 200; delete from t where id = 9")
    assert count_changes() == (200, 0, 1)
    assert query("select state -> 'shift', length(checksums) / 24 from podsteps.replicas") == [(6, 11)]
    source.query("update t set n = 0 where id = 650")
    assert count_changes() == (0, 1, 0)
    assert_equal("t")


def test_a_table_without_a_key_is_written_only_if_it_changed(
    source, count_changes, assert_equal, staged_counts
):
    source.query(
        "create table t (a integer, b text); insert into t values (1, 'x'), (1, 'x'), (2, null), (2, null)"
    )
    assert count_changes() == (4, 0, 0)
    assert count_changes() == (0, 0, 0)
    assert staged_counts == [4]
    source.query("update t set b = 'y' where a = 1; insert into t values (2, null)")
    assert count_changes() == (5, 0, 4)
    assert_equal("t")
    source.query("delete from t where a = 2; insert into t values (2, null)")
    assert count_changes(verify=True) == (0, 0, 2)
    assert count_changes(verify=True) == (0, 0, 0)
    assert_equal("t")


def test_an_empty_table_fills_and_empties(source, count_changes, query, get_key):
    source.query("create table t (id integer primary key)")
    assert count_changes() == count_changes() == (0, 0, 0)
    source.query("insert into t values (1)")
    assert count_changes() == (1, 0, 0)
    source.query("delete from t")
    assert count_changes() == (0, 0, 1)
    assert (query("table raw.t"), get_key()) == ([], "PRIMARY KEY (id)")


@pytest.mark.parametrize("key", ["integer", "text"])
def test_a_deleted_row_is_marked_until_its_key_returns(key, source, create_table, count_changes, query):
    create_table(key)
    count_changes(deletes="mark")
    source.query("create table saved as select * from t where n = 5; delete from t where n in (5, 6)")
    assert count_changes(deletes="mark", tables="t") == (0, 0, 2)
    marks = query("select n, _deleted_at from raw.t where _deleted_at is not null order by n")
    assert [n for n, _ in marks] == [5, 6]
    # Without the option, the table keeps its marks, and their times.
    assert count_changes(tables="t") == count_changes(tables="t", verify=True) == (0, 0, 0)
    source.query("insert into t select * from saved")
    assert count_changes(tables="t") == (1, 0, 0)
    assert query("select n, _deleted_at from raw.t where _deleted_at is not null") == marks[1:]


def test_remove_purges_the_marked_rows(source, create_table, count_changes, assert_equal):
    create_table()
    count_changes()
    source.query("delete from t where n = 5")
    assert count_changes(deletes="mark") == (0, 0, 1)
    source.query("delete from t where n = 6")
    assert count_changes(deletes="remove") == (0, 0, 1)
    assert_equal("t")


def test_verify_repairs_the_copy(create_table, count_changes, assert_equal, query):
    create_table()
    count_changes()
    query("update raw.t set price = 0 where id = 1; update raw.t set id = 5000 where id = 900")
    assert count_changes() == (0, 0, 0)
    assert count_changes(verify=True) == (1, 1, 1)
    assert_equal("t")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("truncate raw.t", (2000, 0, 0)),
        ("drop table raw.t", (2000, 0, 0)),
        ("alter table raw.t rename to backup", (2000, 0, 0)),
        ("delete from raw.t where id = 7", (1, 0, 0)),
        ("alter table raw.t drop price", (0, 2000, 0)),
    ],
)
def test_structural_damage_is_repaired_without_verify(
    statement, expected, create_table, count_changes, assert_equal, query
):
    create_table()
    count_changes()
    query(statement)
    assert count_changes() == expected
    assert_equal("t", columns="id, n, price")


@pytest.mark.parametrize("deletes", ["remove", "mark"])
def test_losing_most_rows_stops_the_run(deletes, source, create_table, replicate, replicate_error, query):
    create_table()
    source.query("create table a (id integer primary key)")
    replicate(deletes=deletes)
    source.query("insert into a values (1); delete from t where n > 999")
    assert 'allow_shrink=["t"]' in replicate_error(deletes=deletes)
    assert "raw.t" in replicate_error(deletes=deletes, allow_shrink=["a"])
    assert query("select count(*), (select count(*) from raw.a) from raw.t") == [(2000, 0)]
    assert [table.deleted for table in replicate(deletes=deletes, allow_shrink=["t"]).tables] == [0, 1001]


def test_the_shrink_guard_allows_half_and_small_tables(source, create_table, count_changes):
    create_table()
    count_changes()
    source.query("delete from t where n > 1000")
    assert count_changes() == (0, 0, 1000)
    source.query("delete from t")
    assert count_changes() == (0, 0, 1000)


def test_the_shrink_guard_covers_a_table_without_a_key(source, insert_rows, count_changes, replicate_error):
    source.query("create table t (n integer)")
    insert_rows("t", "n", 1001)
    count_changes()
    source.query("delete from t")
    assert "allow_shrink" in replicate_error()
    assert count_changes(allow_shrink="raw.t") == (0, 0, 1001)


def test_a_load_into_the_copy_is_repaired(create_table, count_changes, assert_equal, warehouse_url):
    create_table()
    count_changes()
    warehouse.load(pa.table({"id": [1], "n": [0]}), "raw.t", url=warehouse_url, mode="merge", key="id")
    assert count_changes() == (0, 1, 0)
    assert_equal("t")
