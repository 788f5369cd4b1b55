"""Fetches an Airflow connection and converts it to the `Connection` that a step receives."""

import os

from airflow.sdk import Connection as AirflowConnection
from airflow.sdk.exceptions import AirflowNotFoundException

from podsteps.connection_fields import URL_FIELDS, build_connection
from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.protocol import ISOLATED_VARIABLE


def fetch_connection(name: str) -> Connection:
    try:
        connection = AirflowConnection.get(name)
    except AirflowNotFoundException:
        hint = (
            "A test gets only the connections that it supplies. "
            f'Pass environment={{"AIRFLOW_CONN_{name.upper()}": URL}} to `run`.'
            if os.environ.get(ISOLATED_VARIABLE)
            else "Add it to connections.yaml, or in the UI under Admin."
        )
        raise PermanentError(f"There is no connection {name!r}. {hint}") from None
    # A secrets backend may return Airflow's ORM class, so the fields are read by name.
    fields = {field: getattr(connection, field) for field in URL_FIELDS}
    return build_connection(name, fields, connection.extra_dejson)
