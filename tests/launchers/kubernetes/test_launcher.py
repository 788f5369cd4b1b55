"""When the launcher creates, reattaches to, keeps and deletes a pod."""

import copy
import json
import sys
from datetime import timedelta

import pytest

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.


def crash_worker(task):
    """Run `task` until its step prints a line, and exit without any clean-up."""
    task.on_output = sys.exit
    with pytest.raises(SystemExit):
        task.execute()


def defer_task(task):
    from airflow.sdk.exceptions import TaskDeferred

    with pytest.raises(TaskDeferred) as deferral:
        task.execute()
    return deferral.value


def get_disposal(pod):
    """Return whether `pod` was deleted, and whether it was labelled so that no later try reattaches."""
    return pod.is_deleted_by_client, "already_checked" in pod.labels


DELETED, KEPT = (True, False), (False, True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, DELETED), ({"on_finish_action": "keep_pod"}, KEPT)],
    ids=["default", "keep"],
)
def test_a_successful_pod_is_deleted_by_default(create_try, api, options, expected):
    create_try("success", **options).execute()
    assert get_disposal(api.pods[0]) == expected


@pytest.mark.parametrize(
    ("scenario", "options", "message", "expected"),
    [
        ("exception", {}, "ZeroDivisionError", KEPT),
        ("oom_killed", {}, "out of memory", KEPT),
        ("init_container_failure", {}, "failed before", KEPT),
        ("exception", {"on_finish_action": "delete_pod"}, "ZeroDivisionError", DELETED),
        ("skip", {}, "closed", DELETED),
        ("missing_secret", {}, "secret is missing", DELETED),
        ("unschedulable", {"on_finish_action": "keep_pod"}, "is unschedulable", DELETED),
    ],
)
def test_a_failed_pod_is_kept_unless_it_could_still_start(
    create_try, api, scenario, options, message, expected
):
    with pytest.raises(Exception, match=message):
        create_try(scenario, **options).execute()
    assert get_disposal(api.pods[0]) == expected


def test_a_retry_after_a_failure_creates_a_new_pod(create_try, api):
    with pytest.raises(Exception, match="ZeroDivisionError"):
        create_try("exception").execute()
    assert create_try("success").execute() == 3
    assert [get_disposal(pod) for pod in api.pods] == [KEPT, DELETED]


@pytest.mark.parametrize("has_finished", [False, True])
def test_a_retry_after_a_worker_crash_reattaches_to_the_pod(create_try, api, has_finished):
    crash_worker(create_try("success"))
    if has_finished:
        api.pods[0].advance_status()
    retry = create_try("exception")
    assert retry.execute() == 3
    assert (len(api.pods), retry.output[0]) == (1, "Reading the orders")


@pytest.mark.parametrize("change", [{"arguments": {"region": "south"}}, {"image": "podsteps-shop:2"}])
def test_the_pod_of_a_different_call_is_gone_before_the_next_is_created(create_try, api, change):
    crash_worker(create_try("exception"))
    assert create_try("success", **change).execute() == 3
    assert (len(api.pods), api.max_pod_count) == (2, 1)


@pytest.mark.parametrize("event", ["advance_status", "start_deletion"], ids=["failed", "terminating"])
def test_a_retry_replaces_a_failed_or_terminating_pod(create_try, api, event):
    crash_worker(create_try("oom_killed"))
    getattr(api.pods[0], event)()
    assert create_try("success").execute() == 3
    assert (len(api.pods), api.max_pod_count) == (2, 1)


def test_a_connection_is_in_a_secret_that_the_pod_owns_and_a_retry_reuses(create_try, api, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_SHOP", "postgres://reader:made-up-password@127.0.0.1/shop")
    crash_worker(create_try("success", arguments={"shop": "shop"}))
    assert create_try("success", arguments={"shop": "shop"}).execute() == 3
    [pod], [secret] = api.pods, api.secrets.values()
    assert secret["metadata"]["ownerReferences"][0]["uid"] == pod.manifest["metadata"]["uid"]
    assert "made-up-password" in secret["stringData"]["PODSTEPS_CONNECTION_0"]
    assert "made-up-password" not in json.dumps(pod.manifest)


def test_operator_arguments_reach_the_pod(create_try, api):
    options = {
        "cpu": 2,
        "memory": "4Gi",
        "execution_timeout": timedelta(minutes=1),
        "node_selector": {"pool": "etl"},
        "env_vars": {"PRICE": "$(5)"},
        "name": "My_Step",
    }
    create_try("success", **options).execute()
    spec = api.pods[0].manifest["spec"]
    [container] = spec["containers"]
    assert api.pods[0].name.startswith("my-step-")
    assert (spec["activeDeadlineSeconds"], spec["nodeSelector"]) == (61, {"pool": "etl"})
    assert container["resources"] == {"requests": {"cpu": "2", "memory": "4Gi"}, "limits": {"memory": "4Gi"}}
    assert {"name": "PRICE", "value": "$$(5)"} in container["env"]


@pytest.mark.parametrize(("action", "is_deleted"), [("delete_pod", True), ("keep_pod", False)])
def test_killing_the_task_applies_on_kill_action(create_try, api, action, is_deleted):
    task = create_try("success", on_kill_action=action)
    crash_worker(task)
    task.operator.on_kill()
    assert api.pods[0].is_deleted_by_client == is_deleted


def test_a_copy_of_an_operator_kills_only_its_own_pod(create_try, api):
    task = create_try("success")
    copies = [copy.copy(task.operator), copy.deepcopy(task.operator)]
    crash_worker(task)
    for operator in copies:
        operator.on_kill()
    assert not api.pods[0].is_deleted_by_client


def test_a_deferred_task_resumes_with_the_log_and_the_receipt(create_try, api):
    task = create_try("success", deferrable=True)
    deferral = defer_task(task)
    [pod] = api.pods
    assert (deferral.method_name, deferral.trigger.pod_name) == ("trigger_reentry", pod.name)
    assert (pod.status["phase"], deferral.trigger.get_logs, task.output) == ("Running", False, [])

    pod.advance_status()
    resumed = create_try("exception", deferrable=True)
    assert resumed.resume(pod) == 3
    assert (resumed.output[0], get_disposal(pod)) == ("Reading the orders", DELETED)


def test_a_startup_error_is_reported_before_deferral(create_try):
    with pytest.raises(Exception, match="A secret is missing"):
        create_try("missing_secret", deferrable=True).execute()


def test_a_pod_that_was_deleted_during_deferral_fails_the_task(create_try, api):
    defer_task(create_try("force_deleted", deferrable=True))
    api.pods[0].advance_status()
    with pytest.raises(Exception, match="was deleted before its receipt was read"):
        create_try("success", deferrable=True).resume(api.pods[0])
