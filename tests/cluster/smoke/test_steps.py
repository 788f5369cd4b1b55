"""The behavior of any step in a pod: values, logs, failures and secrets."""

import json
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest

from podsteps.credentials import AWS_VARIABLES
from podsteps.deploy import access, kubectl, secrets
from podsteps.local.instances import InstanceOutput
from podsteps.testing import wait_until

ROOT = Path(__file__).parents[3]
TEXTS = ["{{ day }}", "$(HOME) $$ %s", "é\n'\""]


@pytest.fixture(scope="module")
def trial(cluster):
    with cluster.deploy_steps(ROOT / "tests/cluster/trial"):
        yield


@pytest.fixture(scope="module")
def values(cluster, trial):
    return cluster.trigger_dag("trial_values").wait_for_success()


@pytest.fixture(scope="module")
def failures(cluster, trial):
    """A run of failing steps, one of which prints a secret and a connection that was created in the UI."""
    key, password = f"key-{uuid.uuid4()}", f"password-{uuid.uuid4()}"
    cluster.kube.patch_namespaced_secret(
        "step-secrets", kubectl.STEPS_NAMESPACE, {"stringData": {"TRIAL_KEY": key}}
    )
    connection = {"connection_id": "trial_api", "conn_type": "http", "host": "demo", "password": password}
    cluster.airflow.send_request("POST", "connections", **connection)
    try:
        with (
            cluster.record_pods(kubectl.STEPS_NAMESPACE) as step_pods,
            cluster.record_pods(kubectl.AIRFLOW_NAMESPACE) as airflow_pods,
        ):
            run = cluster.trigger_dag("trial_failures")
            assert run.wait_for_completion() == "failed"
        yield SimpleNamespace(
            run=run, key=key, password=password, pods=[*step_pods.values(), *airflow_pods.values()]
        )
    finally:
        cluster.airflow.send_request("DELETE", "connections", "trial_api")
        json_patch = [{"op": "remove", "path": "/data/TRIAL_KEY"}]
        cluster.kube.patch_namespaced_secret("step-secrets", kubectl.STEPS_NAMESPACE, json_patch)


def get_counter_lines(log):
    return [line for line in log.splitlines() if line.startswith(("line ", "last line"))]


def test_each_iteration_of_a_loop_has_its_own_output(values):
    assert [output.value for output in access.get_latest_outputs("trial_values", "again.turn")] == ["1", "2"]


def test_text_stays_text_through_a_fan_out(values):
    assert values.get_xcom("gather") == TEXTS


def test_a_long_value_passes_as_argument_and_result(values):
    assert values.get_xcom("long") == "x$" * 70_000


def test_any_image_runs_a_command_and_outputs_a_file(values, tmp_path):
    access.download_reference(values.get_xcom("foreign"), tmp_path / "out")
    assert (tmp_path / "out").read_text() == "$(HOME) $$; `id`\n"
    assert "$(HOME) $$; `id`" in values.get_log("foreign")


@pytest.mark.parametrize(("task", "lines"), [("count", 5000), ("deferred", 20)])
def test_each_log_line_arrives_once_and_in_order(values, task, lines):
    assert get_counter_lines(values.get_log(task)) == [
        *(f"line {number}" for number in range(lines)),
        "last line",
    ]
    assert values.get_xcom(task).startswith(task)


def test_a_deferred_step_waits_in_the_triggerer(values):
    assert "DEFERRED" in values.get_log("deferred")


def test_a_step_has_no_token_no_writable_root_and_no_unrequested_secret(values):
    environment = values.get_xcom("describe_environment")
    assert (environment["token"], environment["read_only"]) == (False, True)
    assert [
        name for name in environment["variables"] if name.startswith(("PODSTEPS", "AIRFLOW", "DEMO"))
    ] == [
        "PODSTEPS_LOGICAL_DATE",
        "PODSTEPS_STORE",
        "PODSTEPS_TASK",
    ]


def test_a_failed_step_shows_its_own_traceback(failures):
    log = failures.run.get_log("divide")
    assert "return 1 / 0" in log
    assert "ZeroDivisionError: division by zero" in log


def test_a_step_killed_for_memory_reports_its_limit(failures):
    assert "ran out of memory, and was killed at its limit of 200Mi" in failures.run.get_log("exhaust_memory")


def test_a_timed_out_task_kills_its_pod(failures):
    assert "Timeout" in failures.run.get_log("timed_out")
    assert wait_until(lambda: not failures.run.list_pods(task_id="timed_out"), timeout=60)


def test_a_cleared_task_kills_its_pod_before_the_next_starts(cluster, trial):
    def get_running_pod_names():
        names = [pod.metadata.name for pod in run.list_pods() if pod.status.phase == "Running"]
        assert len(names) <= 1
        return names

    run = cluster.trigger_dag("trial_slow", lines=600)
    first_names = wait_until(get_running_pod_names)
    run.clear_task("count")
    assert wait_until(lambda: get_running_pod_names() not in ([], first_names))
    cluster.airflow.send_request("PATCH", *run.path, state="failed")
    assert wait_until(lambda: not run.list_pods())


def test_the_outputs_of_an_incomplete_fan_out_keep_their_indexes(failures):
    expected = [InstanceOutput("failed", None), InstanceOutput("success", 0.5)]
    assert access.get_latest_outputs("trial_failures", "invert") == expected


def test_secrets_are_masked_in_a_child_process_and_in_an_image_without_python(failures):
    assert "child ***" in failures.run.get_log("leak_secrets")
    log = failures.run.get_log("leak_shell")
    assert "\\xff ***" in log
    assert "The command exited with code 3. Its last line: shell ***" in log


def test_only_a_built_in_step_refers_to_the_aws_settings(failures):
    assert failures.run.get_task("built_in")["state"] == "success"
    selectors = {
        (pod.metadata.labels["task_id"], variable.name): variable.value_from.secret_key_ref
        for pod in failures.pods
        if pod.metadata.namespace == kubectl.STEPS_NAMESPACE
        and pod.metadata.labels.get("run_id") == failures.run.run_id
        for variable in pod.spec.containers[0].env
        if variable.name.startswith("AWS_")
    }
    assert selectors.keys() == {("built_in", name) for name in AWS_VARIABLES}
    assert {(selector.name, selector.optional) for selector in selectors.values()} == {("step-secrets", True)}


def test_secrets_appear_in_no_log_database_pod_spec_or_mail(cluster, failures, tmp_path):
    run = failures.run
    assert f"{len(failures.key)} and {len(failures.password)} characters: *** ***" in run.get_log(
        "leak_secrets"
    )
    notifications = wait_until(
        lambda: [
            mail
            for mail in cluster.fetch_mail()
            if run.run_id in mail["body"] and "leak_secrets" in mail["subject"]
        ]
    )
    dump = ("exec", "postgres-0", "--", "pg_dump", "--username=postgres", "--data-only", "airflow")
    with (tmp_path / "log").open("wb") as file:  # It is not UTF-8.
        kubectl.run(
            "logs",
            "--selector=task_id=leak_shell",
            "--tail=-1",
            namespace=kubectl.STEPS_NAMESPACE,
            stdout=file,
        )
    assert b"\xff ***\nshell ***\n" in (tmp_path / "log").read_bytes()
    texts_by_location = {
        "task logs": json.dumps([run.get_log_records(task) for task in run.get_tasks()]),
        "pod logs": kubectl.run(
            "logs", "--selector=task_id=leak_secrets", "--tail=-1", namespace=kubectl.STEPS_NAMESPACE
        ),
        "Airflow's logs": kubectl.run(
            "logs", "--selector=tier=airflow", "--tail=5000", "--all-containers", "--ignore-errors"
        ),
        "XCom, rendered templates and all else in Airflow's database": kubectl.run(*dump),
        "pod specs and statuses": json.dumps(cluster.client.sanitize_for_serialization(failures.pods)),
        "mail": json.dumps(notifications),
    }
    secret_values = [
        failures.key,
        failures.password,
        *secrets.read_secrets(secrets.POSTGRES_SECRET)[secrets.POSTGRES_SECRET].values(),
    ]
    assert all(len(text) > 100 for text in texts_by_location.values())
    assert [
        location
        for location, text in texts_by_location.items()
        if any(secret in text for secret in secret_values)
    ] == []


def test_workers_have_none_of_airflows_secrets(failures):
    workers = [pod for pod in failures.pods if pod.metadata.labels.get("component") == "worker"]
    assert workers
    for pod in workers:
        (container,) = pod.spec.containers
        assert not container.env_from
        assert not [variable.name for variable in container.env if variable.value_from]
        sources = [
            source for volume in pod.spec.volumes if volume.projected for source in volume.projected.sources
        ]
        assert not [item for item in [*pod.spec.volumes, *sources] if item.secret]
