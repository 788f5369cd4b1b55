"""The exporter, on Airflow's tables and a warehouse that the loader filled."""

import json
import shutil
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import httpx
import psycopg
import pyarrow as pa
import pytest
from prometheus_client import generate_latest, start_http_server

from podsteps.local.postgres import find_free_port
from podsteps.maintenance import databases, metrics
from podsteps.warehouse import load

TEST_DIRECTORY = Path(__file__).parent
needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not installed")


def scrape_metrics():
    text = generate_latest(metrics.REGISTRY).decode()
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("podsteps_"): float(value) for name, _, value in lines}


@pytest.fixture
def reader(warehouse_url, query, monkeypatch):
    role = f"reader_{uuid.uuid4().hex}"
    query(f"create role {role} login password 'reads'")
    query(f"alter default privileges grant usage on schemas to {role}")
    query(f"alter default privileges grant select on tables to {role}")
    monkeypatch.setenv(
        databases.WAREHOUSE_URL_VARIABLE, f"postgresql://{role}:reads@{warehouse_url.rpartition('@')[2]}"
    )


def test_runs_and_heartbeats_are_reported(airflow, reader):
    airflow.add_run("sales", "one", 3, "failed")
    airflow.add_run("sales", "two", 2, "failed")
    airflow.add_run("sales", "three", 1, start_date=airflow.subtract_days(1.5))
    airflow.add_run("sales", "four", 0, "running")
    airflow.add_task_instance(
        0, dag_id="sales", run_id="four", state="failed", working_set=None
    )  # An earlier try.
    airflow.insert_row("job", job_type="SchedulerJob", latest_heartbeat=airflow.now)

    samples = scrape_metrics()

    assert samples['runs{dag_id="sales",state="failed"}'] == 2
    assert (
        samples['run_ended_timestamp_seconds{dag_id="sales",state="failed"}']
        == airflow.subtract_days(2).timestamp()
    )
    assert samples['run_duration_seconds{dag_id="sales"}'] == 12 * 3600
    assert {name: samples[name] for name in samples if "tasks{" in name} == {
        'tasks{dag_id="sales",state=""}': 1
    }
    assert samples['heartbeat_timestamp_seconds{job_type="SchedulerJob"}'] == airflow.now.timestamp()
    assert samples['database_up{database="airflow"}'] == samples['database_up{database="warehouse"}'] == 1


def test_each_table_has_its_rows_and_freshness_even_while_it_is_locked(reader, warehouse_url, query):
    start_time = time.time()
    for table, rows, mode in [
        ("shop.orders", 5, "append"),
        ("shop.orders", 2, "append"),
        ('"back\\slash"', 9, "replace"),
        ('"back\\slash"', 3, "replace"),
        ("dropped", 1, "replace"),
    ]:
        load(pa.table({"n": range(rows)}), table, url=warehouse_url, mode=mode)
    query("drop table dropped")
    expected = {
        'table_rows{dag_id="",table="shop.orders"}': 7,
        r'table_rows{dag_id="",table="public.back\\slash"}': 3,
    }

    with psycopg.connect(warehouse_url) as connection:
        connection.execute("lock table shop.orders")
        # A session flushes its statistics when it ends.
        while not expected.items() <= (samples := scrape_metrics()).items() and time.time() < start_time + 20:
            time.sleep(0.1)

    assert {name: value for name, value in samples.items() if name.startswith("table_rows")} == expected
    assert samples['table_loaded_rows{dag_id="",table="shop.orders"}'] == 2
    assert start_time < samples['table_loaded_timestamp_seconds{dag_id="",table="shop.orders"}'] < time.time()


def test_the_row_count_survives_a_statistics_reset(reader, warehouse_url, query):
    load(pa.table({"n": range(1000)}), "orders", url=warehouse_url, mode="append")
    query("analyze orders")
    query("select pg_stat_reset()")
    load(pa.table({"n": [1]}), "orders", url=warehouse_url, mode="append")
    assert scrape_metrics()['table_rows{dag_id="",table="public.orders"}'] == pytest.approx(1001, abs=1)


@pytest.mark.parametrize("url", ["airflow:hunter2@nowhere", "postgresql://airflow:a@hunter2@127.0.0.1/db"])
def test_a_database_that_cannot_be_read_is_reported_without_its_password(reader, monkeypatch, capsys, url):
    monkeypatch.setenv(databases.AIRFLOW_URL_VARIABLE, url)
    assert scrape_metrics() == {'database_up{database="airflow"}': 0, 'database_up{database="warehouse"}': 1}
    stderr = capsys.readouterr().err
    assert "not a valid PostgreSQL URL" in stderr
    assert "hunter2" not in stderr


@needs_prometheus
def test_each_alert_fires_and_resolves_on_time():
    assert subprocess.run(["promtool", "test", "rules", TEST_DIRECTORY / "alerts.test.yaml"]).returncode == 0


@needs_prometheus
def test_prometheus_scrapes_the_exporter_and_fires_the_alerts(
    airflow, reader, warehouse_url, query, tmp_path
):
    airflow.add_run("sales", "one", 0.1, "failed")
    load(pa.table({"n": [1]}), "back\\slash", url=warehouse_url, mode="append")
    query("update podsteps.ledger set dag_id = 'sales', finished_at = now() - interval '2 days'")
    subprocess.run(["promtool", "check", "metrics"], input=generate_latest(metrics.REGISTRY), check=True)

    exporter, _ = start_http_server(0, "127.0.0.1", metrics.REGISTRY)
    config = {
        "global": {"scrape_interval": "3s", "evaluation_interval": "1s"},
        "rule_files": [str(TEST_DIRECTORY.parents[1] / "k8s/alerts.yaml")],
        "scrape_configs": [
            {"job_name": "podsteps", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
        ],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    address, deadline = f"127.0.0.1:{find_free_port()}", time.time() + 60
    options = [
        f"--config.file={tmp_path}/config",
        f"--storage.tsdb.path={tmp_path}",
        f"--web.listen-address={address}",
    ]
    expected, active_alerts = {"RunFailed", "TableStale", "SchedulerDead"}, set()
    with exporter, subprocess.Popen(["prometheus", *options]) as prometheus:
        try:
            while active_alerts != expected and time.time() < deadline:
                time.sleep(0.3)
                with suppress(httpx.HTTPError):
                    response = httpx.get(
                        f"http://{address}/api/v1/alerts", trust_env=False
                    ).raise_for_status()
                    active_alerts = {
                        alert["labels"]["alertname"] for alert in response.json()["data"]["alerts"]
                    }
        finally:
            prometheus.terminate()
            exporter.shutdown()
    assert active_alerts == expected
