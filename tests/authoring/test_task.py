"""The task's identity, as it passes from the operator to the step."""

import json

import pytest

from podsteps.task import TASK_VARIABLE, Task, get_current_task


@pytest.mark.parametrize("logical_date", ["2024-03-01T00:00:00+00:00", None])
def test_a_task_passes_through_the_environment_with_no_field_that_an_older_image_rejects(
    monkeypatch, logical_date
):
    task = Task("sales", "manual", "load", 2, logical_date)
    environment = task.to_environment()
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert get_current_task() == task
    assert json.loads(environment[TASK_VARIABLE]).keys() == {"dag_id", "run_id", "task_id", "map_index"}
