"""Concurrent readers and backups see all of the old rows or all of the new ones, and never wait long."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.warehouse import Load, load_all, locks, rewrite, transfer

WAITING_LOCKS_QUERY = "select 1 from pg_locks where mode = 'AccessExclusiveLock' and not granted"


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "append"},
        {"mode": "replace"},
        {"mode": "merge", "key": "id"},
        {"mode": "partition", "key": "id"},
    ],
)
def test_widening_keeps_the_rows_of_an_older_snapshot(load, query, open_snapshot, options):
    load('id,v,note,later\n1,5,"tab\t\\N\nx",\n2,6,,\n')
    reader = open_snapshot()
    load("id,v,later\n2,5.5,7\n", **options)
    assert reader.execute("table t order by id").fetchall() == [
        (1, 5, "tab\t\\N\nx", None),
        (2, 6, None, None),
    ]
    assert (Decimal("5.5"), 7) in query("select v, later from t")


def test_widening_keeps_generated_columns_identities_and_deferred_keys(load, query):
    load("id,v\n1,5\n2,6\n", mode="merge", key="id")
    query(
        "alter table t add twice bigint generated always as (id * 2) stored, "
        "add number int generated always as identity, add ratio float8 default 0.1::float8 + 0.2, "
        "add parent bigint default 2 references t deferrable"
    )
    load("id,v\n3,0.5\n", mode="append", cursor="id")
    assert query("select twice, number, ratio from t order by id") == [
        (2 * n, n, 0.1 + 0.2) for n in (1, 2, 3)
    ]


def test_a_failed_load_does_not_widen(load, load_error, types):
    load("v\n5\n")
    load_error("v\n5.5\n", mode="append", checks={"range": {"v": [0, 1]}})
    assert types() == {"v": "bigint"}


def test_a_dump_during_widening_has_the_rows(load, wait_for_row, run_client, warehouse_url, monkeypatch):
    load("id,v\n1,5\n2,6\n")
    copy, dumps = transfer.Transfer.copy_rows, []
    with ThreadPoolExecutor() as pool:

        def start_dump_then_copy(*arguments, **options):
            dumps.append(pool.submit(run_client, "pg_dump", warehouse_url, "--data-only", "--table=t"))
            wait_for_row("select 1 from pg_locks where relation = 't'::regclass and not granted")
            return copy(*arguments, **options)

        monkeypatch.setattr(transfer.Transfer, "copy_rows", start_dump_then_copy)
        load("id,v\n3,5.5\n", mode="append")
    assert "FROM stdin;\n1\t5\n2\t6\n\\.\n" in dumps[0].result()


def test_a_snapshot_sees_the_old_rows_in_every_table_of_load_all(
    load, open_snapshot, warehouse_url, monkeypatch
):
    monkeypatch.setattr(rewrite, "TRUNCATE_ABOVE_BYTES", 0)
    for table in ("large", "widened"):
        load("v\n0\n", table)
    reader = open_snapshot()
    values = {"large": 1, "widened": 1.5, "new": 1}
    load_all(
        [Load(pa.table({"v": [v]}), table, mode="replace") for table, v in values.items()], warehouse_url
    )
    load("v\n2\n", "large", mode="replace")
    assert [reader.execute(f"table {table}").fetchall() for table in values] == [[(0,)], [(0,)], []]


def test_widening_waits_for_a_snapshot_that_predates_load_all(
    load, open_snapshot, warehouse_url, monkeypatch
):
    monkeypatch.setattr(locks, "RETRY_TIMEOUT_SECONDS", 0)
    reader = open_snapshot()
    load_all([Load(pa.table({"v": [1]}), table) for table in "tu"], warehouse_url)
    with pytest.raises(PodstepsError, match=f"process {reader.info.backend_pid}") as failure:
        load("v\n1.5\n", mode="append")
    assert type(failure.value) is PodstepsError
    reader.rollback()
    assert load("v\n1.5\n", mode="append").inserted == 1


@pytest.mark.parametrize("options", [{}, {"checks": {"not_null": ["id"]}}])
@pytest.mark.parametrize(("old", "expected"), [("1", 1), ("x", 2), ("01", 2)])
def test_replace_with_another_type(load, query, open_snapshot, options, old, expected):
    load(f"id\n{old}\n", mode="merge", key="id", types={"id": "text"})
    reader = open_snapshot()
    assert load("id\n2\n", mode="replace", types={"id": "integer"}, **options).deleted == 1
    assert reader.execute("table t").fetchall() == [(expected,)]
    assert query("table t") == [(2,)]


def test_load_all_does_not_discard_rows_that_a_snapshot_needs(load, warehouse_url):
    load("id\nx\n")
    data = pa.table({"id": [1]})
    with pytest.raises(PermanentError, match="other tables load in the same transaction"):
        load_all([Load(data, "t", mode="replace", types={"id": "integer"}), Load(data, "u")], warehouse_url)


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("create table child (id bigint references t)", "foreign key"),
        ("create table child () inherits (t)", "inherited"),
        (
            "create function f() returns trigger language plpgsql as 'begin return new; end';"
            "create trigger f before insert on t for each row execute function f()",
            "trigger",
        ),
    ],
)
def test_unsafe_widening_is_refused_with_its_sql(load, load_error, query, statement, reason):
    load("id,v\n1,5\n", mode="merge", key="id")
    query(statement)
    message = load_error("id,v\n2,5.5\n", mode="append")
    assert reason in message
    query(message.partition("load again: ")[2])
    load("id,v\n2,5.5\n", mode="append")
    assert query("select sum(v) from t") == [(Decimal("10.5"),)]


@pytest.mark.parametrize("content", ["v,added\n2,1\n", "v\n2.5\n"])
@pytest.mark.parametrize("blocked", ["t", "u", "w"])
def test_a_waiting_load_does_not_block_readers(
    load, query, open_snapshot, wait_for_row, warehouse_url, tmp_path, content, blocked
):
    for table in "tu":
        load("v\n1\n", table)
    query("create view w as table t")
    (path := tmp_path / "b.csv").write_text(content)
    idle_reader = open_snapshot(f"table {blocked}")
    with ThreadPoolExecutor() as pool:
        future = pool.submit(load_all, [Load(path, table, mode="append") for table in "tu"], warehouse_url)
        try:
            wait_for_row(WAITING_LOCKS_QUERY)
            reader = open_snapshot("set lock_timeout = '30s'")
            assert [reader.execute(f"table {name}").fetchall() for name in "wtu"] == [[(1,)]] * 3
            reader.rollback()
        finally:
            idle_reader.rollback()
        assert [loaded.inserted for loaded in future.result()] == [1, 1]


def test_a_value_that_commits_while_the_load_waits_is_kept(load, query, open_snapshot, wait_for_row):
    load("id,note\n1,\n")
    writer = open_snapshot("update t set note = 'committed'")
    with ThreadPoolExecutor() as pool:
        future = pool.submit(load, "id,note\n2,5\n", mode="append")
        wait_for_row(WAITING_LOCKS_QUERY)
        writer.commit()
        future.result()
    assert query("table t order by id") == [(1, "committed"), (2, "5")]
