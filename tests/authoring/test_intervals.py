"""The runs that `podsteps run --date --to` creates, for schedules other than `daily`."""

import json
from datetime import date, timedelta

import pendulum
import pytest
from dateutil.relativedelta import relativedelta

from podsteps import PermanentError

pytestmark = pytest.mark.xdist_group("authoring")


def create_dag(schedule):
    from airflow import sdk

    timetables = {
        "months": sdk.CronDataIntervalTimetable("@monthly", "UTC"),
        "weeks": sdk.CronDataIntervalTimetable("0 9 * * 1", "UTC"),
        "hours": sdk.CronDataIntervalTimetable("@hourly", "UTC"),
        "ten days": sdk.DeltaDataIntervalTimetable(timedelta(days=10)),
        "quarters": sdk.DeltaDataIntervalTimetable(relativedelta(months=3)),
        "sundays": sdk.CronTriggerTimetable("0 0 * * 1", timezone="UTC", interval=timedelta(days=1)),
        "two crons": sdk.MultipleCronTriggerTimetable("0 6 1 * *", "0 7 15 * *", timezone="UTC"),
    }
    return sdk.DAG(
        "intervals", schedule=timetables.get(schedule, schedule), start_date=pendulum.datetime(2024, 1, 1)
    )


def plan_runs(dag, first, last=None):
    from podsteps.local import run_planning

    return run_planning.plan_runs(dag, first and date.fromisoformat(first), last and date.fromisoformat(last))


@pytest.mark.parametrize(
    ("schedule", "first", "last", "expected"),
    [
        ("months", "2024-03-01", None, ["03-01 00"]),
        ("months", "2024-03-15", None, ["03-01 00"]),
        ("months", "2024-03-31", None, ["03-01 00"]),
        ("months", "2024-01-31", "2024-03-01", ["01-01 00", "02-01 00", "03-01 00"]),
        ("@monthly", "2024-03-15", None, ["03-01 00"]),
        ("@monthly", "2024-01-15", "2024-02-29", ["01-01 00", "02-01 00"]),
        ("@yearly", "2024-12-31", None, ["01-01 00"]),
        ("weeks", "2024-03-04", None, ["03-04 09"]),
        ("weeks", "2024-03-03", "2024-03-10", ["02-26 09", "03-04 09"]),
        ("0 9 * * 1-5", "2024-03-02", "2024-03-04", ["03-01 09", "03-04 09"]),
        ("hours", "2024-03-01", None, ["03-01 00"]),
        ("hours", "2024-03-01", "2024-03-01", [f"03-01 {hour:02}" for hour in range(24)]),
        ("0 6,18 * * *", "2024-03-01", "2024-03-02", ["03-01 06", "03-01 18", "03-02 06", "03-02 18"]),
        ("ten days", "2024-01-15", "2024-01-25", ["01-11 00", "01-21 00"]),
        (timedelta(days=7), "2024-03-06", "2024-03-12", ["03-04 00", "03-11 00"]),
        (timedelta(hours=16), "2024-01-02", "2024-01-03", ["01-02 08", "01-03 00", "01-03 16"]),
        ("quarters", "2024-05-20", "2024-07-01", ["04-01 00", "07-01 00"]),
        ("sundays", "2024-03-01", "2024-03-10", ["03-03 00", "03-10 00"]),
        ("two crons", "2024-03-10", "2024-04-01", ["03-01 06", "03-15 07", "04-01 06"]),
        (None, "2024-03-01", "2024-03-02", ["03-01 00", "03-02 00"]),
        ("@once", "2024-03-01", None, ["03-01 00"]),
    ],
)
def test_each_interval_of_the_range_runs_once(schedule, first, last, expected):
    runs = plan_runs(create_dag(schedule), first, last)
    assert [f"{run.logical_date:%m-%d %H}" for run in runs] == expected


def test_without_a_date_the_latest_complete_interval_runs():
    [run] = plan_runs(create_dag("months"), None)
    assert run.interval.end == pendulum.now("UTC").start_of("month")


@pytest.mark.parametrize(
    ("schedule", "day", "message"),
    [
        ("months", "2999-01-15", "The run for 2999-01-15 is not due until 2999-02-01"),
        ("sundays", "2024-03-01", "No data interval of intervals contains 2024-03-01"),
    ],
)
def test_a_day_without_a_complete_interval_is_rejected(schedule, day, message):
    with pytest.raises(PermanentError, match=message):
        plan_runs(create_dag(schedule), day)


def test_a_run_has_the_interval_and_the_logical_date_that_the_scheduler_would_give_it(
    podsteps, warehouse_url, get_regions
):
    days = ("--date=2024-02-15", "--to=2024-03-20")
    response = podsteps("run", "monthly", *days, "--json", PODSTEPS_WAREHOUSE_URL=warehouse_url)
    assert [report["state"] for report in json.loads(response.stdout)] == ["success"] * 2
    assert get_regions()["months"] == [
        "2024-01-31T23:00:00+00:00 2024-02-29T23:00:00+00:00",
        "2024-02-29T23:00:00+00:00 2024-03-31T22:00:00+00:00",
    ]
    logical_date = podsteps("show", "monthly", "get_logical_date", "--json").stdout
    assert json.loads(logical_date) == "2024-02-29T23:00:00+00:00"
