"""Exports the state of Airflow and of the warehouse's tables to Prometheus. It queries only when scraped."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import psycopg
import typer
from prometheus_client import start_http_server
from prometheus_client.core import CollectorRegistry, GaugeMetricFamily
from prometheus_client.registry import Collector

from podsteps.errors import PodstepsError
from podsteps.maintenance import databases
from podsteps.warehouse import ledger
from podsteps.warehouse.database import Database


@dataclass
class Gauge:
    name: str
    description: str
    query: str  # Its last column is the value, and the others are labels.


# Reads no loaded table, only its statistics, so that a scrape and a load never block each other.
LAST_LOADS = """(
    select distinct on (relation) schemaname || '.' || stats.relname as "table",
        dag_id, finished_at, rows, quarantined,
        -- A crash resets n_live_tup, and only the next ANALYZE corrects it.
        case when n_tup_ins >= reltuples or analyze_count + autoanalyze_count > 0 then n_live_tup
            else reltuples::bigint end as size
    from podsteps.ledger join pg_class on pg_class.oid = relation
    join pg_stat_all_tables stats on relid = relation
    order by relation, id desc
) loads"""
TABLE_GAUGES = [
    Gauge(name, description, f'select "table", dag_id, {value} from {LAST_LOADS}')
    for name, description, value in (
        ("table_rows", "Rows in the table, by PostgreSQL's statistics.", "size"),
        ("table_loaded_timestamp_seconds", "End time of the last load.", "extract(epoch from finished_at)"),
        ("table_loaded_rows", "Rows loaded by the last load.", "rows"),
        ("table_quarantined_rows", "Rows quarantined by the last load.", "quarantined"),
    )
]
AIRFLOW_GAUGES = [
    Gauge(
        "heartbeat_timestamp_seconds",
        "Time of the last heartbeat of each Airflow job type.",
        "select job_type, extract(epoch from max(latest_heartbeat)) from job group by 1",
    ),
    Gauge("runs", "Stored DAG runs.", "select dag_id, state, count(*) from dag_run group by 1, 2"),
    Gauge(
        "run_ended_timestamp_seconds",
        "End time of the DAG's last run in this state.",
        "select dag_id, state, extract(epoch from max(end_date)) from dag_run group by 1, 2",
    ),
    Gauge(
        "run_duration_seconds",
        "Duration of the DAG's last successful run.",
        "select distinct on (dag_id) dag_id, extract(epoch from end_date - start_date) from dag_run "
        "where state = 'success' order by dag_id, end_date desc",
    ),
    Gauge(
        "tasks",
        "Task instances of running DAG runs.",
        "select dag_id, task.state, count(*) from task_instance task join dag_run using (dag_id, run_id) "
        "where dag_run.state = 'running' and working_set group by 1, 2",
    ),
    Gauge("import_errors", "DAG files that fail to import.", "select count(*) from import_error"),
]


class DatabaseCollector(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges of each readable database, and `podsteps_database_up` for both."""
        up = GaugeMetricFamily("podsteps_database_up", "1 if the database is readable.", labels=["database"])
        for name, variable, gauges in (
            ("airflow", databases.AIRFLOW_URL_VARIABLE, AIRFLOW_GAUGES),
            ("warehouse", databases.WAREHOUSE_URL_VARIABLE, TABLE_GAUGES),
        ):
            try:
                yield from _read_gauges(variable, gauges)
                up.add_metric([name], 1)
            except (psycopg.Error, PodstepsError) as error:
                print(f"Cannot read the {name} database: {error}", file=sys.stderr)
                up.add_metric([name], 0)
        yield up


REGISTRY = CollectorRegistry()
REGISTRY.register(DatabaseCollector())


def _read_gauges(variable: str, gauges: list[Gauge]) -> list[GaugeMetricFamily]:
    with databases.connect(variable) as connection, connection.transaction():
        connection.execute("set transaction read only; set local statement_timeout = '4s'")
        if gauges is TABLE_GAUGES and not ledger.has_ledger(Database(connection)):
            return []
        return [_query_gauge(connection, gauge) for gauge in gauges]


def _query_gauge(connection: databases.Connection, gauge: Gauge) -> GaugeMetricFamily:
    rows = connection.execute(gauge.query)
    label_names = [column.name for column in rows.description or []][:-1]
    family = GaugeMetricFamily(f"podsteps_{gauge.name}", gauge.description, labels=label_names)
    for *labels, value in rows:
        if value is not None:
            family.add_metric([label or "" for label in labels], value)
    return family


def main(host: str = "127.0.0.1", port: int = 9187) -> None:
    _, server_thread = start_http_server(port, host, REGISTRY)
    server_thread.join()


if __name__ == "__main__":
    typer.run(main)
