"""A step cannot run, or cannot store its output. Its task fails promptly, and logs the cause."""

import pytest

from podsteps.deploy import access, kubectl

CAUSES = {
    "exhaust_memory": "ran out of memory, and was killed at its limit of 200Mi",
    "overdue": "stopped at its deadline of 10 s",
    "no_image": "nowhere.invalid/nothing:1 cannot be pulled",
    "no_secret": "A secret is missing: couldn't find key NEVER_SET",
    "too_large": "The step's pod is unschedulable with the requests cpu 100m, memory 900Gi",
}


@pytest.fixture(scope="module")
def limits(cluster, trial):
    run = cluster.trigger_dag("trial_limits")
    assert run.wait_for_completion() == "failed"
    return run


@pytest.mark.parametrize(("task", "cause"), CAUSES.items(), ids=CAUSES)
def test_a_step_cannot_run(limits, task, cause):
    assert cause in limits.get_log(task)
    assert limits.get_task(task)["duration"] < 120


def test_the_store_is_full(cluster, warehouse):
    run = cluster.trigger_dag("trial_full_store")
    assert run.wait_for_completion() == "failed"
    assert "The store at /store is full" in run.get_log("numbers")
    assert warehouse.count_rows() == 0


def test_an_input_was_deleted_from_the_store(cluster, warehouse):
    run = cluster.trigger_dag("trial_load").wait_for_success()
    with access.run_idle_step_pod() as pod:
        kubectl.run(
            "exec",
            pod,
            "--",
            "rm",
            f"/store/{run.get_xcom('numbers')['path']}",
            namespace=kubectl.STEPS_NAMESPACE,
        )
    run.clear_task("load")
    assert run.wait_for_completion() == "failed"
    assert "is no longer in the store" in run.get_log("load")
    assert warehouse.count_rows() == 200_000
