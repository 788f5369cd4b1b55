"""The result or the error of a task, for each sequence of pod statuses in `scenarios/`."""

import re

import pytest

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.

RETRIED, NOT_RETRIED = "AirflowException", "AirflowFailException"
SHELL_ARGUMENTS = {"command": "cat in.csv > out", "output": "out"}


def get_error(task, expected_message):
    """Run `task`, and return the class name of its exception, which tells Airflow whether to retry."""
    with pytest.raises(Exception, match=re.escape(expected_message)) as error:
        task.execute()
    return error.type.__name__


def test_a_successful_step_returns_the_value_of_its_receipt(create_try, api):
    task = create_try("success")
    assert task.execute() == 3
    assert task.xcoms["summary"] == {"image": "podsteps-shop:1", "seconds": 6.5, "rows": None, "columns": []}
    assert f"Pod {api.pods[0].name} runs the step, in podsteps-shop:1" in task.messages


def test_a_receipt_in_the_log_is_returned_and_not_logged(create_try):
    task = create_try("receipt_in_log")
    assert task.execute() == list(range(900))
    assert task.output == ["Reading the orders"]


@pytest.mark.parametrize(
    ("scenario", "options", "error_class", "message"),
    [
        ("exception", {}, RETRIED, "ZeroDivisionError: division by zero"),
        ("skip", {}, "AirflowSkipException", "The shop is closed."),
        ("no_receipt", {}, RETRIED, "exited with code 139 and wrote no receipt"),
        (
            "oom_killed",
            {"memory": "200Mi"},
            NOT_RETRIED,
            "out of memory, and was killed at its limit of 200Mi",
        ),
        ("deadline", {"active_deadline_seconds": 10}, RETRIED, "stopped at its deadline of 10 s"),
        ("node_pressure_eviction", {}, RETRIED, "(Evicted): The node was low on resource: ephemeral-storage"),
        ("container_status_unknown", {}, RETRIED, "(Evicted): The node was low on resource"),
        ("api_eviction", {}, RETRIED, "was evicted (Eviction API: evicting) before its step had finished"),
        ("deleted", {}, RETRIED, "was deleted before its step had finished"),
        ("force_deleted", {}, RETRIED, "was deleted before its step had finished"),
        ("missing_secret", {}, NOT_RETRIED, "A secret is missing: couldn't find key NEVER_SET"),
        ("invalid_image_name", {}, NOT_RETRIED, "The image Shop cannot be pulled"),
        ("start_error", {}, NOT_RETRIED, "could not be started: failed to create containerd task"),
    ],
)
def test_an_error_names_its_cause_without_a_timeout(create_try, api, scenario, options, error_class, message):
    assert get_error(create_try(scenario, **options), message) == error_class
    assert api.clock == 0


@pytest.mark.parametrize(
    ("scenario", "options", "timeout", "message"),
    [
        ("image_pull_failure", {}, 60, "nowhere.invalid/nothing:1 cannot be pulled: Back-off pulling image"),
        ("image_pull_failure", {"startup_timeout_seconds": 20}, 20, "cannot be pulled"),
        (
            "unschedulable",
            {"memory": "900Gi"},
            60,
            "requests cpu 100m, memory 900Gi: 0/1 nodes are available",
        ),
        ("busy_cluster", {"schedule_timeout_seconds": 120}, 120, "schedule_timeout_seconds=120: 0/1 nodes"),
    ],
)
def test_a_transient_startup_error_fails_at_its_timeout(create_try, api, scenario, options, timeout, message):
    assert get_error(create_try(scenario, **options), message) == RETRIED
    assert timeout < api.clock <= timeout + 10


def test_an_image_pull_may_succeed_on_a_later_attempt(create_try):
    assert create_try("image_pull_recovery").execute() == 3


@pytest.mark.parametrize("scenario", ["oom_killed", "deleted"])
def test_the_output_of_a_killed_step_is_logged(create_try, scenario):
    task = create_try(scenario)
    get_error(task, "was")
    assert task.output == ["Reading the orders"]


def test_the_containers_of_a_shell_step_are_logged_in_order(create_try):
    task = create_try("shell_success", "shell", SHELL_ARGUMENTS)
    assert task.execute()["path"].endswith("/out")
    assert task.output == ["from the command", "from the upload"]


def test_a_failed_init_container_reports_its_exit_code_and_its_last_line(create_try):
    task = create_try("init_container_failure", "shell", SHELL_ARGUMENTS)
    message = "The command exited with code 3. Its last line: cat: in.csv: No such file or directory"
    assert get_error(task, message) == RETRIED


def test_a_failed_init_container_that_is_not_the_steps_fails_the_task(create_try):
    assert get_error(create_try("init_container_failure"), "before its container 'base' started") == RETRIED


def test_an_expired_watch_is_followed_by_a_list_that_has_the_missed_status(create_try, api):
    task = create_try("watch_expired")
    assert task.execute() == 3
    assert task.output == ["Reading the orders"]
    assert len(api.pods) == 1
