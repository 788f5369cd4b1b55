"""Imports from `dags/`, `plugins/` and `lib/`. The scheduler runs it once."""

import tabnanny  # noqa: F401  The standard library's, although lib/ has a module of that name.
from datetime import UTC, datetime

import lib.money
import money
from airflow.sdk import DAG
from plugin_helpers import CURRENCY
from sibling_module import REGION

from podsteps import image

trial = image("trial")

with DAG(
    "shared_imports",
    schedule="@once",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    is_paused_upon_creation=False,
    description=f"{REGION} {CURRENCY} {money.to_cents(1)} {lib.money.to_cents(2)}",
) as dag:
    trial.echo_text("{{ macros.text.to_upper(dag.description) }}")
    trial.call_shared_code(3)
