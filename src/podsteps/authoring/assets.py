"""Passes the days of a run, through its asset events, to the runs that those events start."""

from functools import partial
from typing import Any

from airflow.sdk import Asset, AssetAlias, AssetTriggeredTimetable, Context
from airflow.sdk.definitions.asset import AssetRef
from airflow.sdk.execution_time.callback_runner import create_executable_runner

from podsteps.authoring.schedule import DAYS_KEY, AssetsByDay, get_days


def split_runs_by_day(dag: Any) -> None:
    """Give a DAG that waits for several assets a run for each day, unless it sets its own timetable."""
    timetable = dag.timetable
    is_implicit = isinstance(timetable, AssetTriggeredTimetable) and timetable is not dag.schedule
    if is_implicit and timetable.get_batching_requirement():
        dag.timetable = AssetsByDay(timetable.asset_condition)


def add_days_hook(task: Any) -> None:
    """Make `task`, of any operator, record its days. The hook runs last, as the task may set `extra`."""
    if task.is_mapped:
        task.partial_kwargs["post_execute"] = partial(_record_days, task.partial_kwargs.get("post_execute"))
    else:
        task._post_execute_hook = partial(_record_days, task._post_execute_hook)


def _record_days(post_execute: Any, context: Context, result: Any) -> None:
    task: Any = context["task"]
    outlet_events = context["outlet_events"]
    if post_execute:
        create_executable_runner(post_execute, outlet_events, logger=task.log).run(context, result)
    days = [day.isoformat() for day in get_days(context)]
    for outlet in task.outlets:
        if isinstance(outlet, Asset | AssetAlias | AssetRef):
            accessor: Any = outlet_events[outlet]
            for event in (accessor, *accessor.asset_alias_events):
                event.extra = {DAYS_KEY: days} | event.extra
