"""Runs a DAG, or one task of it, in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.models import DagModel, DagRun
from airflow.sdk import DAG, BaseSensorOperator
from airflow.sdk.definitions.dag import _run_task
from airflow.sdk.listener import get_listener_manager
from airflow.timetables.base import DataInterval
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, State, TaskInstanceState
from sqlalchemy import event

from podsteps.authoring.operator import SUMMARY_KEY
from podsteps.errors import PermanentError, unknown
from podsteps.local import history
from podsteps.local.progress import ProgressReporter
from podsteps.local.report import RunReport, TaskReport
from podsteps.local.run_planning import PlannedRun
from podsteps.local.templates import get_operator_arguments
from podsteps.project import workspace
from podsteps.runtime.store import Store

MAX_POKE_INTERVAL_SECONDS = 2


def shorten_delays(dag: DAG, sensor_timeout: float, *, allow_retries: bool) -> None:
    """Remove retry delays and dependencies on earlier runs, and cap the sensors' intervals and timeouts."""
    task: Any
    for task in dag.tasks:
        task.retry_delay, task.retry_exponential_backoff = timedelta(0), 0
        task.retries = task.retries if allow_retries else 0
        task.depends_on_past = task.wait_for_downstream = False
        if issubclass(task.operator_class, BaseSensorOperator):
            arguments = get_operator_arguments(task)
            for name, maximum in (("poke_interval", MAX_POKE_INTERVAL_SECONDS), ("timeout", sensor_timeout)):
                value = arguments.get(name, maximum)
                arguments[name] = min(
                    value.total_seconds() if isinstance(value, timedelta) else value, maximum
                )


@contextmanager
def register_listeners(*listeners: object) -> Iterator[None]:
    plugin_manager = get_listener_manager().pm
    for listener in listeners:
        plugin_manager.register(listener)
    try:
        yield
    finally:
        for listener in listeners:
            plugin_manager.unregister(listener)


def run_dag(
    dag: DAG, planned_run: PlannedRun, params: dict[str, Any], progress: ProgressReporter
) -> RunReport:
    """Execute `planned_run`, replacing an earlier run with the same logical date and its outputs."""
    logical_date = planned_run.logical_date
    if not any(_is_active_at(task, logical_date) for task in dag.tasks):
        raise PermanentError(
            f"{dag.dag_id} has no task to run for {logical_date:%Y-%m-%d %H:%M %Z}. "
            "Choose a --date between its start_date and end_date."
        )
    with create_session() as session:
        previous_run = history.find_run(session, dag.dag_id, logical_date)
    if previous_run:
        Store(workspace.get_store_location(), Path()).remove_run(dag.dag_id, previous_run.run_id)
    # The run id derives from `run_after`. A ledger entry without a logical date is recognised by that id.
    run_after = previous_run.run_after if previous_run else None
    with _exclude_from_scheduler(dag, logical_date), _override_data_interval(dag, planned_run.interval):
        run = dag.test(run_after=run_after, logical_date=logical_date, run_conf=params)
    return RunReport(str(run.state), _build_task_reports(dag, run, progress))


def run_task(
    dag: DAG, task_id: str, logical_date: datetime | None, params: dict[str, Any], progress: ProgressReporter
) -> RunReport:
    """Rerun `task_id` in the run with `logical_date`, or else the latest, like `airflow tasks test`."""
    if task_id not in dag.task_dict:
        raise PermanentError(f"{dag.dag_id}: {unknown('task', task_id, dag.task_dict)}")
    task = dag.task_dict[task_id]
    with create_session() as session:
        run = history.find_run(session, dag.dag_id, logical_date)
        instances = run.get_task_instances(session=session) if run else []
        task_instances = sorted(
            (ti for ti in instances if ti.task_id == task_id), key=lambda ti: ti.map_index
        )
        if not run or not task_instances:
            raise PermanentError(f"No earlier run has the task {task_id!r}. Run the entire DAG first.")
        for ti in instances:
            if ti.task_id in task.upstream_task_ids and ti.state not in State.success_states:
                raise PermanentError(
                    f"{ti.task_id!r} has not succeeded in that run. Run it, or the entire DAG, first."
                )
        if task.get_needs_expansion() and task_instances[0].map_index < 0:
            raise PermanentError(f"{task_id!r} did not fan out in that run. Run the entire DAG.")
        run.conf = (run.conf or {}) | params
        for ti in task_instances:
            ti.try_number += 1
            ti.max_tries = ti.try_number - 1
    for ti in task_instances:
        _run_task(ti=ti, task=task, run_triggerer=True)
    tasks = [report for report in _build_task_reports(dag, run, progress) if report.task_id == task_id]
    has_succeeded = all(report.state in State.success_states for report in tasks)
    return RunReport("success" if has_succeeded else "failed", tasks)


def _is_active_at(task: Any, logical_date: datetime) -> bool:
    return bool((task.start_date or logical_date) <= logical_date <= (task.end_date or logical_date))


@contextmanager
def _override_data_interval(dag: DAG, interval: DataInterval | None) -> Iterator[None]:
    """Give the run `interval`. `dag.test()` has no such parameter, and infers the preceding interval."""

    def set_interval(mapper: Any, connection: Any, run: DagRun) -> None:
        if interval and run.dag_id == dag.dag_id and run.logical_date == interval.start:
            run.data_interval_start, run.data_interval_end = interval

    event.listen(DagRun, "before_insert", set_interval)
    try:
        yield
    finally:
        event.remove(DagRun, "before_insert", set_interval)


@contextmanager
def _exclude_from_scheduler(dag: DAG, logical_date: datetime) -> Iterator[None]:
    """Keep the scheduler of `podsteps ui` from running this run's tasks, or resuming it if interrupted."""
    with create_session() as session:
        model = session.get(DagModel, dag.dag_id)
        if was_unpaused := model and not model.is_paused:
            model.is_paused = True
    try:
        yield
    finally:
        with create_session() as session:
            run = history.find_run(session, dag.dag_id, logical_date)
            if run and run.state == DagRunState.RUNNING:
                run.state = DagRunState.FAILED
            if was_unpaused:
                session.merge(model).is_paused = False  # type: ignore[union-attr]


def _build_task_reports(dag: DAG, run: DagRun, progress: ProgressReporter) -> list[TaskReport]:
    task_indexes = {task.task_id: index for index, task in enumerate(dag.topological_sort())}
    with create_session() as session:
        summaries = history.get_xcom_values(session, run, SUMMARY_KEY)
        instances = run.get_task_instances(session=session)
    row_counts = {key: summary.get("rows") for key, summary in summaries.items() if isinstance(summary, dict)}
    return [
        TaskReport(
            ti.task_id,
            ti.map_index,
            str(ti.state),
            tries=ti.try_number,
            rows=row_counts.get(ti.id),
            seconds=round(ti.duration, 3) if ti.try_number and ti.duration is not None else None,
            error=progress.task_errors.get(ti.id) if ti.state == TaskInstanceState.FAILED else None,
        )
        for ti in sorted(instances, key=lambda ti: (task_indexes.get(ti.task_id, -1), ti.map_index))
    ]
