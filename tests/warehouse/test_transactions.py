"""A load is atomic, under concurrent readers and writers and when it is killed."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pyarrow as pa
import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.warehouse import Load, load_all, progress, rewrite
from podsteps.warehouse import load as load_table

SELECT_BLOCKED_LOADS = (
    "select 1 from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
)


@pytest.fixture
def ledger_lock(load, warehouse_url):
    """Blocks every load just before its commit, until this connection ends its transaction."""
    load("a\n1\n")
    with psycopg.connect(warehouse_url) as connection:
        connection.execute("lock table podsteps.ledger in share mode")
        yield connection


def test_several_tables_are_one_transaction(load, query, warehouse_url):
    load("a\n1\n")
    loads = [Load(pa.table({"a": [2]}), "t", mode="replace"), Load(pa.table({"a": [3]}), "new.u")]
    with pytest.raises(PermanentError):
        load_all([*loads, Load(pa.table({"a": ["\0"]}), "v")], warehouse_url)
    assert query("select a, to_regnamespace('new') from t") == [(1, None)]
    assert [(loaded.table, loaded.rows) for loaded in load_all(loads, warehouse_url)] == [
        ("public.t", 1),
        ("new.u", 1),
    ]


def test_a_killed_load_leaves_no_rows_or_temporary_files(
    ledger_lock, wait_for_row, load, query, warehouse_url, tmp_path
):
    (tmp_path / "b.csv").write_text("a\n2\n")
    (temporary_directory := tmp_path / "tmp").mkdir()
    code = f"from podsteps.warehouse import load; load('{tmp_path}/b.csv', 't', mode='partition', key='a')"
    environment = os.environ | {"PODSTEPS_WAREHOUSE_URL": warehouse_url, "TMPDIR": str(temporary_directory)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as process:
        wait_for_row(SELECT_BLOCKED_LOADS)
        process.kill()
    ledger_lock.rollback()
    load("a\n3\n", mode="append")
    assert query("table t") == [(1,), (3,)]
    assert query("select relname from pg_class where relpersistence = 't'") == []
    assert not list(temporary_directory.iterdir())


def test_readers_see_the_old_rows_until_the_commit(ledger_lock, wait_for_row, load, query):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(load, "a\n2\n", mode="replace")
        wait_for_row(SELECT_BLOCKED_LOADS)
        assert query("table t") == [(1,)]
        ledger_lock.rollback()
        future.result()
    assert query("table t") == [(2,)]


@pytest.mark.parametrize("has_read", [False, True])
def test_an_older_snapshot_never_finds_a_large_table_empty(load, warehouse_url, monkeypatch, has_read):
    monkeypatch.setattr(rewrite, "TRUNCATE_ABOVE_BYTES", 0)
    load("a\n1\n")
    with psycopg.connect(warehouse_url) as reader:
        reader.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        reader.execute("table t" if has_read else "select 1")
        load("a\n2\n", mode="replace")
        assert reader.execute("table t").fetchall() == [(1 if has_read else 2,)]


def test_concurrent_loads_are_serialized_in_an_empty_warehouse(load, query):
    def merge_rows(number):
        return load(
            pa.table({"id": [0, number], f"c{number}": [1, 1]}), f"s.t{number % 2}", mode="merge", key="id"
        )

    with ThreadPoolExecutor(6) as pool:
        assert sum(loaded.inserted for loaded in pool.map(merge_rows, range(1, 7))) == 8
    assert query("select c1 + c3 + c5 from s.t1 where id = 0") == [(3,)]


def test_a_long_load_reports_progress(ledger_lock, wait_for_row, load, monkeypatch, capsys):
    monkeypatch.setattr(progress, "REPORT_INTERVAL_SECONDS", 0.01)
    with ThreadPoolExecutor() as pool:
        future, output = pool.submit(load, "a\n2\n3\n", mode="append"), ""
        wait_for_row(SELECT_BLOCKED_LOADS)
        for _ in range(1000):
            if "public.t: writing, 2 rows so far" in (output := output + capsys.readouterr().err):
                break
            time.sleep(0.01)
        ledger_lock.rollback()
        future.result()
    assert "public.t: writing, 2 rows so far" in output


def test_a_lost_connection_is_a_transient_error(ledger_lock, wait_for_row, load, query):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(load, "a\n2\n", mode="append")
        wait_for_row(SELECT_BLOCKED_LOADS)
        query(
            "select pg_terminate_backend(pid) from pg_stat_activity "
            "where datname = current_database() and wait_event_type = 'Lock'"
        )
        assert type(future.exception()) is PodstepsError


@pytest.mark.parametrize("password", ["hunter2", "x@hunter2", "x/hunter2", "%hunter2"])
def test_a_wrong_password_is_a_permanent_error_that_omits_it(warehouse_url, password):
    with pytest.raises(PermanentError) as error:
        load_table([], "t", url=f"postgresql://podsteps:{password}@{warehouse_url.partition('@')[2]}")
    assert "hunter2" not in str(error.value)


def test_the_owner_of_a_database_needs_no_other_privileges(warehouse_url, query, monkeypatch):
    monkeypatch.setattr(rewrite, "TRUNCATE_ABOVE_BYTES", 0)
    database = warehouse_url.rpartition("/")[2]
    query(f"create role {database} login password 'x'; alter database {database} owner to {database}")
    url = f"postgresql://{database}:x@{warehouse_url.partition('@')[2]}"
    for options in ({}, {"mode": "replace"}, {"mode": "merge", "key": "a"}):
        assert load_table(pa.table({"a": [1]}), "s.t", url=url, **options).rows == 1
