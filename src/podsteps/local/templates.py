"""Restores a task's unrendered templates before each try.

A worker parses the DAG again. `dag.test()` instead renders a shallow copy of one operator for every try and
every day, and a template inside an object, such as a V1EnvVar, is rendered in place.
"""

from copy import deepcopy
from typing import Any

from airflow.listeners import hookimpl
from airflow.sdk import DAG


def get_operator_arguments(task: Any) -> dict[str, Any]:
    """Return the mutable dictionary in which the operator `task` stores its arguments."""
    arguments: dict[str, Any] = task.partial_kwargs if task.is_mapped else vars(task)
    return arguments


class TemplateResetListener:
    def __init__(self, dag: DAG) -> None:
        self._dag = dag
        self._unrendered = {
            task.task_id: self._copy_fields(
                {
                    name: value
                    for name, value in get_operator_arguments(task).items()
                    if name in task.template_fields
                }
            )
            for task in dag.tasks
        }

    @hookimpl
    def on_task_instance_running(self, task_instance: Any) -> None:
        task_id = task_instance.task_id
        get_operator_arguments(self._dag.task_dict[task_id]).update(
            self._copy_fields(self._unrendered[task_id])
        )

    def _copy_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Deep-copy `fields`, except for the DAG and the tasks that they refer to."""
        return deepcopy(fields, {id(shared): shared for shared in (self._dag, *self._dag.tasks)})
