import re
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

from podsteps.demo.gallery import generate_artworks

pytestmark = pytest.mark.xdist_group("pipelines")

MIDNIGHT = "daily at 00:00 UTC"
# Each DAG's schedule, its retries, and the paths through its graph.
CATALOGUE = {
    "art_gallery_etl_2024": (MIDNIGHT, 2, ["extract_art_data transform_art_data load_art_data"]),
    "branch_example": (MIDNIGHT, 2, ["branch weekday_task join", "branch weekend_task join"]),
    "cocktail_api_dag": (
        MIDNIGHT,
        2,
        ["create_table poll_api extract_cocktail fetch_cocktail store_cocktail"],
    ),
    "cocktail_catalogue": ("None", 2, ["groups sweep gather load"]),
    "dependency_example": (
        "None",
        0,
        [
            "task_a task_b task_e end",
            "task_a task_c task_d task_e",
            *(f"task_{letter} error_handler" for letter in "abcde"),
        ],
    ),
    "hello_world": ("daily at 12:00 UTC", 2, ["hello_task"]),
    "helpdesk_api": (MIDNIGHT, 2, ["tickets comments load", "tickets load"]),
    "hourly_example": ("0 * * * *", 2, ["log_time create_temp_file"]),
    "my-first-dag": (MIDNIGHT, 2, ["extract transform"]),
    "revenue_report": ("Asset", 2, ["revenue_by_country load"]),
    "sample-etl-dag": (MIDNIGHT, 1, ["extract transform load"]),
    "scheduled_dag": ("0 9 * * 1-5", 2, ["load_data check_api send_summary"]),
    "shop_replication": (MIDNIGHT, 2, ["simulate_shop replicate"]),
    "simple_example_dag": ("daily at 09:00 UTC", 3, ["print_hello print_date greet_user"]),
    "vendor_files": ("0 * * * *", 2, ["load"]),
}


@pytest.mark.parametrize("dag_id", CATALOGUE)
def test_schedule_retries_and_graph(dag_bag, edges, dag_id):
    from airflow.serialization.encoders import coerce_to_core_timetable

    dag, (schedule, retries, paths) = dag_bag.dags[dag_id], CATALOGUE[dag_id]
    assert coerce_to_core_timetable(dag.timetable).summary == schedule
    assert {(task.retries, task.retry_delay) for task in dag.tasks} == {(retries, timedelta(minutes=5))}
    assert set(dag.task_ids) == {task_id for path in paths for task_id in path.split()}
    assert edges(dag_id) == {edge for path in paths for edge in pairwise(path.split())}
    assert "On failure" in dag.doc_md


def test_the_examples_have_their_tag(dag_bag):
    assert {dag.dag_id for dag in dag_bag.dags.values() if "example" in dag.tags} == set(CATALOGUE)


def test_the_cocktail_sensor_occupies_no_pod_while_it_waits(dag_bag):
    dag = dag_bag.dags["cocktail_api_dag"]
    sensor = dag.get_task("poll_api")
    assert (sensor.mode, sensor.poke_interval, sensor.timeout) == ("reschedule", 60, 300)
    assert dag.max_active_runs == 1


def test_unpausing_the_gallery_starts_a_week_of_runs_one_at_a_time(dag_bag):
    from airflow.serialization.serialized_objects import DagSerialization

    dag = DagSerialization.from_dict(DagSerialization.to_dict(dag_bag.dags["art_gallery_etl_2024"]))
    first_run = dag.next_dagrun_info(last_automated_run_info=None)
    assert first_run.logical_date.date() == first_run.logical_date.now("UTC").date() - timedelta(days=7)
    assert (dag.start_date.date(), dag.max_active_runs) == (date(2024, 1, 1), 1)


def test_the_gallery_loads_a_day_before_its_start_twice(run, warehouse):
    day = date(2019, 5, 6)
    expected = [
        (day, artwork["artist"], artwork["title"], *artwork["details"].values())
        for artwork in generate_artworks(day)
    ]
    for _ in range(2):
        result = run("art_gallery_etl_2024", day)
        assert result.state == "success"
        stored = warehouse.query(
            "select date_acquired, artist, title, art_type, dimensions from gallery.artworks"
        )
        assert sorted(stored) == sorted(expected)
    assert re.search("date_acquired +artist +title +art_type +dimensions", result.output)


def test_sample_etl_echoes_each_name_and_mails_nothing(run):
    result = run("sample-etl-dag")
    assert (result.state, result.mail) == ("success", [])
    assert re.findall(r"^    (\w+)$", result.output, re.MULTILINE) == ["extract", "transform", "load"]


def test_sample_etl_mails_a_retry_and_a_failure(run):
    result = run("sample-etl-dag", fail=True)
    assert result.states == {"extract": "success", "transform": "failed", "load": "upstream_failed"}
    assert [mail.subject for mail in result.mail] == [
        "sample-etl-dag.transform will be retried",
        "sample-etl-dag.transform failed",
    ]
    assert all(
        "Failing because fail=true." in mail.body and "/tasks/transform" in mail.body for mail in result.mail
    )


def test_my_first_dag_passes_a_file_that_the_user_can_download(run, podsteps, tmp_path):
    assert run("my-first-dag").state == "success"
    podsteps("show", "my-first-dag", "transform", "-o", tmp_path / "users.csv")
    accounts = [line.split(":") for line in Path("/etc/passwd").read_text().splitlines() if ":" in line]
    expected = [f"{fields[0]},{fields[2]},{fields[5]}" for fields in accounts]
    assert (tmp_path / "users.csv").read_text().splitlines() == expected


def test_the_greeting_has_the_name_verbatim_and_the_day(run):
    result = run("simple_example_dag", "2024-02-29", name="{{ 7 * 7 }} %s")
    assert result.state == "success"
    assert "The run's day is 2024-02-29." in result.output
    assert "Hello, {{ 7 * 7 }} %s! This run is for 2024-02-29." in result.output


@pytest.mark.parametrize(
    ("day", "selected", "skipped"),
    [("2024-03-01", "weekday_task", "weekend_task"), ("2024-03-02", "weekend_task", "weekday_task")],
)
def test_the_branch_follows_the_day_and_joins(run, day, selected, skipped):
    assert run("branch_example", day).states == {
        "branch": "success",
        selected: "success",
        skipped: "skipped",
        "join": "success",
    }


def test_the_error_handler_is_skipped_when_all_tasks_succeed(run):
    result = run("dependency_example")
    assert result.state == "success"
    assert [task for task, state in result.states.items() if state != "success"] == ["error_handler"]
    assert result.states["error_handler"] == "skipped"


@pytest.mark.parametrize("failing", ["task_c", "task_e"])
def test_the_error_handler_runs_and_the_run_still_fails(run, failing):
    result = run("dependency_example", fail=failing)
    assert result.state == "failed"
    assert [result.states[task] for task in (failing, "task_b", "error_handler")] == [
        "failed",
        "success",
        "success",
    ]


@pytest.fixture
def daily_revenue(warehouse):
    """Revenue from Thursday 29 February to Monday 4 March. Each day has a different power of ten."""
    warehouse.query("""
        create schema sales;
        create table sales.daily_revenue (day date, country text, revenue numeric);
        insert into sales.daily_revenue values
            ('2024-02-29', 'France', 1000), ('2024-03-01', 'France', 100), ('2024-03-02', 'France', 10),
            ('2024-03-03', '<b>Isles</b>', 0.001), ('2024-03-04', 'France', 10000)
    """)


def test_mondays_summary_covers_the_weekend(run, daily_revenue):
    [mail] = run("scheduled_dag", "2024-03-03").mail
    assert (mail.to, mail.subject) == ("data-team@example.invalid", "Sales summary")
    assert mail.body.splitlines() == [
        "Revenue from 2024-03-01 to 2024-03-03: 110.001",
        "France: 110.000",
        "<b>Isles</b>: 0.001",
    ]


def test_tuesdays_summary_covers_only_monday(run, daily_revenue):
    [mail] = run("scheduled_dag", "2024-03-04").mail
    assert mail.body.splitlines()[0] == "Revenue from 2024-03-04 to 2024-03-04: 10000"


def test_the_summary_states_that_there_are_no_sales(run):
    [mail] = run("scheduled_dag").mail
    assert "No sales are loaded" in mail.body


def test_the_report_is_scheduled_on_the_asset_of_the_sales_pipeline(dag_bag):
    [asset] = dag_bag.dags["revenue_report"].timetable.asset_condition.objects
    assert asset in dag_bag.dags["daily_etl_pipeline"].get_task("load").outlets


def test_the_report_is_empty_before_any_sales_and_then_follows_them(run, warehouse, request):
    report = "select country, revenue from reports.revenue_by_country order by revenue"
    assert run("revenue_report").state == "success"
    assert warehouse.query(report) == []
    request.getfixturevalue("daily_revenue")
    for _ in range(2):
        assert run("revenue_report").state == "success"
        assert warehouse.query(report) == [("<b>Isles</b>", Decimal("0.001")), ("France", 11110)]


def test_the_hourly_example_logs_the_time_and_cleans_up_its_file(run):
    result = run("hourly_example")
    assert result.state == "success"
    assert re.search(r"The time is [\d-]{10} [\d:]{8} UTC", result.output)
    [path] = re.findall(r"Wrote \d+ bytes to (.+)\.$", result.output, re.MULTILINE)
    assert not Path(path).exists()


def test_hello_world_logs_and_returns_its_greeting(run, podsteps):
    greeting = "Hello world from first Airflow DAG!"
    assert greeting in run("hello_world").output
    assert podsteps("show", "hello_world", "hello_task").stdout == f"{greeting}\n"
