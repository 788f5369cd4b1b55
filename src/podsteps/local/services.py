"""Runs the demo services, and gives Airflow the project's connections."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from podsteps.demo.services import serve
from podsteps.local import UNSET_CONNECTIONS_VARIABLE
from podsteps.project import workspace
from podsteps.project.connections import resolve_connections, warn_about_unset_variables

SECRETS_BACKEND = "podsteps.local.secrets_backend.UnsetConnectionsBackend"
SECRETS_BACKEND_SETTINGS = ("AIRFLOW__SECRETS__BACKEND", "AIRFLOW__WORKERS__SECRETS_BACKEND")


@contextmanager
def run_services(warehouse_url: str) -> Iterator[None]:
    """Run the services, and export the connections as variables, so that no password is written to a file."""
    settings = workspace.read_settings()
    drinks_path = Path(path) if (path := settings.get("PODSTEPS_DEMO_DRINKS")) else None
    with serve(workspace.get_mail_directory(), drinks=drinks_path) as demo:
        service_urls = {
            workspace.WAREHOUSE_URL_VARIABLE: warehouse_url,
            "DEMO_API_URL": demo.api_url,
            "DEMO_MAIL_URL": f"smtp://127.0.0.1:{demo.smtp_port}?disable_tls=true",
        }
        _export_connections(settings | service_urls)
        yield


def _export_connections(settings: dict[str, str]) -> None:
    isolated = workspace.is_isolated()
    connections = resolve_connections(workspace.get_root(), settings, isolated=isolated)
    for name, fields in connections.fields.items():
        variable = f"AIRFLOW_CONN_{name.upper()}"
        if not (isolated and variable in settings):
            os.environ[variable] = json.dumps(fields)
    if connections.unset_variables:
        _block_connections(connections.unset_variables)


def _block_connections(unset_variables: dict[str, list[str]]) -> None:
    """Make the lookup of each connection in `unset_variables` fail, in this process and its children."""
    if any(os.environ.get(setting) for setting in SECRETS_BACKEND_SETTINGS):
        # Airflow takes only one custom backend, and the user's has precedence over connections.yaml.
        warn_about_unset_variables(unset_variables)
        return
    os.environ[SECRETS_BACKEND_SETTINGS[0]] = SECRETS_BACKEND
    os.environ[UNSET_CONNECTIONS_VARIABLE] = json.dumps(
        {name.upper(): variables for name, variables in unset_variables.items()}
    )
