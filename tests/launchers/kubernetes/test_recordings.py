"""The result of a task for the pod statuses and logs in `scenarios/kind/`, which a real kubelet produced."""

import re

import pytest

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.


def test_a_successful_step(create_try, api):
    task = create_try("kind/success")
    api.queue_log_response(end=100, ending="abort")
    assert task.execute() == "deferred-j99yxgr6"
    assert task.output == [*(f"line {index}" for index in range(20)), "last line"]


def test_a_successful_shell_step(create_try):
    task = create_try("kind/shell_success", "shell", {"command": "tee out", "output": "out"})
    assert task.execute()["bytes"] == 17
    assert task.output == ["$(HOME) $$; `id`"]


@pytest.mark.parametrize(
    ("scenario", "options", "is_retried", "message"),
    [
        ("exception", {}, True, "ZeroDivisionError: division by zero"),
        ("oom_killed", {"memory": "200Mi"}, False, "out of memory, and was killed at its limit of 200Mi"),
        ("deadline", {"active_deadline_seconds": 10}, True, "stopped at its deadline of 10 s"),
        ("image_pull_failure", {}, True, "cannot be pulled"),
        ("missing_secret", {}, False, "couldn't find key NEVER_SET"),
        ("unschedulable", {"memory": "900Gi"}, True, "requests cpu 100m, memory 900Gi: 0/1 nodes"),
        ("deleted", {}, True, "was deleted before its step had finished"),
        ("evicted", {}, True, "was evicted"),
    ],
)
def test_a_failure_names_its_cause(create_try, scenario, options, is_retried, message):
    with pytest.raises(Exception, match=re.escape(message)) as error:
        create_try(f"kind/{scenario}", **options).execute()
    assert error.type.__name__ == ("AirflowException" if is_retried else "AirflowFailException")
