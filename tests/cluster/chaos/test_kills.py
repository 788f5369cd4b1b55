"""A pod is terminated during a load. The run succeeds without intervention, and loads each row once."""

from contextlib import suppress

import pytest

from podsteps.deploy import kubectl
from podsteps.errors import PermanentError
from podsteps.testing import wait_until

ROW_COUNT = 200_000


def get_step_pod_name(run):
    (pod,) = run.list_pods(task_id="load")
    return pod.metadata.name


def get_worker_pod_name(run):
    (pod,) = run.cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, run_id=run.run_id, task_id="load")
    return pod.metadata.name


@pytest.mark.parametrize("removal", ["deleted", "evicted"])
def test_a_step_pod_is_removed_mid_load(cluster, warehouse, removal):
    run = warehouse.start_blocked_load()
    name = get_step_pod_name(run)
    if removal == "deleted":
        cluster.kube.delete_namespaced_pod(name, kubectl.STEPS_NAMESPACE)
    else:
        cluster.kube.create_namespaced_pod_eviction(
            name, kubectl.STEPS_NAMESPACE, {"metadata": {"name": name}}
        )
    wait_until(lambda: run.get_task("load")["try_number"] > 1)
    assert warehouse.count_rows() == 0
    warehouse.open_gate()
    assert f"{name} was {removal}" in run.wait_for_success().get_log("load", attempt=1)
    assert warehouse.count_rows() == ROW_COUNT


def test_a_step_pod_is_killed_just_after_its_commit(cluster, warehouse):
    run = cluster.trigger_dag("trial_linger")
    wait_until(warehouse.count_rows)
    cluster.kube.delete_namespaced_pod(
        get_step_pod_name(run), kubectl.STEPS_NAMESPACE, grace_period_seconds=0
    )
    assert run.wait_for_success().get_task("load")["try_number"] == 2
    assert warehouse.count_rows() == ROW_COUNT


def test_a_worker_is_killed_and_the_next_reattaches_to_its_step(cluster, warehouse):
    run = warehouse.start_blocked_load()
    name = get_step_pod_name(run)
    with cluster.record_pods(kubectl.STEPS_NAMESPACE) as recorded_pods:
        with suppress(PermanentError):  # The shell may be killed with its container.
            kubectl.run("exec", get_worker_pod_name(run), "--container=base", "--", "sh", "-c", "kill -9 -1")
        wait_until(
            lambda: run.get_task("load")["try_number"] > 1 and f"Pod {name} runs" in run.get_log("load")
        )
        warehouse.open_gate()
        run.wait_for_success()
    labels = {"run_id": run.run_id, "task_id": "load"}.items()
    assert [key for key, pod in recorded_pods.items() if labels <= pod.metadata.labels.items()] == [name]
    assert warehouse.count_rows() == ROW_COUNT


def test_a_worker_is_deleted_and_its_step_never_runs_concurrently(cluster, warehouse):
    def is_replacement_running():
        running = [
            pod.metadata.name for pod in run.list_pods(task_id="load") if pod.status.phase == "Running"
        ]
        assert len(running) <= 1
        return running not in ([], [first_name])

    run = warehouse.start_blocked_load()
    first_name = get_step_pod_name(run)
    cluster.kube.delete_namespaced_pod(get_worker_pod_name(run), kubectl.AIRFLOW_NAMESPACE)
    wait_until(is_replacement_running, interval=0.2)
    warehouse.open_gate()
    assert f"{first_name} was deleted" in run.wait_for_success().get_log("load", attempt=1)
    assert warehouse.count_rows() == ROW_COUNT


@pytest.mark.parametrize("selector", ["component=scheduler", "component=api-server", "app=postgres"])
def test_a_server_restarts_mid_run(cluster, warehouse, selector):
    run = warehouse.start_blocked_load()
    kubectl.run("delete", "pods", f"--selector={selector}", "--wait=false")
    if selector == "app=postgres":
        kubectl.run("rollout", "status", "statefulset/postgres", "--timeout=5m")
    warehouse.open_gate()
    run.wait_for_success()
    assert warehouse.count_rows() == ROW_COUNT
