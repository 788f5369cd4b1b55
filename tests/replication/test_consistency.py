"""One snapshot and one transaction: concurrent writers and readers, and killed processes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import psycopg
import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.testing import wait_until
from podsteps.warehouse.replication.job import TableJob

every_source = pytest.mark.parametrize("source", ["postgres", "mysql", "sqlite"], indirect=True)
# Kills itself before the given message to the warehouse: a statement, or a block of a COPY.
KILLED_RUN = """
import os, sys
import psycopg
from podsteps.warehouse.replication import options, replicating
from podsteps.warehouse.replication.readers import batches

def kill_before(method):
    def call_or_kill(*arguments, **keywords):
        global remaining_count
        if (remaining_count := remaining_count - 1) < 0:
            os.kill(os.getpid(), 9)
        return method(*arguments, **keywords)
    return call_or_kill

psycopg.Connection.execute = kill_before(psycopg.Connection.execute)
psycopg.Copy.write = kill_before(psycopg.Copy.write)
for line in sys.stdin:
    remaining_count = int(line)
    if not (pid := os.fork()):
        replicating.run_replication(sys.argv[1], options.ReplicationOptions(schema="raw"), sys.argv[2])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@pytest.fixture
def accounts(source, insert_rows):
    """Two tables whose balances always sum to 0."""
    for table, sign in (("a", ""), ("b", "-")):
        source.query(f"create table {table} (id integer primary key, balance integer)")
        insert_rows(table, f"n, {sign}n", 1000)


def transfer(source, number):
    key = number * 37 % 1000 + 1
    source.query(
        f"begin; update a set balance = balance + 1 where id = {key}; "
        f"update b set balance = balance - 1 where id = {key}; "
        f"delete from a where id = {key + 1}; delete from b where id = {key + 1}; "
        f"insert into a values ({2000 + number}, 5); insert into b values ({2000 + number}, -5); commit"
    )


def count_mismatches(query):
    statement = (
        "select count(*) from raw.a full join raw.b using (id) where (a.balance + b.balance = 0) is not true"
    )
    return query(statement)[0][0]


@contextmanager
def repeat_in_background(action):
    is_stopped = Event()

    def repeat():
        for number in count():
            action(number)
            if is_stopped.wait(0.005):
                return

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(repeat)
        try:
            yield
        finally:
            is_stopped.set()
        future.result()


@every_source
def test_writes_between_two_tables_are_outside_the_snapshot(
    source, accounts, replicate, query, assert_equal, monkeypatch
):
    numbers, read_source = count(), TableJob.read_source

    def write_and_read(job):
        transfer(source, next(numbers))
        read_source(job)

    with monkeypatch.context() as patch:
        patch.setattr(TableJob, "read_source", write_and_read)
        for _ in range(3):
            replicate()
            assert count_mismatches(query) == 0
    replicate()
    assert_equal("a")
    assert_equal("b")


@every_source
def test_concurrent_writers_readers_and_runs(source, accounts, replicate, query, assert_equal):
    def check_copy(_):
        assert count_mismatches(query) == 0

    replicate()
    with (
        repeat_in_background(lambda number: transfer(source, number)),
        repeat_in_background(check_copy),
        repeat_in_background(lambda _: replicate()),
    ):
        for _ in range(5):
            replicate()
    replicate()
    assert_equal("a")
    assert_equal("b")


@pytest.mark.parametrize(
    ("source", "stride"), [("postgres", 1), ("mysql", 7), ("sqlite", 7)], indirect=["source"]
)
def test_a_kill_at_any_point_changes_nothing(
    stride, source, accounts, warehouse_url, replicate, query, assert_equal
):
    """The killed runs would alter a table, write to both, and create a third."""

    def dump_warehouse():
        tables = query(
            "select schemaname || '.' || tablename from pg_tables where schemaname in ('raw', 'podsteps')"
        )
        return {
            name: query(f"select md5(string_agg(t::text, '' order by t::text)) from {name} t")
            for (name,) in tables
        }

    replicate()
    transfer(source, 0)
    source.query("alter table a add added integer default 1; create table c (id integer primary key)")
    expected = dump_warehouse()
    arguments = [sys.executable, "-W", "ignore", "-c", KILLED_RUN, source.url, warehouse_url]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as runner:
        for message_count in count(0, stride):
            print(message_count, file=runner.stdin, flush=True)
            if (exit_code := int(runner.stdout.readline())) == 0:
                break
            assert exit_code == -9
            if message_count % 7 == 0:
                assert dump_warehouse() == expected
    assert message_count > 50
    for table in "abc":
        assert_equal(table)
    assert query("select count(*) from podsteps.ledger") == [(5,)]
    assert not any(table.updated + table.inserted + table.deleted for table in replicate().tables)


def test_a_truncate_that_commits_during_the_run_is_not_an_empty_table(source, accounts, replicate, query):
    with ThreadPoolExecutor(1) as executor, psycopg.connect(source.url) as writer:
        writer.execute("truncate b; insert into b values (1, 1)")
        future = executor.submit(replicate)
        wait_until(
            lambda: source.query("select 1 from pg_locks where not granted and relation = 'b'::regclass"),
            timeout=30,
            interval=0.05,
        )
        writer.commit()
        future.result()
    assert query("table raw.b") == [(1, 1)]


def test_a_table_that_is_swapped_during_the_run_is_described_anew(source, accounts, replicate, query):
    with ThreadPoolExecutor(1) as executor, psycopg.connect(source.url) as writer:
        writer.execute("drop table b; create table b as select 1 as other")
        future = executor.submit(replicate)
        wait_until(
            lambda: source.query("select 1 from pg_locks where not granted"), timeout=30, interval=0.05
        )
        writer.commit()
        future.result()
    assert query("select other from raw.b") == [(1,)]


@pytest.mark.parametrize("statement", ["update a set balance = 0", "delete from a"])
def test_a_concurrent_update_of_the_copy_loses_no_change(
    statement, source, accounts, replicate, warehouse_url, query, assert_equal
):
    replicate()
    source.query(f"{statement} where id = 1")
    with ThreadPoolExecutor(1) as executor, psycopg.connect(warehouse_url) as writer:
        writer.execute("update raw.a set balance = balance where id = 1")
        future = executor.submit(replicate)
        wait_until(lambda: query("select 1 from pg_locks where not granted"), timeout=30, interval=0.05)
        writer.commit()
        future.result()
    assert_equal("a")


def test_a_lost_source_is_a_transient_error(source, accounts, replicate, query, monkeypatch):
    read_source = TableJob.read_source

    def disconnect_and_read(job):
        source.query(
            "select pg_terminate_backend(pid, 5000) from pg_stat_activity "
            "where datname = current_database() and application_name = 'podsteps'"
        )
        read_source(job)

    monkeypatch.setattr(TableJob, "read_source", disconnect_and_read)
    with pytest.raises(PodstepsError, match="Could not read from table a of the database") as error:
        replicate()
    assert not isinstance(error.value, PermanentError)
    assert query("select to_regnamespace('raw')") == [(None,)]


def test_a_type_change_waits_for_a_reader_and_keeps_its_snapshot(
    source, accounts, replicate, warehouse_url, query, get_types
):
    replicate()
    source.query(
        "alter table b alter balance type bigint; delete from a where id = 1; delete from b where id = 1"
    )
    with (
        ThreadPoolExecutor(1) as executor,
        psycopg.connect(warehouse_url) as blocker,
        psycopg.connect(warehouse_url) as reader,
    ):
        reader.execute("set transaction isolation level repeatable read; select from raw.a")
        blocker.execute("select from raw.b")
        future = executor.submit(replicate)
        waiting = "select 1 from pg_locks where not granted and relation = 'raw.b'::regclass"
        wait_until(lambda: query(waiting), timeout=30, interval=0.05)
        wait_until(lambda: not query(waiting), timeout=30, interval=0.05)  # The first attempt has timed out.
        blocker.commit()
        assert [table.deleted for table in future.result().tables] == [1, 1]
        assert reader.execute("select count(*) from raw.b").fetchone() == (1000,)
    assert get_types("raw.b")["balance"] == "bigint"
