"""How an upstream task ended, and what it returned.

Airflow gives a fan-out over an empty list the state `skipped`, like a task on a branch that was not taken.
The first means no rows and the second means unknown rows, so this module distinguishes them.
"""

from collections.abc import Sized
from enum import Enum, auto
from typing import Any

from airflow.sdk import Context, XComArg
from airflow.sdk.bases.skipmixin import XCOM_SKIPMIXIN_FOLLOWED, XCOM_SKIPMIXIN_KEY, XCOM_SKIPMIXIN_SKIPPED
from airflow.sdk.definitions._internal.loop import is_loop_task_read_from_outside
from airflow.sdk.definitions.xcom_arg import PlainXComArg


class Status(Enum):
    SUCCEEDED = auto()
    EMPTY = auto()  # A fan-out over an empty list.
    PARTLY_SKIPPED = auto()
    SKIPPED = auto()
    FAILED = auto()  # Or not finished.


def get_referenced_tasks(value: Any) -> dict[str, Any]:
    """Return the tasks whose outputs `value` refers to, by task id."""
    return {task.task_id: task for task, _ in XComArg.iter_xcom_references(value)}


def is_fan_out(producer: Any, consumer: Any) -> bool:
    """Return True if `consumer` gets the outputs of all instances of a mapped `producer`."""
    if is_loop_task_read_from_outside(producer, consumer):
        return False
    return producer.get_needs_expansion() and not _is_in_same_mapped_group(producer, consumer)


def get_status(task: Any, context: Context) -> Status:
    """Return how `task` ended, as the running task sees it."""
    states = set(_get_states(task, context).values()) - {"removed"}
    if states - {"success", "skipped"}:
        return Status.FAILED
    if "success" in states:
        return Status.PARTLY_SKIPPED if "skipped" in states else Status.SUCCEEDED
    return Status.EMPTY if _is_empty_fan_out(task, context) else Status.SKIPPED


def resolve_output(output: PlainXComArg, context: Context) -> Any:
    """Return the value of `output`. For a fan-out, that is the list of its successful instances' values."""
    task = output.operator
    if is_fan_out(task, context["task"]):
        states = _get_states(task, context)
        indexes = sorted(index for index, state in states.items() if state == "success")
        if len(indexes) < len(states):
            # In a run that was cleared, an instance that did not run again may still have its earlier XCom.
            values = (
                context["ti"].xcom_pull(task.task_id, key=output.key, map_indexes=index) for index in indexes
            )
            return [value for value in values if value is not None]
    value = output.resolve(context)
    # A step that was not called returns no rows, and so does each of its named outputs.
    if value is None and getattr(task, "multiple_outputs", False) and XComArg(task).resolve(context) == []:
        return []
    return value


def _get_states(task: Any, context: Context) -> dict[int, str | None]:
    """Return the state of each instance of `task` that the running task depends on, by map index."""
    ti = context["ti"]
    map_index = ti.map_index if _is_in_same_mapped_group(task, context["task"]) else None
    runs = ti.get_task_states(ti.dag_id, map_index=map_index, task_ids=[task.task_id], run_ids=[ti.run_id])
    return {
        -1 if name == task.task_id else int(name.rpartition("_")[2]): state
        for name, state in runs.get(ti.run_id, {}).items()
    }


def _is_in_same_mapped_group(first: Any, second: Any) -> bool:
    group = first.get_closest_mapped_task_group()
    return group is not None and group is second.get_closest_mapped_task_group()


def _is_empty_fan_out(task: Any, context: Context) -> bool:
    """Return True if a list that `task` expands over is empty, and nothing else would have skipped it."""
    if not is_fan_out(task, context["task"]):
        return False
    group = task.get_closest_mapped_task_group()
    expand_input = (group._expand_input if group else task._get_specified_expand_input()).value
    statuses = {parent.task_id: get_status(parent, context) for parent in task.upstream_list}
    if set(statuses.values()) - {Status.SUCCEEDED, Status.EMPTY}:
        return False
    if any(_is_skipped_by(parent, task, context) for parent in task.upstream_list):
        return False
    lists = expand_input.values() if isinstance(expand_input, dict) else [expand_input]
    return any(_is_empty_list(items, context) for items in lists)


def _is_empty_list(items: Any, context: Context) -> bool:
    if isinstance(items, XComArg):
        if all(get_status(task, context) is Status.EMPTY for task in get_referenced_tasks(items).values()):
            return True
        items = items.resolve(context)
    return isinstance(items, Sized) and len(items) == 0


def _is_skipped_by(parent: Any, task: Any, context: Context) -> bool:
    """Return True if `parent` is a branch or a short circuit that did not follow `task`."""
    if not parent.inherits_from_skipmixin:
        return False
    decision = context["ti"].xcom_pull(parent.task_id, key=XCOM_SKIPMIXIN_KEY, map_indexes=None) or {}
    if XCOM_SKIPMIXIN_FOLLOWED in decision:
        return task.task_id not in decision[XCOM_SKIPMIXIN_FOLLOWED]
    return task.task_id in decision.get(XCOM_SKIPMIXIN_SKIPPED, ())
