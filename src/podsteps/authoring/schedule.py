"""The schedules of podsteps, and the day that a run handles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime, time, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

import msgspec
import pendulum
from airflow.sdk.exceptions import AirflowFailException
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.simple import AssetTriggeredTimetable

ONE_DAY = timedelta(days=1)
# In the `extra` of an asset event: the days that its run handled, as a list of ISO dates.
DAYS_KEY = "days"


def daily(at: str = "00:00", tz: str = "UTC", catch_up_days: int | None = None) -> Daily:
    """Create a schedule that runs once a day, for the previous calendar day.

    Args:
        at: The local time of the run, such as "06:00".
        tz: The IANA time zone of `at` and of the day's boundaries, such as "Europe/Paris".
        catch_up_days: With `catchup=True` and no `end_date`, the maximum number of past days for which the
            scheduler creates runs. It does not limit a backfill.

    Returns:
        The timetable to pass as the DAG's `schedule`.

    Raises:
        ValueError: `at` is not a time without a UTC offset, or `tz` is not a known time zone.
    """
    try:
        ZoneInfo(tz)
        if time.fromisoformat(at).tzinfo:
            raise ValueError
    except ValueError, KeyError:
        raise ValueError(
            f"Invalid at={at!r} or tz={tz!r}. Expected a local time and an IANA time zone, "
            'as in daily(at="06:00", tz="Europe/Paris").'
        ) from None
    return Daily(at, tz, catch_up_days)


@dataclass
class Daily(Timetable):
    """A run's data interval is its day, from midnight to midnight. Its logical date is the interval's start.

    Airflow's database stores this class's import path and its field names, so they must not change.
    """

    at: str
    tz: str
    catch_up_days: int | None

    def __post_init__(self) -> None:
        self.description = f"At {self.at} {self.tz}, for the day before"

    @property
    def summary(self) -> str:
        return f"daily at {self.at} {self.tz}"

    def serialize(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(**data)

    def get_data_day(self, logical_date: datetime) -> date:
        """Return the day before `logical_date`. Midnight means the day that starts, as in a scheduled run."""
        day = self.get_local_date(logical_date)
        return day if logical_date.timestamp() == self.get_instant(day).timestamp() else day - ONE_DAY

    def get_local_date(self, instant: datetime) -> date:
        """Return the local date of `instant`."""
        return datetime.fromtimestamp(instant.timestamp(), ZoneInfo(self.tz)).date()

    def get_instant(self, day: date, at: str = "00:00") -> pendulum.DateTime:
        """Return the instant of the local time `at` on `day`.

        A time in a daylight saving gap moves forward by the gap. An ambiguous time is its first occurrence.
        """
        return pendulum.from_timestamp(
            datetime.combine(day, time.fromisoformat(at), ZoneInfo(self.tz)).timestamp()
        )

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return self._get_interval(self.get_data_day(run_after))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        lower_bounds = []
        if last_automated_data_interval:
            lower_bounds.append(self.get_local_date(last_automated_data_interval.start) + ONE_DAY)
        if restriction.earliest:
            lower_bounds.append(
                self.get_local_date(restriction.earliest - timedelta(microseconds=1)) + ONE_DAY
            )
        if not restriction.catchup or not lower_bounds:
            lower_bounds.append(self._get_last_due_day())
        elif self.catch_up_days and not restriction.latest:  # A backfill always has an end.
            lower_bounds.append(self._get_last_due_day() - ONE_DAY * (self.catch_up_days - 1))
        day = max(lower_bounds)
        interval = self._get_interval(day)
        if restriction.latest and interval.start > restriction.latest:
            return None
        return DagRunInfo(run_after=self.get_instant(day + ONE_DAY, self.at), data_interval=interval)

    def _get_last_due_day(self) -> date:
        now = pendulum.now("UTC")
        today = self.get_local_date(now)
        return today - ONE_DAY * (1 if now >= self.get_instant(today, self.at) else 2)

    def _get_interval(self, day: date) -> DataInterval:
        return DataInterval(self.get_instant(day), self.get_instant(day + ONE_DAY))


class AssetsByDay(AssetTriggeredTimetable):
    """Waits for several assets. Airflow would start one run for all queued events, even of many days."""

    def group_asset_events(
        self, events: Sequence[Any], triggered_date: pendulum.DateTime
    ) -> Iterable[tuple[pendulum.DateTime, Sequence[Any]]]:
        """Return a run for each day if each day has an event of every asset, and else one run for all."""
        events_by_days = defaultdict(list)
        for event in events:
            events_by_days[str((event.extra or {}).get(DAYS_KEY))].append(event)
        groups = events_by_days.values()
        if len({frozenset(event.asset_id for event in group) for group in groups}) > 1:
            return super().group_asset_events(events, triggered_date)
        return [(pendulum.instance(max(event.timestamp for event in group)), group) for group in groups]


def get_time_schedule(dag: Any) -> Any:
    """Return the DAG's timetable, or the one inside it if that also waits for assets."""
    return getattr(dag.timetable, "timetable", dag.timetable)


def get_calendar(dag: Any) -> Daily:
    """Return a `Daily` that defines the day boundaries in the DAG's time zone, whatever its schedule."""
    schedule = get_time_schedule(dag)
    return schedule if isinstance(schedule, Daily) else Daily("00:00", dag.timezone.name, None)


def get_days(context: Mapping[str, Any]) -> list[date]:
    """Return the days of the run's data, in order. Only a run of several asset events can have several."""
    dag, run = context["dag"], context["dag_run"]
    calendar = get_calendar(dag)
    if run.logical_date is None:
        days = {day for event in run.consumed_asset_events for day in _get_event_days(event, calendar)}
        return sorted(days) or [calendar.get_local_date(run.run_after) - ONE_DAY]
    if isinstance(get_time_schedule(dag), Daily):
        return [calendar.get_data_day(run.logical_date)]
    has_interval = run.data_interval_start != run.data_interval_end
    return [calendar.get_local_date(run.data_interval_start if has_interval else run.logical_date)]


def get_day(context: Mapping[str, Any]) -> date:
    """Return the day of the run's data. Raise if there are several, as choosing one would drop the others."""
    days = get_days(context)
    if len(days) > 1:
        raise AirflowFailException(
            f"`day` is ambiguous: the asset events of this run are for {', '.join(map(str, days))}. "
            "Fan out over the list `days`, or use `days | max` for the latest."
        )
    return days[0]


def _get_event_days(event: Any, calendar: Daily) -> list[date]:
    """Return the days in `event.extra`. An external event may have none: use the last complete day."""
    if not (days := event.extra.get(DAYS_KEY)):
        return [calendar.get_local_date(event.timestamp) - ONE_DAY]
    try:
        return msgspec.convert(days, list[date])
    except msgspec.ValidationError:
        raise AirflowFailException(
            f"An event of the asset {event.asset.name!r} has {DAYS_KEY}={days!r} in its extra. "
            'Expected a list such as ["2024-03-01"].'
        ) from None
