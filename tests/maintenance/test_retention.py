"""Retention, on Airflow's real tables in PostgreSQL."""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import typer
from kubernetes.client import V1Pod

from podsteps.maintenance import directories, history, pods, retention
from podsteps.runtime.store import Store
from podsteps.task import TASK_VARIABLE, Task

RUN_IDS_QUERY = "select run_id from dag_run"


def set_modification_times(directory, modified_at):
    for path in [directory, *directory.rglob("*")]:
        os.utime(path, (modified_at.timestamp(),) * 2)


def store_output(store, dag_id, run_id):
    writer = Store(str(store), Path(), Task(dag_id, run_id, "extract"))
    return writer.write("file", "out.txt", lambda sink: sink.write(b"content"))


def test_old_runs_are_deleted_with_their_tasks_except_the_last_of_each_dag(airflow):
    airflow.add_run("daily", "old", 200)
    airflow.add_run("daily", "old failure", 199, "failed")
    airflow.add_run("daily", "last success", 198)
    airflow.add_run("daily", "cleared recently", 197, "failed", end_date=airflow.subtract_days(1))
    airflow.add_run("daily", "last scheduled", 196, "failed")
    airflow.add_run("daily", "last manual", 2, "failed", run_type="manual")
    airflow.add_run("yearly", "only", 300)
    airflow.insert_row(
        "job", job_type="SchedulerJob", hostname="stopped", latest_heartbeat=airflow.subtract_days(100)
    )
    airflow.insert_row("job", job_type="SchedulerJob", hostname="active", latest_heartbeat=airflow.now)

    assert "2 of dag_run" in history.delete_expired(airflow.connection, airflow.subtract_days(90))

    for table in ("dag_run", "task_instance", "log"):
        run_ids = airflow.fetch_values(f"select run_id from {table} where run_id is not null")
        assert run_ids == {"last success", "cleared recently", "last scheduled", "last manual", "only"}
    assert airflow.fetch_values("select task_instance_id from xcom_v2") == airflow.fetch_values(
        "select id from task_instance"
    )
    assert airflow.fetch_values("select hostname from job") == {"active"}


@pytest.mark.parametrize("state", ["queued", "running"])
def test_an_unfinished_run_retains_the_runs_that_it_depends_on(airflow, state):
    for dag_id in ("slow", "other"):
        airflow.add_run(dag_id, "unrelated", 202)
        airflow.add_run(dag_id, "latest", 1)
    airflow.add_run("slow", "previous", 201)
    unfinished = airflow.add_run("slow", "unfinished", 200, state)
    airflow.add_run("other", "same date", 200)
    airflow.add_run("other", "event source", 203)
    event = add_event(airflow, 1, "other", "event source")
    airflow.insert_row("dagrun_asset_event", dag_run_id=unfinished, event_id=event)
    add_event(airflow, 1, "other", "unrelated")

    history.delete_expired(airflow.connection, airflow.subtract_days(90))

    assert airflow.fetch_values(RUN_IDS_QUERY) == {
        "unfinished",
        "previous",
        "same date",
        "event source",
        "latest",
    }
    assert airflow.fetch_values("select id from asset_event") == {event}


def add_event(airflow, asset, dag_id, run_id):
    source = {"source_dag_id": dag_id, "source_run_id": run_id}
    return airflow.insert_row(
        "asset_event", asset_id=asset, extra={}, timestamp=airflow.subtract_days(200), **source
    )


def add_dag(airflow, dag_id):
    airflow.insert_row("dag_bundle", name="bundle")
    flags = dict.fromkeys(["is_paused", "is_stale", "has_task_concurrency_limits"], False)
    limits = {"max_active_tasks": 1, "max_consecutive_failed_dag_runs": 0}
    timetable = {"timetable_type": "", "partition_mapper_info": {}}
    airflow.insert_row("dag", dag_id=dag_id, bundle_name="bundle", **flags, **limits, **timetable)


def test_a_queued_asset_event_is_retained(airflow):
    add_dag(airflow, "paused")
    timestamps = {"created_at": airflow.now, "updated_at": airflow.now}
    asset = airflow.insert_row("asset", name="sales", uri="sales", group="", extra={}, **timestamps)
    airflow.add_run("producer", "awaited", 200)
    airflow.add_run("producer", "latest", 1)
    event = add_event(airflow, asset, "producer", "awaited")
    add_event(airflow, asset, "producer", "before the DAG was written")
    queued = {"asset_id": asset, "asset_event_id": event, "target_dag_id": "paused"}
    airflow.insert_row("asset_dag_run_queue", **queued, created_at=airflow.now)

    history.delete_expired(airflow.connection, airflow.subtract_days(90))

    assert airflow.fetch_values(RUN_IDS_QUERY) == {"awaited", "latest"}
    assert airflow.fetch_values("select id from asset_event") == {event}


def test_only_unused_dag_versions_are_deleted(airflow):
    add_dag(airflow, "daily")
    versions = [uuid.uuid4() for _ in range(3)]
    for number, version in enumerate(versions):
        timestamps = {"created_at": airflow.subtract_days(200), "last_updated": airflow.subtract_days(200)}
        airflow.insert_row("dag_version", id=version, dag_id="daily", version_number=number, **timestamps)
    airflow.add_run("daily", "running", 200, "running", created_dag_version_id=versions[1])

    history.delete_expired(airflow.connection, airflow.subtract_days(90))

    assert airflow.fetch_values("select id from dag_version") == set(versions[1:])


def test_outputs_are_deleted_unless_a_run_may_still_read_them(airflow, tmp_path):
    names = [
        "old",
        "unknown",
        "written recently",
        "ended recently",
        "running:1",
        "in conf",
        "in xcom",
        "latest",
    ]
    outputs = {name: store_output(tmp_path, "sales", name) for name in names}
    for days, name in enumerate(["old", "written recently", "in conf", "in xcom"], 30):
        airflow.add_run("sales", name, days)
    airflow.add_run("sales", "ended recently", 29, "failed", end_date=airflow.subtract_days(1))
    airflow.add_run("sales", "running:1", 40, "running")
    airflow.add_run("sales", "latest", 20)
    airflow.add_run(
        "report", "new", 0, "queued", conf={"orders": outputs["in conf"]}, output=outputs["in xcom"]
    )
    (tmp_path / "v2/sales/other layout").mkdir(parents=True)
    set_modification_times(tmp_path, airflow.subtract_days(20))
    store_output(tmp_path, "sales", "written recently")

    cutoff = airflow.subtract_days(7)
    arguments = [
        "-m",
        directories.__name__,
        cutoff.isoformat(),
        *retention.find_retained_outputs(airflow.connection, cutoff),
    ]
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | {"PODSTEPS_STORE": str(tmp_path)}, check=True
    )

    assert [name for name in names if not (tmp_path / outputs[name]["path"]).exists()] == ["old", "unknown"]
    assert (tmp_path / "v2/sales/other layout").exists()


def test_an_output_referenced_by_an_xcom_from_before_the_migration_is_retained(airflow, tmp_path):
    output = store_output(tmp_path, "sales", "old")
    run = airflow.add_run("report", "running", 1, "running")
    task = {"dag_id": "report", "run_id": "running", "task_id": "pass_on", "map_index": -1}
    owner = airflow.add_task_instance(dag_id="report", run_id="running", task_id="pass_on")
    airflow.insert_row("legacy_task_data_owner", **task, task_instance_id=owner)
    airflow.insert_row(
        "xcom_v1", **task, dag_run_id=run, key="return_value", value=output, timestamp=airflow.now
    )

    assert history.find_referenced_outputs(airflow.connection) == {output["path"]}


def test_logs_are_deleted_even_if_another_cleanup_fails_and_history_is_kept_by_default(
    airflow, tmp_path, capsys, monkeypatch
):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    airflow.add_run("sales", "old", 50)
    airflow.add_run("sales", "running", 60, "running")
    airflow.add_run("sales", "latest", 1)
    names = [
        "dag_id=sales/run_id=old",
        "dag_processor/2001-01-01",
        "dag_id=sales/run_id=running",
        "notes/mine",
    ]
    for name in names:
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "attempt=1.log").touch()
    set_modification_times(tmp_path, airflow.subtract_days(50))

    with pytest.raises(typer.Exit) as raised:
        retention.main(log_location=str(tmp_path), pods_days=3, logs_days=30)

    assert raised.value.exit_code == 1
    assert "pods older than 3 days: failed" in capsys.readouterr().out
    assert [name for name in names if (tmp_path / name).exists()] == names[2:]
    assert airflow.fetch_values(RUN_IDS_QUERY) == {"old", "running", "latest"}


def test_a_pod_expires_once_it_has_terminated_and_its_run_has_finished(airflow):
    def has_expired(phase, days, run_id):
        task = {"name": TASK_VARIABLE, "value": json.dumps({"dag_id": "sales", "run_id": run_id})}
        manifest = {
            "metadata": {"creationTimestamp": f"{airflow.subtract_days(days):%Y-%m-%dT%H:%M:%SZ}"},
            "spec": {"containers": [{"name": "base", "env": [task]}]},
            "status": {"phase": phase},
        }
        cutoff = airflow.subtract_days(3)
        return pods.has_expired(
            V1Pod.from_dict(manifest), cutoff, history.find_retained_runs(airflow.connection, cutoff)
        )

    airflow.add_run("sales", "running", 10, "running")
    airflow.add_run("sales", "finished", 9, "failed")
    airflow.add_run("sales", "latest", 1)
    assert has_expired("Failed", 9, "finished")
    assert not has_expired("Failed", 2, "finished")
    assert not has_expired("Running", 9, "finished")
    assert not has_expired("Succeeded", 9, "running")
