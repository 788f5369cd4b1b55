"""An Airflow secrets backend that fails the lookup of a connection whose variables are unset."""

import json
import os

from airflow.sdk.bases.secrets_backend import BaseSecretsBackend
from airflow.sdk.exceptions import AirflowFailException, AirflowSecretsBackendAccessDenied

from podsteps.local import UNSET_CONNECTIONS_VARIABLE


class UnsetConnectionError(AirflowFailException, AirflowSecretsBackendAccessDenied):
    """Fails the task without a retry.

    After any error but AirflowSecretsBackendAccessDenied, Airflow would try its other backends, and some
    hooks use a default host if no backend has the connection.
    """


class UnsetConnectionsBackend(BaseSecretsBackend):
    """Precedes Airflow's default backends, and leaves every other lookup to them."""

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> None:
        unset_variables = json.loads(os.environ.get(UNSET_CONNECTIONS_VARIABLE, "{}"))
        if names := unset_variables.get(conn_id.upper()):
            raise UnsetConnectionError(
                f"Connection {conn_id!r} in connections.yaml needs {', '.join(names)}. "
                f"Add {' and '.join(f'{name}=...' for name in names)} to .env."
            )

    def get_variable(self, key: str, team_name: str | None = None) -> None:
        return None
