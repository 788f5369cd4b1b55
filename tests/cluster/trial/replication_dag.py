"""Replicates a SQLite file that the test writes under data/."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset

from podsteps import daily, image

# The schedule defines the day of a run, and has ended, so that the test starts every run.
with DAG("trial_replication", schedule=daily(), end_date=datetime(2025, 1, 1, tzinfo=UTC)):
    image("warehouse").replicate(source="sqlite:///data/tests/shop.db", schema="trial_copy")

with DAG("trial_after_replication", schedule=[Asset("trial_copy.orders")]):
    EmptyOperator(task_id="report")
