"""Airflow loads a timetable from its database only if a plugin registers it."""

from airflow.sdk.plugins_manager import AirflowPlugin

from podsteps.authoring.schedule import AssetsByDay, Daily


class PodstepsPlugin(AirflowPlugin):
    name = "podsteps"
    timetables = [Daily, AssetsByDay]  # noqa: RUF012
