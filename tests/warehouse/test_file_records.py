"""File records belong to their table, and commit with its rows."""

import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.warehouse.new_files.selection import FileSelection


@pytest.fixture
def two_files(drop, load_new):
    drop.write_file("a.csv", "id\n1\n")
    drop.write_file("b.csv", "id\n2\n")
    load_new()


@pytest.mark.usefixtures("two_files")
class TestTableLifecycle:
    @pytest.mark.parametrize("statement", ["drop table t", "truncate t", "delete from t"])
    def test_an_emptied_table_loads_its_files_again(self, load_new, query, statement):
        for _ in range(2):
            query(statement)
            assert [load_new().inserted for _ in range(2)] == [2, 0]
        assert query("select count(*) from podsteps.ledger_files") == [(2,)]

    def test_a_truncation_is_remembered_across_another_load(self, load, load_new, query):
        query("truncate t")
        load("id\n9\n", mode="append")
        assert load_new().inserted == 2

    def test_a_replaced_table_loads_its_files_again(self, load, load_new):
        load("id\n9\n", mode="replace")
        assert [load_new().inserted for _ in range(2)] == [2, 0]

    @pytest.mark.parametrize("statement", ["vacuum full t", "delete from t where id = 1"])
    def test_other_changes_keep_the_records(self, load_new, warehouse_url, statement):
        with psycopg.connect(warehouse_url, autocommit=True) as connection:
            connection.execute(statement)
        assert load_new().has_no_new_files

    def test_the_records_follow_a_rename(self, load_new, query):
        query("alter table t rename to u")
        assert [load_new(table=table).inserted for table in "ut"] == [0, 2]

    def test_a_truncation_during_the_read_is_a_transient_error(self, load_new, query, monkeypatch):
        monkeypatch.setattr(FileSelection, "finish_reading", lambda *_: query("truncate t"))
        with pytest.raises(PodstepsError, match="emptied while"):
            load_new()


def test_a_truncated_partition_loads_only_its_files_again(drop, load_new, query):
    query(
        "create table t (id int) partition by list (id);"
        "create table t1 partition of t for values in (1); create table t2 partition of t for values in (2)"
    )
    drop.write_file("a.csv", "id\n1\n")
    drop.write_file("b.csv", "id\n2\n")
    load_new()
    query("truncate t1")
    assert [load_new().inserted for _ in range(2)] == [1, 0]
    assert query("select id from t order by 1") == [(1,), (2,)]


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_files_of_a_load_without_the_option_are_not_appended_twice(drop, load, load_new, query, mode):
    path = drop.write_file("a.csv", "id\n1\n")
    load(drop.pattern, mode=mode)
    drop.write_file("b.csv", "id\n2\n")
    with pytest.raises(PermanentError, match=r"a\.csv, line 2: .* already has the row .*append_again=True"):
        load_new()
    path.unlink()
    load_new()
    assert query("select id, _source_file is null from t order by 1") == [(1, True), (2, False)]


def test_a_file_that_was_not_listed_at_first_is_compared_too(drop, load, load_new):
    load(drop.write_file("a.csv", "id\n1\n"))
    load(drop.write_file("b.csv", "id\n2\n"), mode="append", new_files=True)
    with pytest.raises(PermanentError, match="already has the row"):
        load_new()


def test_names_stay_text_in_sql(drop, load_new, query):
    options = {"table": '"100%s"', "changed_files": "replace"}
    path = drop.write_file("it's 5%s\\.csv", "id\n1\n")
    load_new(**options)
    path = path.rename(path.with_name("'); --%.csv"))
    load_new(**options)
    drop.write_file(path.name, "id\n2\n")
    load_new(**options)
    assert query('table "100%s"') == [(2, str(path))]


def test_append_again_accepts_equal_rows(drop, load, load_new):
    load(drop.write_file("a.csv", "id\n1\n"))
    assert load_new(append_again=True).inserted == 1


def test_a_second_run_for_one_date_loads_its_new_files(drop, load_new, set_task):
    set_task(logical_date="2024-01-01")
    for name, content in {"a.csv": "id\n1\n", "b.csv": "id\n1\n", "c.csv": "id\n2\n"}.items():
        drop.write_file(name, content)
        assert [load_new().inserted for _ in range(2)] == [1, 0]


def test_concurrent_loads_load_a_file_once(drop, load_new):
    drop.write_file("a.csv", "id\n1\n")
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(lambda table: load_new(table=table), "ttuu"))
    assert sorted(loaded.inserted for loaded in results) == [0, 0, 1, 1]


@pytest.mark.usefixtures("two_files")
@pytest.mark.parametrize("locked_table", ["podsteps.ledger_files", "podsteps.ledger"])
def test_a_killed_load_leaves_neither_rows_nor_records(
    drop, load_new, query, wait_for_row, warehouse_url, locked_table
):
    drop.write_file("a.csv", "id\n3\n")
    drop.write_file("c.csv", "id\n4\n")
    code = (
        "import sys; from podsteps.warehouse import load;"
        "load(sys.argv[1], 't', mode='append', new_files=True, changed_files='replace')"
    )
    environment = os.environ | {"PODSTEPS_WAREHOUSE_URL": warehouse_url}
    with psycopg.connect(warehouse_url) as blocker:
        blocker.execute(f"lock table {locked_table} in share mode")
        with subprocess.Popen([sys.executable, "-c", code, drop.pattern], env=environment) as process:
            try:
                wait_for_row(
                    f"select 1 from pg_locks where relation = '{locked_table}'::regclass and not granted"
                )
            finally:
                process.kill()
    assert query("select id from t order by 1") == [(1,), (2,)]
    assert load_new(changed_files="replace").loaded_files == 2
    assert query("select id from t order by 1") == [(2,), (3,), (4,)]


class TestSeveralFilesWithOneKey:
    @pytest.mark.parametrize("mode", ["merge", "history"])
    def test_a_conflict_within_one_file_is_refused(self, drop, load_new, mode):
        drop.write_file("a.csv", "id,name\n1,a\n")
        drop.write_file("b.csv", "id,name\n1,a\n1,b\n")
        with pytest.raises(PermanentError, match=r"b\.csv, line 3: duplicate key"):
            load_new(mode=mode, key="id")

    def test_the_later_file_wins_and_a_changed_file_is_merged_again(self, drop, load_new, query):
        drop.write_file("b.csv", "id,name\n1,first\n2,first\n")
        path = drop.write_file("a.csv", "id,name\n1,second\n")
        load_new(mode="merge", key="id")
        assert query("select name, _source_file from t where id = 1") == [("second", str(path))]
        drop.write_file("b.csv", "id,name\n1,third\n2,first\n")
        assert load_new(mode="merge", key="id").updated == 1
        assert query("select name from t order by id") == [("third",), ("first",)]

    @pytest.mark.parametrize("seed", range(2))
    @pytest.mark.parametrize("cursor", [None, "version"])
    @pytest.mark.parametrize("mode", ["merge", "history"])
    def test_one_load_equals_a_load_for_each_file(self, drop, load, load_new, query, mode, cursor, seed):
        rng, options = random.Random(seed), {"mode": mode, "key": "id", "cursor": cursor, "partial": True}
        for table in ("t", "expected"):
            load("id,version,a,b\n0,0,x,x\n", table, **options)
        for index in range(12):
            columns, version = rng.choice(["a", "b", "ab"]), index // 4
            rows = [
                [str(key), str(version), *(rng.choice("xy") for _ in columns)]
                for key in rng.sample(range(3), rng.randint(1, 3))
            ]
            lines = map(",".join, [["id", "version", *columns], *rows, rows[0]])
            load(drop.write_file(f"{rng.random()}.csv", "\n".join(lines)), "expected", **options)
            if index % 6 == 5:
                load_new(**options)
        order = "id, valid_from" if mode == "history" else "id"
        actual, expected = (
            query(f"select id, version, a, b from {table} order by {order}") for table in ("t", "expected")
        )
        assert actual == expected

    def test_the_cursor_takes_precedence_over_the_order_of_files(self, drop, load_new, query):
        drop.write_file("a.csv", "id,version\n1,2\n")
        drop.write_file("b.csv", "id,version\n1,1\n")
        assert load_new(mode="merge", key="id", cursor="version").stale == 1
        assert query("select version from t") == [(2,)]
