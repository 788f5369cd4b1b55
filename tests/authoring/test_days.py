"""`{{ day }}` for scheduled, backfilled and manual runs, across daylight saving transitions."""

from datetime import date, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pendulum
import pytest

# Each zone's short day and long day. Santiago's short day has no midnight.
TRANSITIONS = [
    ("Pacific/Auckland", date(2024, 9, 29), 23),
    ("Pacific/Auckland", date(2024, 4, 7), 25),
    ("America/Los_Angeles", date(2024, 3, 10), 23),
    ("America/Los_Angeles", date(2024, 11, 3), 25),
    ("America/Santiago", date(2024, 9, 8), 23),
]
DAY = timedelta(days=1)
across_transitions = pytest.mark.parametrize(("zone", "transition_day", "hours"), TRANSITIONS)
pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.


def build_instant(day, at, zone):
    return pendulum.from_timestamp(
        datetime.fromisoformat(f"{day} {at}").replace(tzinfo=ZoneInfo(zone)).timestamp()
    )


def create_dag(schedule, **options):
    from airflow.sdk import DAG

    from podsteps.authoring.policy import dag_policy

    dag_policy(dag := DAG("days", schedule=schedule, **options))
    return dag


def create_daily_dag(at="06:00", zone="UTC", catch_up_days=None, **options):
    from podsteps import daily

    return create_dag(daily(at, zone, catch_up_days), **options)


def render_day(dag, logical_date, run_after, interval=(None, None), events=()):
    run = SimpleNamespace(
        logical_date=logical_date,
        run_after=run_after,
        data_interval_start=interval[0],
        data_interval_end=interval[1],
        consumed_asset_events=events,
    )
    return date.fromisoformat(dag.get_template_env().from_string("{{ day }}").render(dag=dag, dag_run=run))


def round_trip_dag(dag):
    from airflow.serialization.serialized_objects import DagSerialization

    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


@across_transitions
@pytest.mark.parametrize("at", ["00:00", "01:30", "02:30", "06:00", "23:30"])
def test_the_scheduler_runs_each_day_once_on_the_day_after(zone, transition_day, hours, at):
    dag = create_daily_dag(
        at, zone, start_date=build_instant(transition_day - 2 * DAY, "00:00", zone), catchup=True
    )
    scheduled, info = round_trip_dag(dag), None
    for day in (transition_day + offset * DAY for offset in range(-2, 3)):
        info = scheduled.next_dagrun_info(last_automated_run_info=info)
        assert render_day(dag, info.logical_date, info.run_after, info.data_interval) == day
        assert info.run_after == build_instant(day + DAY, at, zone)
        assert (info.data_interval.end - info.data_interval.start).in_hours() == (
            hours if day == transition_day else 24
        )


@across_transitions
def test_a_backfill_has_the_requested_days(zone, transition_day, hours):
    dag, days = (
        create_daily_dag(zone=zone, catch_up_days=1),
        [transition_day - DAY, transition_day, transition_day + DAY],
    )
    infos = round_trip_dag(dag).iter_dagrun_infos_between(
        build_instant(days[0], "00:00", zone), build_instant(days[-1], "00:00", zone)
    )
    assert [render_day(dag, info.logical_date, pendulum.now(), info.data_interval) for info in infos] == days


@across_transitions
@pytest.mark.parametrize("at", ["00:01", "12:00", "23:59"])
def test_a_manual_run_has_the_last_complete_day_with_or_without_a_logical_date(
    zone, transition_day, hours, at
):
    dag = create_daily_dag(zone=zone)
    for today in (transition_day, transition_day + DAY):
        now = build_instant(today, at, zone)
        interval = dag.timetable.infer_manual_data_interval(run_after=now)
        assert render_day(dag, now, now, interval) == render_day(dag, None, now) == today - DAY
        assert interval.start == build_instant(today - DAY, "00:00", zone)


@across_transitions
@pytest.mark.parametrize("schedule", ["daily", None, "0 9 * * *", "@hourly", "intervals", "assets or daily"])
def test_the_date_of_podsteps_run_is_the_day_whatever_the_schedule(zone, transition_day, hours, schedule):
    from airflow.sdk import Asset, AssetOrTimeSchedule, CronDataIntervalTimetable

    from podsteps import daily
    from podsteps.local.run_planning import plan_runs

    timetables = {
        "daily": daily(tz=zone),
        "intervals": CronDataIntervalTimetable("0 9 * * *", zone),
        "assets or daily": AssetOrTimeSchedule(timetable=daily(tz=zone), assets=Asset("sales")),
    }
    dag = create_dag(timetables.get(schedule, schedule), start_date=pendulum.datetime(2020, 1, 1, tz=zone))
    for day in (transition_day - DAY, transition_day, transition_day + DAY):
        [run] = plan_runs(dag, day, None)
        assert (
            render_day(dag, run.logical_date, pendulum.now(), run.interval or (None, None)) == run.day == day
        )


def test_assets_or_daily_uses_the_time_zone_of_daily():
    from airflow.sdk import Asset, AssetOrTimeSchedule

    from podsteps import daily

    dag = create_dag(AssetOrTimeSchedule(timetable=daily(tz="Pacific/Auckland"), assets=Asset("sales")))
    start, end = (build_instant(day, "00:00", "Pacific/Auckland") for day in ("2024-03-01", "2024-03-02"))
    assert render_day(dag, start, end, (start, end)) == date(2024, 3, 1)


def get_day_of_events(*extras):
    now = pendulum.datetime(2024, 6, 2, 12)
    events = [
        SimpleNamespace(extra=extra, timestamp=now, asset=SimpleNamespace(name="a")) for extra in extras
    ]
    return render_day(create_dag(None), None, now, events=events)


def test_asset_events_give_their_day_or_else_the_last_complete_day():
    assert get_day_of_events({"days": ["2024-03-01"]}, {"days": ["2024-03-01"]}) == date(2024, 3, 1)
    assert get_day_of_events({}) == date(2024, 6, 1)


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ([{"days": ["2024-03-02"]}, {"days": ["2024-03-01"]}], "are for 2024-03-01, 2024-03-02. Fan out"),
        ([{"days": "Monday"}], "asset 'a' has days='Monday' in its extra"),
    ],
)
def test_asset_events_without_a_single_day_are_rejected(extras, message):
    with pytest.raises(Exception, match=message):
        get_day_of_events(*extras)


def test_without_catch_up_only_the_last_day_is_run():
    dag = create_daily_dag("00:00", start_date=pendulum.datetime(2020, 1, 1), catchup=False)
    info = round_trip_dag(dag).next_dagrun_info(last_automated_run_info=None)
    assert timedelta(0) <= pendulum.now() - info.run_after <= DAY + timedelta(minutes=1)


@pytest.mark.parametrize(("at", "zone"), [("6am", "UTC"), ("06:00", "Auckland"), ("06:00+02:00", "UTC")])
def test_the_error_for_an_invalid_time_or_zone_has_an_example(at, zone):
    with pytest.raises(ValueError, match=r'as in daily\(at="06:00", tz="Europe/Paris"\)'):
        create_daily_dag(at, zone)
