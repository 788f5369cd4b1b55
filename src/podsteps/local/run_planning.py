"""Plans the runs of a DAG that process the data of a range of days."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import takewhile
from typing import Any
from zoneinfo import ZoneInfo

import pendulum
from airflow.sdk import DAG
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables.base import DataInterval, TimeRestriction

from podsteps.authoring.schedule import ONE_DAY, Daily, get_calendar, get_time_schedule
from podsteps.errors import PermanentError

# The longest period of a cron expression is that of 29 February, eight years.
SEARCH_DAYS = [2**exponent for exponent in range(13)]


@dataclass(frozen=True)
class PlannedRun:
    """A run as the scheduler would create it, so that both give an interval the same logical date."""

    day: date
    logical_date: datetime
    due_at: datetime
    interval: DataInterval | None = None  # If None, Airflow infers it from the logical date.


def plan_runs(dag: DAG, first_day: date | None, last_day: date | None) -> list[PlannedRun]:
    """Return each run from `first_day` to `last_day`, or only the first one if `last_day` is None.

    If `first_day` is None, return the run for the last complete day, or else the latest that is due.
    """
    now = pendulum.now("UTC")
    if first_day is None:
        day = get_calendar(dag).get_local_date(now)
        while (run := _list_runs(dag, day - ONE_DAY, day - ONE_DAY)[0]).due_at > now:
            day = run.day
        return [run]
    runs = _list_runs(dag, first_day, last_day or first_day)
    # A timetable can have gaps between its intervals. An empty interval represents the time until the next.
    if (interval := runs[0].interval) and interval.start < interval.end <= get_calendar(dag).get_instant(
        first_day
    ):
        del runs[0]
    if not runs:
        raise PermanentError(f"No data interval of {dag.dag_id} contains {first_day}. Choose another --date.")
    runs = runs if last_day else runs[:1]
    due_runs = [run for run in runs if run.due_at <= now]
    for run in runs[len(due_runs) :]:
        if not due_runs or run.day != due_runs[-1].day:
            due_at = run.due_at.strftime("%Y-%m-%d %H:%M %Z")
            raise PermanentError(f"The run for {max(run.day, first_day)} is not due until {due_at}.")
    return due_runs


def format_run(dag: DAG, run: PlannedRun) -> str:
    """Return the run's day. If the schedule has several runs for that day, add the local time."""
    if len(_list_runs(dag, run.day, run.day)) == 1:
        return str(run.day)
    return f"{run.logical_date.astimezone(ZoneInfo(get_calendar(dag).tz)):%Y-%m-%d %H:%M %Z}"


def _list_runs(dag: DAG, first_day: date, last_day: date) -> list[PlannedRun]:
    """Return the runs whose day is in the range. If none is on `first_day`, prepend the preceding run."""
    calendar, schedule = get_calendar(dag), get_time_schedule(dag)
    if isinstance(schedule, Daily) or not coerce_to_core_timetable(schedule).periodic:
        days = (first_day + timedelta(offset) for offset in range((last_day - first_day).days + 1))
        return [PlannedRun(day, calendar.get_instant(day), due_at=calendar.get_instant(day)) for day in days]
    for day_count in SEARCH_DAYS:
        earliest = calendar.get_instant(first_day - timedelta(day_count))
        runs = list(takewhile(lambda run: run.day <= last_day, _iterate_runs(dag, earliest)))
        if earlier_runs := [run for run in runs if run.day < first_day]:
            runs = runs[len(earlier_runs) :]
        if runs and runs[0].day == first_day:
            return runs
        if earlier_runs:
            return [earlier_runs[-1], *runs]
    raise PermanentError(f"The schedule of {dag.dag_id} has no run for {first_day}. Choose another --date.")


def _iterate_runs(dag: DAG, earliest: pendulum.DateTime) -> Iterator[PlannedRun]:
    calendar, schedule = get_calendar(dag), get_time_schedule(dag)
    timetable = coerce_to_core_timetable(schedule)
    if delta := getattr(schedule, "delta", None):
        earliest = _align_to_origin(earliest, dag.start_date or pendulum.from_timestamp(0), delta)
    restriction, interval = TimeRestriction(earliest=earliest, latest=None, catchup=True), None
    while info := timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=restriction):
        interval = info.data_interval or DataInterval.exact(info.run_after)
        yield PlannedRun(calendar.get_local_date(interval.start), interval.start, info.run_after, interval)


def _align_to_origin(timestamp: datetime, origin: datetime, delta: Any) -> pendulum.DateTime:
    """Return a boundary at or before `timestamp`, of a schedule that runs every `delta` from `origin`."""
    boundary = pendulum.instance(origin).in_timezone("UTC")
    if getattr(delta, "months", 0) or getattr(delta, "years", 0):  # These have no fixed length.
        while boundary > timestamp:
            boundary -= delta
        return boundary
    period = (boundary + delta).timestamp() - boundary.timestamp()
    seconds = timestamp.timestamp()
    return pendulum.from_timestamp(seconds - (seconds - boundary.timestamp()) % period)
