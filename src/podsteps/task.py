"""The identity of the Airflow task that runs the current step."""

import json
import os
from dataclasses import dataclass

TASK_VARIABLE = "PODSTEPS_TASK"
# A separate variable: during a release a step's image may be older, and reject an unknown JSON field.
LOGICAL_DATE_VARIABLE = "PODSTEPS_LOGICAL_DATE"
# Maps each JSON field of TASK_VARIABLE to its attribute of `Task`. Only the attributes may be renamed.
JSON_FIELDS = {"dag_id": "dag_id", "run_id": "run_id", "task_id": "task_id", "map_index": "map_index"}

# The empty files that this process has read. The runtime marks the step's tables with them.
empty_files: set[str] = set()


@dataclass(frozen=True)
class Task:
    """One task of one run. It stays the same when the task is retried or cleared."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    logical_date: str | None = None  # ISO 8601, in UTC.

    def to_environment(self) -> dict[str, str]:
        """Return the variables from which `get_current_task` reads this task."""
        fields = {name: getattr(self, attribute) for name, attribute in JSON_FIELDS.items()}
        return {TASK_VARIABLE: json.dumps(fields), LOGICAL_DATE_VARIABLE: self.logical_date or ""}


def get_current_task() -> Task | None:
    """Return the task that runs this process, or None outside a DAG."""
    if not (text := os.environ.get(TASK_VARIABLE)):
        return None
    attributes = {JSON_FIELDS.get(name, name): value for name, value in json.loads(text).items()}
    attributes.setdefault("logical_date", os.environ.get(LOGICAL_DATE_VARIABLE) or None)
    return Task(**attributes)
