"""The result of a run and of each of its tasks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TaskReport:
    task_id: str
    map_index: int
    state: str
    tries: int
    rows: int | None
    seconds: float | None
    error: str | None


@dataclass(frozen=True)
class RunReport:
    state: str
    tasks: list[TaskReport]
