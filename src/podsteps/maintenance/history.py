"""Finds the runs in Airflow's database that must be retained, and deletes the expired ones.

`airflow db clean` selects runs by their start time, so it would delete a run that is unfinished.
"""

import json
from datetime import datetime

from podsteps.maintenance.databases import Connection
from podsteps.protocol import find_references

Run = tuple[str, str]  # (dag_id, run_id)

NEEDED_CTES = """
    with unfinished as (
        select * from dag_run where state is null or state not in ('success', 'failed')
    ), needed_events as (
        select * from asset_event event
        where id in (select event_id from dagrun_asset_event where dag_run_id in (select id from unfinished))
        -- Or it is queued for a DAG that is paused, or that waits for other assets.
        or id in (select asset_event_id from asset_dag_run_queue)
    ), needed_runs as (
        select id from unfinished
        -- A sensor waits for another DAG's run of the same date.
        union select id from dag_run where logical_date in (select logical_date from unfinished)
        -- depends_on_past checks the previous run.
        union select previous.id from unfinished, lateral (
            select id from dag_run where dag_id = unfinished.dag_id and logical_date < unfinished.logical_date
            order by logical_date desc limit 1
        ) previous
        union select dag_run.id from dag_run
            join needed_events on (dag_id, run_id) = (source_dag_id, source_run_id)
        -- The scheduler continues from a DAG's last run, and templates can refer to its last success.
        union (
            select distinct on (dag_id, run_type) id from dag_run order by dag_id, run_type, run_after desc
        ) union (
            select distinct on (dag_id) id from dag_run where state = 'success'
            order by dag_id, logical_date desc nulls last, run_after desc
        )
    )
"""
IS_EXPIRED = "coalesce(end_date, updated_at) < %(cutoff)s and id not in (select id from needed_runs)"
# The order matters: a run references its events and its DAG version. Its tasks and XComs cascade.
DELETE_TARGETS = (
    f"dag_run where {IS_EXPIRED}",
    """asset_event where timestamp < %(cutoff)s and id not in (select id from needed_events)
        and not exists (select from dagrun_asset_event where event_id = asset_event.id)
        and not exists (select from dag_run where (dag_id, run_id) = (source_dag_id, source_run_id))""",
    """dag_version old where created_at < %(cutoff)s
        and exists (select from dag_version where dag_id = old.dag_id and version_number > old.version_number)
        and not exists (select from dag_run where created_dag_version_id = old.id)
        and not exists (select from task_instance where dag_version_id = old.id)""",
    """log where dttm < %(cutoff)s
        and not exists (select from dag_run where (dag_id, run_id) = (log.dag_id, log.run_id))""",
    "job where latest_heartbeat < %(cutoff)s",
    "session where expiry < %(cutoff)s",
)


def find_retained_runs(airflow: Connection, cutoff: datetime) -> set[Run]:
    """Return the runs that may have outputs, logs or pods older than `cutoff`, and must keep them."""
    query = f"""{NEEDED_CTES} select dag_id, run_id from dag_run
        where coalesce(created_at < %(cutoff)s, true) and ({IS_EXPIRED}) is not true"""
    return set(airflow.execute(query, {"cutoff": cutoff}))


def find_referenced_outputs(airflow: Connection) -> set[str]:
    """Return the store paths that needed runs reference. They may belong to any other run."""
    query = f"""{NEEDED_CTES} select * from (
        select conf::text from unfinished
        union all select extra::text from needed_events
        union all select value::text from xcom_v2
            join task_instance task on task.id = task_instance_id join dag_run using (dag_id, run_id)
            where dag_run.id in (select id from needed_runs)
        -- The XComs from before the database's migration to Airflow 3.4.
        union all select value::text from xcom_v1 where dag_run_id in (select id from needed_runs)
    ) inputs (value) where strpos(value, '"podsteps"') > 0"""
    values = (json.loads(text) for (text,) in airflow.execute(query))
    return {str(reference.get("path")) for value in values for reference in find_references(value)}


def delete_expired(airflow: Connection, cutoff: datetime) -> str:
    """Delete the history from before `cutoff` that is no longer needed, and return a summary."""
    row_counts = {}
    for target in DELETE_TARGETS:
        table = target.split()[0]
        # Only some auth managers have the table `session`.
        if airflow.execute("select where to_regclass(%s) is not null", [table]).rowcount:
            row_counts[table] = airflow.execute(
                f"{NEEDED_CTES} delete from {target}", {"cutoff": cutoff}
            ).rowcount
    return "removed rows: " + ", ".join(f"{count} of {table}" for table, count in row_counts.items())
