"""DAGs that record the days and intervals of their runs."""

from datetime import timedelta
from pathlib import Path

import pendulum
from airflow.sdk import DAG, Asset, AssetAlias, CronDataIntervalTimetable, task

from podsteps import daily, image

trial, warehouse = image("trial"), image("warehouse")


with DAG("producer", schedule=daily("06:00", "Pacific/Auckland"), end_date=pendulum.datetime(2025, 1, 1)):
    warehouse.load(trial.extract("north", "{{ day }}"), "produced", mode="merge", key="day")

with DAG("relay", schedule=[Asset("produced")], start_date=pendulum.datetime(2020, 1, 1, tz="US/Pacific")):

    @task(outlets=[Asset("relayed"), AssetAlias("alias")])
    def relay(outlet_events=None):
        outlet_events[Asset("relayed")].extra = {"row_count": 1}
        outlet_events[AssetAlias("alias")].add(Asset("aliased"))

    relay()

with DAG("consumer", schedule=[Asset("relayed")]):
    warehouse.load(trial.extract("north", "{{ day }}"), "consumed", mode="append")

with DAG("both", schedule=[Asset("left"), Asset("right")], max_active_runs=1):

    @task.sensor(poke_interval=0.5)
    def wait_for_file():
        return (Path(__file__).parents[1] / "events_sent").exists()

    wait_for_file() >> warehouse.load(trial.extract("north", "{{ day }}"), "joined", mode="append")

with DAG("batch", schedule=Asset("produced") & Asset("aliased") & Asset("external")):

    @task
    def list_days(days):
        return days.split()

    parts = trial.extract.partial(region="north").expand(day=list_days("{{ days | join(' ') }}"))
    warehouse.load(parts, "batched", mode="append")
    trial.extract.override(task_id="one_day")("north", "{{ day }}")

with DAG("monthly", schedule=CronDataIntervalTimetable("@monthly", "Europe/Oslo")):
    trial.get_logical_date()
    interval = "{{ data_interval_start | ts }} {{ data_interval_end | ts }}"
    warehouse.load(trial.extract(interval), "months", mode="append")

with DAG("lookbacks"):
    trial.describe_values([timedelta(hours=2), pendulum.duration(days=1), 5, 0.5, 0, "{{ 7 }}", None])
    warehouse.cursor("absent", lookback=timedelta(hours=2))
