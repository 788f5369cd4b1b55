"""Retention and the metrics, as they are deployed on kind."""

import time
from datetime import date

import httpx

from podsteps.deploy import access, kubectl
from podsteps.deploy.backup import SERVER
from podsteps.maintenance.directories import get_log_directory
from podsteps.runtime.store import get_run_directory
from podsteps.testing import wait_until

DAG = "daily_etl_pipeline"
BACKDATE = ("-exec", "touch", "--date=1 year ago", "{}", "+")


def test_retention_removes_an_old_run_but_not_an_unfinished_one(cluster, sales):
    """Airflow does not schedule a paused DAG's runs, so a cleared one stays unfinished."""
    old, unfinished = (
        cluster.trigger_dag(DAG, day, source=sales.source) for day in [date(2001, 2, 5), sales.day]
    )
    assert old.wait_for_completion() == "failed"
    unfinished.wait_for_success()
    latest = cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success()
    cluster.set_paused(DAG)
    unfinished.clear_task("load")
    runs = {"old": old, "unfinished": unfinished, "latest": latest}
    year = "interval '1 year'"
    assignments = ", ".join(
        f"{name} = {name} - {year}" for name in ("created_at", "updated_at", "end_date", "run_after")
    )
    SERVER.run_sql(
        "airflow", f"update dag_run set {assignments} where run_id in ('{old.run_id}', '{unfinished.run_id}')"
    )

    with access.run_idle_step_pod() as pod:
        locations = [
            (kubectl.STEPS_NAMESPACE, pod, lambda run: f"/store/{get_run_directory(DAG, run.run_id)}"),
            (
                kubectl.AIRFLOW_NAMESPACE,
                "deployment/airflow-scheduler",
                lambda run: f"/opt/airflow/logs/{get_log_directory(DAG, run.run_id)}",
            ),
        ]
        for namespace, target, get_directory in locations:
            directories = (get_directory(old), get_directory(unfinished))
            kubectl.run("exec", target, "--", "mkdir", "-p", *directories, namespace=namespace)
            kubectl.run("exec", target, "--", "find", *directories, *BACKDATE, namespace=namespace)
        assert old.list_pods()

        cluster.run_retention("--pods-days=0.0001")  # A pod cannot be backdated.

        for namespace, target, get_directory in locations:
            listing = kubectl.run(
                "exec", target, "--", "ls", get_directory(old).rpartition("/")[0], namespace=namespace
            )
            assert [name for name, run in runs.items() if run.run_id in listing] == ["unfinished", "latest"]
    wait_until(lambda: not old.list_pods(), timeout=60)
    stored_run_ids = SERVER.run_sql("airflow", "select run_id from dag_run")
    assert [name for name, run in runs.items() if run.run_id in stored_run_ids] == ["unfinished", "latest"]
    cluster.set_paused(DAG, False)
    assert unfinished.wait_for_success().get_task("transform")["try_number"] == 1


def test_the_exporter_reads_both_databases(cluster, sales):
    start_time = time.time()
    cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success()
    with kubectl.forward_port("metrics", 9187) as port:
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=30).text
    samples = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    metrics = {name.removeprefix("podsteps_"): float(value) for name, _, value in samples}
    table = f'{{dag_id="{DAG}",table="sales.order_lines"}}'
    assert [(metrics[f"table_rows{table}"],)] == cluster.run_sql("select count(*) from sales.order_lines")
    assert metrics[f"table_loaded_timestamp_seconds{table}"] > start_time
    assert metrics['heartbeat_timestamp_seconds{job_type="SchedulerJob"}'] > start_time
