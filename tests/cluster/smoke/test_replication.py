"""A replication in a pod, from a SQLite file under data/, and the assets that it announces."""

import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest

from podsteps.testing import wait_until

DAG_FILE = Path(__file__).parents[1] / "trial/replication_dag.py"
TABLES = ("customers", "orders")
# Each run's day, the changes that precede it, and the number of rows that it inserts, updates and deletes.
RUNS = [
    (
        date(2024, 3, 1),
        """
        create table customers (id text primary key, name text);
        create table orders (id integer primary key, note text, weight real, label blob);
        insert into customers values ('a', 'Café'), ('b', null);
        insert into orders values (1, 'one', 0.1, x'00ff'), (2, '', null, null), (3, null, 1e300, x'');
        """,
        [5, 0, 0],
    ),
    (
        date(2024, 3, 2),
        """
        insert into orders values (9223372036854775807, 'last', -2.5, x'01');
        update orders set note = 'changed', label = null where id = 1;
        delete from orders where id = 2;
        """,
        [1, 1, 1],
    ),
]


@pytest.fixture
def source(cluster, data):
    """The SQLite database of the DAG `trial_replication`, which is deployed and has no copy yet."""
    cluster.run_sql("drop schema if exists trial_copy cascade")
    data.write_file("shop.db", "")
    cluster.publish_file(f"dags/{DAG_FILE.name}", DAG_FILE.read_text())
    try:
        cluster.set_paused("trial_after_replication", False)
        with closing(sqlite3.connect(data.path / "shop.db")) as connection:
            yield connection
    finally:
        cluster.publish_file(f"dags/{DAG_FILE.name}", None)
        cluster.run_sql("drop schema if exists trial_copy cascade")


def test_the_copy_follows_inserts_updates_and_deletes_and_announces_its_tables(cluster, source):
    for day, changes, expected_counts in RUNS:
        source.executescript(changes)
        run = cluster.trigger_dag("trial_replication", day).wait_for_success()
        for table in TABLES:
            expected_rows = source.execute(f"select * from {table} order by id").fetchall()
            assert cluster.run_sql(f"select * from trial_copy.{table} order by id") == expected_rows
        summary = run.get_xcom("replicate", "summary")
        assert [summary[name] for name in ("inserted", "updated", "deleted")] == expected_counts

        events = list_events(cluster, run)
        assert {name: event["extra"] for name, event in events.items()} == {
            f"trial_copy.{table}": {"days": [str(day)]} for table in TABLES
        }
        [started] = wait_until(
            lambda run=run: list_events(cluster, run)["trial_copy.orders"]["created_dagruns"]
        )
        assert started["dag_id"] == "trial_after_replication"


def list_events(cluster, run):
    """Return the asset events of `run`, by their assets' names."""
    response = cluster.get("assets", "events", source_dag_id=run.dag_id, source_run_id=run.run_id)
    return {event["name"]: event for event in response["asset_events"]}
