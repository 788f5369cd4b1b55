"""The sales pipeline on kind, with a pod for each step."""

from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import httpx
import pytest

from podsteps.testing import wait_until

DAG = "daily_etl_pipeline"
TASK_IMAGES = {"extract": "sales", "transform": "sales", "load": "warehouse", "validate": "sales"}
SALES_CSV = """\
InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country
1,A1,"MADE-UP MUG, BLUE",3,{day} 08:00:00,2.55,10001.0,Made-up North
1,A1,"MADE-UP MUG, BLUE",3,{day} 08:00:00,2.55,10001.0,Made-up North
C2,B2,MADE-UP PAD,-1,{day} 09:00:00,0.001,,Made-up South
"""


@pytest.fixture(scope="session")
def sales(data):
    """Three synthetic order lines, on a day long before any real ones."""
    day = date(2001, 2, 3)
    data.write_file(f"{day}.csv", SALES_CSV.format(day=day))
    return SimpleNamespace(day=day, source=data.source, totals=(3, Decimal("15.299")))


@pytest.fixture(scope="session")
def totals(cluster):
    """`totals(first_day, last_day=None)` returns the warehouse's line count and revenue for those days."""

    def get_totals(first_day, last_day=None):
        return cluster.run_sql(
            "select (select count(*) from sales.order_lines where day between %(first)s and %(last)s),"
            " (select sum(revenue) from sales.daily_revenue where day between %(first)s and %(last)s)",
            {"first": first_day, "last": last_day or first_day},
        )[0]

    return get_totals


@pytest.fixture(scope="module")
def completed(cluster, sales):
    """A successful run, and the last state of its step pods."""
    with cluster.record_pods(cluster.steps_namespace) as recorded_pods:
        run = cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success()
    pods = [pod for pod in recorded_pods.values() if pod.metadata.labels.get("run_id") == run.run_id]
    return SimpleNamespace(run=run, pods=pods)


def test_the_totals_are_exact(completed, sales, totals):
    assert totals(sales.day) == sales.totals


def test_each_step_runs_in_a_pod_of_its_image(cluster, completed):
    images = cluster.get_images()
    actual = sorted((pod.metadata.labels["task_id"], pod.spec.containers[0].image) for pod in completed.pods)
    assert actual == sorted((task_id, images[name]) for task_id, name in TASK_IMAGES.items())


def test_each_pod_has_resource_limits_and_no_privileges(completed):
    assert len(completed.pods) == len(TASK_IMAGES)
    for pod in completed.pods:
        (container,) = pod.spec.containers
        assert container.resources.requests.keys() == {"cpu", "memory"}
        assert container.resources.limits["memory"]
        assert pod.spec.active_deadline_seconds
        assert container.security_context.read_only_root_filesystem
        assert not any(volume.projected or volume.secret for volume in pod.spec.volumes)


def test_logs_persist_after_the_pods_are_deleted(cluster, completed):
    run = completed.run
    wait_until(
        lambda: not run.list_pods() and not cluster.list_pods(cluster.airflow_namespace, run_id=run.run_id)
    )
    assert "3 lines, and revenue of 15.299" in run.get_log("validate")


def test_the_ui_has_each_steps_docstring_rows_and_columns(cluster, completed):
    summary = completed.run.get_xcom("extract", "summary")
    assert summary["rows"] == 3
    assert "quantity: int64" in summary["columns"]
    assert "order lines" in cluster.get("dags", DAG, "tasks", "extract")["doc_md"]


def test_a_missing_day_fails_without_a_retry_and_its_pod_is_retained(cluster, completed, sales):
    run = cluster.trigger_dag(DAG, date(2001, 2, 4), source=sales.source)
    assert run.wait_for_completion() == "failed"
    assert run.get_task("extract")["try_number"] == 1
    assert "data/tests/2001-02-04.csv" in run.get_log("extract")
    selector = f"--selector=dag_id={DAG},task_id=extract"
    assert "2001-02-04.csv" in cluster.run_kubectl("logs", selector, "--all-containers", "--tail=-1")


def test_a_cleared_task_reuses_the_stored_upstream_output(cluster, completed, sales, totals):
    cluster.run_sql(
        f"alter table sales.daily_revenue add constraint reject_day check (day <> '{sales.day}') not valid"
    )
    try:
        run = cluster.trigger_dag(DAG, sales.day, source=sales.source)
        assert run.wait_for_completion() == "failed"
    finally:
        cluster.run_sql("alter table sales.daily_revenue drop constraint reject_day")
    assert totals(sales.day) == sales.totals

    (notification,) = wait_until(
        lambda: [mail for mail in cluster.fetch_mail() if run.run_id in mail["body"]]
    )
    assert notification["subject"] == f"{DAG}.load failed"
    assert "reject_day" in notification["body"]
    assert f"http://localhost:8080/dags/{DAG}/runs/{run.run_id}/tasks/load" in notification["body"]

    run.clear_task("load")
    tasks = run.wait_for_success().get_tasks()
    try_numbers = {task_id: tasks[task_id]["try_number"] for task_id in TASK_IMAGES}
    assert try_numbers == {"extract": 1, "transform": 1, "load": 2, "validate": 1}
    assert totals(sales.day) == sales.totals


def test_git_sync_delivers_an_edited_dag(cluster, project_root):
    path = f"dags/{DAG}.py"
    original = (project_root / path).read_text()
    try:
        cluster.publish_file(path, original.replace('description="', 'description="Edited. ', 1))
        assert wait_until(lambda: cluster.get("dags", DAG)["description"].startswith("Edited."), timeout=120)
    finally:
        cluster.publish_file(path, original)


def test_no_dag_has_an_import_error(cluster):
    assert cluster.get_dag(DAG)
    assert cluster.get("importErrors")["import_errors"] == []


def test_anonymous_requests_and_the_default_password_are_rejected(cluster):
    url = cluster.airflow.url
    for path in ("api/v2/dags", "api/v2/connections", "ui/dags"):
        assert httpx.get(f"{url}/{path}").status_code in (401, 403)
    default_login = {"username": "admin", "password": "admin"}
    assert httpx.post(f"{url}/auth/token", json=default_login, timeout=60).status_code == 401


def test_no_container_restarted(cluster, completed):
    pods = cluster.list_pods(cluster.airflow_namespace)
    statuses = [
        (pod.metadata.name, status)
        for pod in pods
        for status in (pod.status.container_statuses or []) + (pod.status.init_container_statuses or [])
    ]
    assert len(statuses) >= 7
    assert [(name, status.name) for name, status in statuses if status.restart_count] == []
