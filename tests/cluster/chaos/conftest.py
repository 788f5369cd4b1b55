"""Each test injects one fault. Afterwards, no pod may be running and no temporary table may remain."""

from collections import Counter
from pathlib import Path

import pytest

from podsteps.deploy import kubectl
from podsteps.testing import wait_until

ROOT = Path(__file__).parents[3]
# While trial.gate has a row, a load into trial.numbers blocks with its rows written but not committed.
GATED_TABLE_DDL = """
create schema if not exists trial;
drop table if exists trial.numbers, trial.gate;
create table trial.numbers (id bigint, noise text);
create table trial.gate ();
create or replace function trial.wait() returns trigger language plpgsql as $$
begin
    while exists (select from trial.gate) loop perform pg_sleep(0.2); end loop;
    return null;
end $$;
create trigger wait after insert on trial.numbers execute function trial.wait();
"""
LEFTOVER_TABLES_QUERY = """
select relname from pg_class join pg_namespace n on n.oid = relnamespace
where relkind = 'r'
and (relpersistence <> 'p' or nspname = 'trial' and relname not in ('numbers', 'gate', 'rights'))
"""


class GatedWarehouse:
    def __init__(self, cluster):
        self.cluster = cluster

    def count_rows(self):
        """Return the table's row count, and assert that it has no duplicates."""
        ((row_count, id_count),) = self.cluster.run_sql(
            "select count(*), count(distinct id) from trial.numbers"
        )
        assert row_count == id_count
        return row_count

    def start_blocked_load(self):
        """Start a run, and return it once its load is blocked by trial.gate."""
        self.cluster.run_sql("insert into trial.gate default values")
        run = self.cluster.trigger_dag("trial_load")
        wait_until(
            lambda: self.cluster.run_sql("select 1 from pg_stat_activity where wait_event = 'PgSleep'")
        )
        return run

    def open_gate(self):
        self.cluster.run_sql("delete from trial.gate")


@pytest.fixture(scope="session")
def trial(cluster):
    with cluster.deploy_steps(ROOT / "tests/cluster/trial"):
        yield


@pytest.fixture(autouse=True)
def warehouse(cluster, trial):
    def list_active_pods():
        workers = cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, component="worker")
        return [
            pod
            for pod in workers + cluster.list_pods(app="step")
            if pod.status.phase in ("Pending", "Running")
        ]

    cluster.run_sql(GATED_TABLE_DDL)
    warehouse = GatedWarehouse(cluster)
    yield warehouse
    warehouse.open_gate()
    wait_until(lambda: not list_active_pods(), timeout=120)
    assert cluster.run_sql(LEFTOVER_TABLES_QUERY) == []


passed_phases = Counter()


def pytest_runtest_logreport(report):
    passed_phases[report.nodeid] += report.passed


def pytest_unconfigure():
    survived = [count == 3 for count in passed_phases.values()]  # Setup, call and teardown.
    print(f"{sum(survived)}/{len(survived)} faults survived")
