"""The example pipelines on kind, and the commands that the docs show."""

import json
import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from podsteps.deploy import access, kubectl
from podsteps.testing import wait_until

ROOT = Path(__file__).parents[3]
SATURDAY = date(2024, 3, 2)
EXAMPLES = sorted({path.stem for path in (ROOT / "dags").glob("*.py")} - {"daily_etl_pipeline"})


def run_podsteps(*arguments):
    return subprocess.check_output(
        [Path(sys.executable).with_name("podsteps"), *arguments], cwd=ROOT, text=True
    )


def run_airflow(*arguments):
    return kubectl.run("exec", "deployment/airflow-triggerer", "--", "airflow", *arguments)


@pytest.fixture(scope="module")
def runs(cluster):
    yield {dag_id: cluster.trigger_dag(dag_id, SATURDAY) for dag_id in EXAMPLES}
    for dag_id in EXAMPLES:
        cluster.set_paused(dag_id)


def test_a_cocktail_is_stored(cluster, runs):
    drink = runs["cocktail_api_dag"].wait_for_success().get_xcom("extract_cocktail")
    assert cluster.run_sql("select str_drink from cocktail where id_drink = %s", [int(drink["idDrink"])]) == [
        (drink["strDrink"],)
    ]


def test_a_file_passes_between_pods_and_can_be_downloaded(runs, tmp_path):
    runs["my-first-dag"].wait_for_success()
    run_podsteps("show", "my-first-dag", "transform", "--cluster", "-o", tmp_path / "users.csv")
    assert (tmp_path / "users.csv").read_text().startswith("root,0,/root\n")


def test_a_fan_out_is_gathered(cluster, runs):
    run = runs["cocktail_catalogue"].wait_for_success()
    assert len([task for task in run.list_task_instances() if task["task_id"] == "sweep"]) > 1
    row_count = run.get_xcom("gather")["drinks"]["rows"]
    assert row_count > 20
    assert cluster.run_sql("select count(*) from cocktails.drinks") == [(row_count,)]


def test_the_shop_is_replicated_from_postgres(cluster, runs):
    summary = runs["shop_replication"].wait_for_success().get_xcom("replicate", "summary")
    assert (summary["tables"], summary["rows"]) == (2, 82)
    expected_rows = cluster.run_sql("select id, name from demo_shop.customers order by id")
    assert cluster.run_sql("select * from raw.demo_shop_customers order by id") == expected_rows


def test_a_second_load_of_the_vendors_files_announces_no_asset(cluster, runs):
    runs["vendor_files"].wait_for_success()
    assert cluster.run_sql("select count(distinct _source_file) >= 7 from raw.vendor_sales") == [(True,)]
    run = cluster.trigger_dag("vendor_files").wait_for_success()
    assert run.get_xcom("load")["has_no_new_files"]
    assert cluster.get("assets", "events", source_run_id=run.run_id)["asset_events"] == []


def test_an_api_is_read_with_oauth2_and_child_requests(cluster, runs):
    runs["helpdesk_api"].wait_for_success()
    counts = "select (select count(*) from helpdesk.tickets), (select count(*) from helpdesk.comments)"
    assert cluster.run_sql(counts) == [(25, 37)]


def test_a_retry_and_a_failure_are_mailed(cluster, runs):
    run = cluster.trigger_dag("sample-etl-dag", SATURDAY, fail=True)
    run.wait_for_task_state("transform", "up_for_retry")
    (notification,) = wait_until(lambda: [mail for mail in access.fetch_mail() if run.run_id in mail["body"]])
    assert notification["subject"] == "sample-etl-dag.transform will be retried"
    assert "exited with code 1" in notification["body"]
    cluster.airflow.send_request("PATCH", *run.path, state="failed")


def test_a_real_day_loads_and_starts_the_report(cluster, runs, real_sales, totals):
    def count_report_runs():
        response = cluster.get(
            "dags", "revenue_report", "dagRuns", run_type="asset_triggered", state="success"
        )
        return response["total_entries"]

    previous_count, day = count_report_runs(), date(2010, 12, 1)
    cluster.trigger_dag("daily_etl_pipeline", day, source=real_sales).wait_for_success()
    assert totals(day) == (3108, Decimal("58635.56"))
    assert "58635.56" in run_podsteps(
        "sql", "--cluster", f"select sum(revenue) from sales.daily_revenue where day = '{day}'"
    )
    assert wait_until(lambda: count_report_runs() > previous_count)


def test_airflows_own_commands_work_in_the_cluster(cluster, runs):
    def query_airflow(*arguments):
        return json.loads(run_airflow(*arguments, "--output=json").splitlines()[-1])

    def run_task_test(dag_id, task_id):
        cluster.set_paused(dag_id)  # Otherwise the scheduler may start the task first.
        try:
            return run_airflow("tasks", "test", dag_id, task_id)
        finally:
            cluster.set_paused(dag_id, False)

    assert {dag["dag_id"] for dag in query_airflow("dags", "list")} >= {*EXAMPLES, "daily_etl_pipeline"}
    assert "extract -> transform" in run_airflow("dags", "show", "daily_etl_pipeline")
    assert "validate" in run_airflow("tasks", "list", "daily_etl_pipeline").split()
    (triggered,) = query_airflow("dags", "trigger", "hello_world")
    assert triggered["dag_run_id"] in {
        run["run_id"] for run in query_airflow("dags", "list-runs", "hello_world")
    }
    assert "Hello world from first Airflow DAG!" in run_task_test("hello_world", "hello_task")
    assert "runs the step, in podsteps-examples" in run_task_test("my-first-dag", "extract")


# Last, because the gallery first catches up on a week, which runs concurrently with the tests above.
@pytest.mark.parametrize("dag_id", EXAMPLES)
def test_each_example_succeeds(runs, dag_id):
    assert "success" in {task["state"] for task in runs[dag_id].wait_for_success().list_task_instances()}
