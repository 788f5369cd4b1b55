"""Connects to the databases whose URLs charts/podsteps sets in environment variables."""

import os
import re
from typing import Any

import psycopg

from podsteps.errors import PermanentError
from podsteps.sources.postgres import get_connection_options

AIRFLOW_URL_VARIABLE = "PODSTEPS_AIRFLOW_URL"
WAREHOUSE_URL_VARIABLE = "PODSTEPS_WAREHOUSE_URL"

Connection = psycopg.Connection[Any]


def connect(variable: str) -> Connection:
    if not (url := os.environ.get(variable, "").strip()):
        raise PermanentError(f"Set {variable} to the database's URL.")
    # Airflow's URL may include a SQLAlchemy driver name.
    url = re.sub(r"^(postgres(?:ql)?)\+\w+", r"\1", url)
    options: dict[str, Any] = get_connection_options(url, variable) | {"connect_timeout": 4}
    return psycopg.connect(prepare_threshold=None, autocommit=True, **options)
