"""Queries earlier runs in Airflow's database."""

from datetime import datetime
from typing import Any
from uuid import UUID

from airflow.models import DagRun, TaskInstance
from airflow.models.xcom import XCOM_RETURN_KEY, XComModel
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.orm import Session

from podsteps.errors import PermanentError, unknown
from podsteps.local.instances import InstanceOutput


def find_run(session: Session, dag_id: str, logical_date: datetime | None) -> DagRun | None:
    """Return the run with `logical_date`, or the most recently created run if that is None."""
    runs = select(DagRun).where(DagRun.dag_id == dag_id).order_by(DagRun.id.desc())
    return session.scalar(runs.where(DagRun.logical_date == logical_date) if logical_date else runs)


def get_xcom_values(session: Session, run: DagRun, key: str) -> dict[UUID, Any]:
    """Return the XCom values of `run` that have `key`, by task instance id."""
    rows = session.scalars(select(XComModel).filter_by(dag_id=run.dag_id, run_id=run.run_id, key=key))
    return {row.task_instance_id: row.value for row in rows}


def get_latest_outputs(dag_id: str, task_id: str) -> list[InstanceOutput]:
    """Return the task's instances (items or iterations) in the latest run in which it returned a value."""
    outputs = select(XComModel).filter_by(dag_id=dag_id, task_id=task_id, key=XCOM_RETURN_KEY)
    with create_session() as session:
        if not (latest := session.scalar(outputs.order_by(XComModel.timestamp.desc()))):
            return []
        return_values = {
            row.task_instance_id: row.value
            for row in session.scalars(outputs.filter_by(run_id=latest.run_id))
        }
        instances = select(TaskInstance).filter_by(dag_id=dag_id, task_id=task_id, run_id=latest.run_id)
        return [
            InstanceOutput(ti.state, return_values.get(ti.id))
            for ti in session.scalars(instances.order_by(TaskInstance.region_id, TaskInstance.region_index))
        ]


def check_task_has_run(dag_id: str, task_id: str) -> None:
    """Raise PermanentError, with a suggestion, unless a run of `dag_id` has an instance of `task_id`."""
    task_ids: dict[str, set[str]] = {}
    with create_session() as session:
        for row in session.execute(select(TaskInstance.dag_id, TaskInstance.task_id).distinct()):
            task_ids.setdefault(row.dag_id, set()).add(row.task_id)
    if dag_id not in task_ids:
        raise PermanentError(f"{unknown('run of', dag_id, task_ids)} `podsteps run` creates one.")
    if task_id not in task_ids[dag_id]:
        raise PermanentError(f"{dag_id}: {unknown('task', task_id, task_ids[dag_id])}")
