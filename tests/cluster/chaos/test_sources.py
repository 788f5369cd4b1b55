"""A dependency of a run fails: the git server, a DAG file or a source."""

from pathlib import Path

import pytest

from podsteps.deploy import access, kubectl
from podsteps.testing import wait_until


@pytest.fixture(scope="module")
def flaky_url(cluster):
    with access.run_idle_step_pod(
        ["python", "-c", Path(__file__).with_name("flaky_server.py").read_text()]
    ) as pod:
        yield f"http://{kubectl.get(pod, namespace=kubectl.STEPS_NAMESPACE)['status']['podIP']}:8000"


@pytest.mark.parametrize(
    ("failures", "expected_message"),
    [("hang", "30 s"), ("truncate", "truncated"), ("429/500", "returned HTTP 500")],
)
def test_a_source_has_transient_failures(cluster, warehouse, flaky_url, failures, expected_message):
    run = cluster.trigger_dag("trial_fetch", url=f"{flaky_url}/{failures}/rows.csv").wait_for_success()
    assert expected_message in run.get_log("load")
    assert warehouse.count_rows() == 1000


def test_a_source_always_truncates_its_response(cluster, warehouse, flaky_url):
    run = cluster.trigger_dag("trial_fetch", url=f"{flaky_url}{'/truncate' * 20}/rows.csv")
    assert run.wait_for_completion() == "failed"
    assert "truncated" in run.get_log("load")
    assert warehouse.count_rows() == 0


def test_the_git_server_is_down(cluster, warehouse):
    kubectl.run("scale", "deployment/git-server", "--replicas=0")
    try:
        wait_until(lambda: not cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, app="git-server"))
        cluster.trigger_dag("trial_load").wait_for_success()
    finally:
        kubectl.run("scale", "deployment/git-server", "--replicas=1")
        kubectl.run("rollout", "status", "deployment/git-server", "--timeout=5m")
    assert warehouse.count_rows() == 200_000


def test_a_dag_is_pushed_with_a_syntax_error(cluster, warehouse):
    def get_import_errors():
        return cluster.get("importErrors")["import_errors"]

    run = warehouse.start_blocked_load()
    cluster.publish_file("dags/broken.py", "from airflow.sdk import DAG\nwith DAG('broken')\n")
    try:
        (error,) = wait_until(get_import_errors)
        assert "SyntaxError" in error["stack_trace"]
        warehouse.open_gate()
        run.wait_for_success()
    finally:
        cluster.publish_file("dags/broken.py", None)
    assert wait_until(lambda: not get_import_errors())
    assert warehouse.count_rows() == 200_000
