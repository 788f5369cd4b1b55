"""Selects among the instances of a task: the items of a fan-out, or the iterations of a loop."""

from dataclasses import dataclass
from typing import Any

from podsteps.errors import PermanentError
from podsteps.formatting import format_count

MAX_LISTED_INSTANCES = 10


@dataclass
class InstanceOutput:
    state: str | None  # None until Airflow schedules it.
    value: Any  # None if it has returned nothing.


def select_values(instances: list[InstanceOutput], index: int | None) -> list[Any]:
    """Return the value of the instance at `index`, or all values if `index` is None."""
    if index is None:
        return [instance.value for instance in instances if instance.value is not None]
    if index >= len(instances):
        raise PermanentError(
            f"--index {index} is out of range: the task has {format_count(len(instances), 'output')}."
        )
    if (instance := instances[index]).value is None:
        raise PermanentError(f"--index {index} has no output. Its state is {instance.state or 'pending'}.")
    return [instance.value]


def describe_missing_outputs(instances: list[InstanceOutput]) -> str | None:
    """Return a warning if some instances have no output because they have not succeeded."""
    missing = [
        f"{index} ({instance.state or 'pending'})"
        for index, instance in enumerate(instances)
        if instance.value is None and instance.state not in ("success", "removed")
    ]
    if not missing:
        return None
    indexes = ", ".join(missing[:MAX_LISTED_INSTANCES]) + (
        ", ..." if len(missing) > MAX_LISTED_INSTANCES else ""
    )
    proportion = f"{len(missing):,} of {len(instances):,} tasks"
    return f"The fan-out is incomplete: no output from {proportion}, at index {indexes}."
