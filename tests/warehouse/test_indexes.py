"""A small load does not scan a table that the loader created."""

import pyarrow as pa
import pytest

INDEXES = "select regexp_replace(indexdef, '.* btree ', '') from pg_indexes where tablename = 't' order by 1"
ROW_COUNT = 50_000


def create_rows(ids, version):
    return pa.table({"id": ids, "at": [str(id + version) for id in ids]})


@pytest.fixture
def count_scanned_rows(query, wait_for_row):
    def fetch_count():
        # A server process reports its statistics as it exits.
        wait_for_row(
            "select 1 where not exists (select from pg_stat_activity "
            "where datname = current_database() and application_name = 'podsteps')"
        )
        total = "seq_tup_read + coalesce(idx_tup_fetch, 0)"
        return query(f"select {total} from pg_stat_user_tables where relname = 't'")[0][0]

    return fetch_count


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "append", "cursor": "at"},
        {"mode": "merge", "key": "id"},
        {"mode": "merge", "key": "id", "cursor": "at"},
        {"mode": "history", "key": "id", "cursor": "at"},
        {"mode": "partition", "key": "id"},
    ],
)
def test_a_small_load_reads_few_rows(load, count_scanned_rows, options):
    load(create_rows(range(ROW_COUNT), 0), **(options if options["mode"] == "history" else {}))
    load(create_rows([5], 1), **options)
    initial_count = count_scanned_rows()
    load(create_rows([ROW_COUNT - 1, ROW_COUNT], 1), **options)
    assert count_scanned_rows() - initial_count < 100


@pytest.mark.parametrize("mode", ["merge", "history", "partition"])
def test_scattered_keys_are_found_by_index_in_a_table_never_analyzed(load, query, count_scanned_rows, mode):
    load(create_rows([0], 0).slice(0, 0), mode=mode, key="id")
    query("alter table t set (autovacuum_enabled = false)")
    load(create_rows(range(ROW_COUNT), 0), mode=mode, key="id")
    initial_count = count_scanned_rows()
    load(create_rows(range(ROW_COUNT - 1, 0, -500), 1), mode=mode, key="id")
    assert count_scanned_rows() - initial_count < 1000


def test_a_unique_check_analyzes_its_columns_once(load, query):
    load("id,mail\n1,a\n")
    for content in ("id,mail\n2,\n", "id,mail\n3,c\n"):
        load(content, mode="append", checks={"unique": ["mail"]})
    assert query("select attname, null_frac from pg_stats where tablename = 't'") == [("mail", 0)]


@pytest.mark.parametrize("change", ["", "alter table t drop constraint t_pkey"])
def test_an_update_in_key_order_uses_only_an_existing_primary_key(load, query, count_scanned_rows, change):
    query("create table t (id bigint primary key, at bigint); " + change)
    query("insert into t select id, id from generate_series(1, 20000) id; analyze t")
    initial_count = count_scanned_rows()
    ids = range(1, 20_000, 20)
    assert load(pa.table({"id": ids, "at": [0] * len(ids)}), mode="merge", key="id").updated == 1000
    # Finding the changed rows may take one scan.
    assert count_scanned_rows() - initial_count < (50_000 if change else 30_000)


def test_a_trigger_runs_with_the_default_join_methods(load, query):
    load(pa.table({"id": range(ROW_COUNT), "v": ["a"] * ROW_COUNT}), mode="merge", key="id")
    query(
        "create function f() returns trigger language plpgsql as "
        "$$begin new.v = current_setting('enable_hashjoin'); return new; end$$;"
        "create trigger f before update on t for each row execute function f()"
    )
    load("id,v\n1,b\n", mode="merge", key="id")
    assert query("select v from t where id = 1") == [("on",)]


def test_missing_statistics_do_not_make_a_load_wait_for_a_vacuum(load, open_snapshot):
    load("id,v\n1,a\n", mode="history", key="id")
    open_snapshot("lock table t in share update exclusive mode")
    assert load("id,v\n1,b\n", mode="history", key="id").updated == 1


def test_an_index_is_created_once_and_again_when_missing(load, query):
    for _ in range(2):
        load("id,line,at\n1,1,1\n", mode="merge", key="id,line", cursor="at")
        load("id,line,at\n1,1,1\n", mode="merge", key="line,id", cursor="at")
        assert query(INDEXES) == [("(at)",), ("(id, line)",)]
        query("alter table t drop constraint if exists t_pkey; drop index t_at_idx")


def test_a_table_that_the_user_created_gets_no_index(load, query):
    query("create table t (id bigint)")
    for _ in range(2):
        load("id,at\n1,1\n", mode="merge", key="id", cursor="at")
    assert query(INDEXES) == []
