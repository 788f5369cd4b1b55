"""Replications and loads of new files, whose assets are known only at run time."""

import pendulum
from airflow.sdk import DAG, Asset

from podsteps import daily, image

trial, warehouse = image("trial"), image("warehouse")
NEW_FILES = {"mode": "append", "new_files": True}

with DAG("replication", schedule=daily("06:00", "Pacific/Auckland"), end_date=pendulum.datetime(2025, 1, 1)):
    warehouse.replicate(source="sqlite:///shop.db", schema="raw")

with DAG("after_replication", schedule=[Asset("raw.orders"), Asset("raw.t_498")]):
    warehouse.load(trial.extract("north", "{{ day }}"), "replicated_days", mode="append")

with DAG("mapped_replication"):
    warehouse.replicate.expand_kwargs(
        [{"source": f"sqlite:///{region}.db", "schema": region} for region in ("north", "south")]
    )

with DAG("new_files"):
    load = warehouse.load.override(task_id="one", outlets=[Asset("own")])("drop/a*.csv", "one", **NEW_FILES)
    load >> trial.list_regions(1)
    warehouse.load_all.override(task_id="several")(
        {"Several_A": "drop/a*.csv", "several_b": "drop/b*.csv"},
        per_table={"Several_A": NEW_FILES, "several_b": NEW_FILES},
    )
    warehouse.load.override(task_id="mapped").partial(table="mapped", **NEW_FILES).expand(
        data=["drop/a*.csv", "drop/b*.csv"]
    )
