"""Empty fan-outs, skipped inputs and assets under the scheduler that `podsteps ui` starts."""

import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

pytestmark = pytest.mark.xdist_group("scheduler")

TIMEOUT_SECONDS = 600


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := predicate()):
        assert time.monotonic() < deadline, "timeout"
        time.sleep(0.5)
    return result


class AirflowClient:
    def __init__(self, client):
        self._client = client

    def send_request(self, method, path, **body):
        def request_unless_locked():
            # Airflow asks for a retry if the scheduler holds SQLite's lock.
            response = self._client.request(method, f"/api/v2/{path}", json=body or None)
            return response if response.status_code != 503 else None

        response = wait_until(request_unless_locked)
        assert response.is_success, response.text
        return response.json()

    def unpause_dags(self, *dag_ids):
        for dag_id in dag_ids:
            wait_until(lambda dag_id=dag_id: self._client.get(f"/api/v2/dags/{dag_id}").is_success)
            self.send_request("PATCH", f"dags/{dag_id}", is_paused=False)

    def trigger_dag(self, dag_id, logical_date=None):
        self.unpause_dags(dag_id)
        return self.send_request("POST", f"dags/{dag_id}/dagRuns", logical_date=logical_date)["dag_run_id"]

    def wait_for_runs(self, dag_id, run_count):
        """Return the states of the DAG's runs, once `run_count` of them have finished."""

        def get_final_states():
            runs = self.send_request("GET", f"dags/{dag_id}/dagRuns")["dag_runs"]
            states = [run["state"] for run in runs if run["state"] in ("success", "failed")]
            return states if len(states) >= run_count else None

        return wait_until(get_final_states)

    def emit_asset_event(self, asset_name, day):
        [asset] = self.send_request("GET", f"assets?name_pattern={asset_name}")["assets"]
        self.send_request("POST", "assets/events", asset_id=asset["id"], extra={"days": [day]})

    def list_events(self, dag_id, run_id):
        """Return the asset events of a run."""
        events, path = [], f"assets/events?source_dag_id={dag_id}&source_run_id={quote(run_id)}"
        while page := self.send_request("GET", f"{path}&limit=100&offset={len(events)}")["asset_events"]:
            events += page
        return events

    def get_task_states(self, dag_id):
        tasks = self.send_request("GET", f"dags/{dag_id}/dagRuns/~/taskInstances?limit=100")["task_instances"]
        return {task["task_id"]: task["state"] for task in tasks}


@pytest.fixture(scope="module")
def warehouse_url(new_database):
    return new_database()


@pytest.fixture(scope="module")
def airflow(project, warehouse_url, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"PODSTEPS_HOME": tmp_path_factory.mktemp("home"), "PODSTEPS_WAREHOUSE_URL": warehouse_url}
    with (
        subprocess.Popen(
            [Path(sys.executable).with_name("podsteps"), "ui", f"--port={port}"],
            cwd=project,
            env=os.environ | settings,
            stdout=subprocess.PIPE,
            text=True,
        ) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            password = next(line for line in server.stdout if line.startswith("Log in")).split()[-1]
            token = client.post("/auth/token", json={"username": "airflow", "password": password}).json()
            client.headers["Authorization"] = f"Bearer {token['access_token']}"
            yield AirflowClient(client)
        finally:
            server.terminate()


def test_clearing_a_run_whose_fan_out_shrinks_leaves_only_the_new_rows(airflow, project, get_regions):
    run_id = None
    for regions in (["north", "south"], ["north"], [], ["south"]):
        (project / "regions.txt").write_text(" ".join(regions))
        if run_id:
            airflow.send_request("POST", f"dags/cleared/dagRuns/{run_id}/clear", dry_run=False)
        run_id = run_id or airflow.trigger_dag("cleared")
        assert airflow.wait_for_runs("cleared", 1) == ["success"]
        assert get_regions()["cleared"] == get_regions()["cleared_chain"] == regions


def test_skipped_inputs_and_branches(airflow, get_regions):
    for dag_id in ("skipped_inputs", "branches"):
        airflow.trigger_dag(dag_id)
    assert airflow.wait_for_runs("skipped_inputs", 1) == airflow.wait_for_runs("branches", 1) == ["success"]
    regions = get_regions()
    assert (regions["appended"], regions["merged"], regions["kept"]) == (["north"], ["south"], ["north"])
    assert regions["in_group"] == ["east", "south"]
    assert not regions.keys() & {"replaced", "partitioned", "own_rule", "ordered", "dropped", "a"}
    events = airflow.send_request("GET", "assets/events?source_task_id=all_additive")["asset_events"]
    assert [event["name"] for event in events] == ["kept"]
    succeeded = {
        task_id for task_id, state in airflow.get_task_states("branches").items() if state != "skipped"
    }
    assert succeeded == {"choose", "taken", "list_no_regions", "north", "load_taken"}


def test_each_day_of_a_backfill_passes_along_a_chain_of_assets(airflow, query):
    airflow.unpause_dags("relay", "consumer", "batch", "producer")
    auckland_days = {"from_date": "2024-03-01T00:00:00+13:00", "to_date": "2024-03-03T00:00:00+13:00"}
    airflow.send_request("POST", "backfills", dag_id="producer", **auckland_days)
    days = [(date(2024, 3, day),) for day in (1, 2, 3)]
    assert airflow.wait_for_runs("consumer", 3) == ["success"] * 3
    assert query("select day from consumed order by day") == days

    # `batch` has all three days of two assets in its queue, and one of the third, so it gets a single run.
    airflow.emit_asset_event("external", "2024-03-01")
    assert airflow.wait_for_runs("batch", 1) == ["failed"]
    assert [task_id for task_id, state in airflow.get_task_states("batch").items() if state != "success"] == [
        "one_day"
    ]
    assert query("select day from batched order by day") == days


def test_a_dag_that_waits_for_two_assets_gets_a_run_for_each_queued_day(airflow, project, query):
    airflow.unpause_dags("both")
    # The run of the first day waits for the file, so the events of the other days queue up behind it.
    for day in (1, 2, 3):
        airflow.emit_asset_event("left", f"2024-03-0{day}")
        airflow.emit_asset_event("right", f"2024-03-0{day}")
        wait_until(lambda: airflow.send_request("GET", "dags/both/dagRuns")["dag_runs"])
    (project / "events_sent").touch()
    assert airflow.wait_for_runs("both", 3) == ["success"] * 3
    assert query("select day from joined order by day") == [(date(2024, 3, day),) for day in (1, 2, 3)]


def test_a_replication_announces_each_of_500_tables_once_with_its_day(airflow, project, query):
    tables = ["orders", *(f"t_{number}" for number in range(499))]
    with closing(sqlite3.connect(project / "shop.db")) as source:
        statements = "".join(f"create table {name} (id integer primary key);" for name in tables)
        source.executescript(f"begin; {statements} insert into orders values (1); commit")
    airflow.unpause_dags("after_replication")
    for run_count in (1, 2):  # The second run changes no table.
        run_id = airflow.trigger_dag("replication", f"2024-03-0{run_count}T00:00:00+13:00")
        assert airflow.wait_for_runs("replication", run_count) == ["success"] * run_count
        events = airflow.list_events("replication", run_id)
        assert sorted(event["name"] for event in events) == sorted(f"raw.{name}" for name in tables)
        assert airflow.wait_for_runs("after_replication", run_count) == ["success"] * run_count
    assert query("select day from replicated_days order by day") == [(date(2024, 3, 1),), (date(2024, 3, 2),)]


def test_a_load_with_no_new_file_succeeds_and_announces_no_asset(airflow, project):
    (project / "drop").mkdir()
    runs = [
        (["a1.csv", "b1.csv"], {"one": 1, "own": 1, "Several_A": 1, "several_b": 1, "mapped": 2}),
        (["b2.csv"], {"several_b": 1, "mapped": 1}),
    ]
    for run_count, (file_names, expected_events) in enumerate(runs, 1):
        for name in file_names:
            (project / "drop" / name).write_text(f"name\n{name}\n")
            os.utime(project / "drop" / name, (0, 0))  # A recently modified file is left for the next run.
        run_id = airflow.trigger_dag("new_files")
        assert airflow.wait_for_runs("new_files", run_count) == ["success"] * run_count
        assert Counter(event["name"] for event in airflow.list_events("new_files", run_id)) == expected_events
        tasks = airflow.send_request("GET", f"dags/new_files/dagRuns/{run_id}/taskInstances")
        assert {task["state"] for task in tasks["task_instances"]} == {"success"}
