"""Isolates a project's tests from its real connections and secrets."""

import os
from pathlib import Path

from podsteps.project import workspace
from podsteps.project.connections import list_variables
from podsteps.protocol import ISOLATED_VARIABLE, STORE_VARIABLE

CREDENTIAL_PREFIXES = ("AIRFLOW_CONN_", "AIRFLOW_VAR_", "AIRFLOW__SECRETS__", "AWS_")
SYSTEM_VARIABLES = {"HOME", "PATH", "TMPDIR", "USER"}


def isolate_environment(root: Path) -> None:
    """Make this process and its children ignore the `.env` and the real connections of the project `root`."""
    # An editor or direnv may have exported .env already.
    names = {
        *workspace.read_env_file(root),
        *list_variables(root),
        workspace.WAREHOUSE_URL_VARIABLE,
        STORE_VARIABLE,
    }
    for name in os.environ.keys() - SYSTEM_VARIABLES:
        if name in names or name.startswith(CREDENTIAL_PREFIXES):
            del os.environ[name]
    os.environ.update({ISOLATED_VARIABLE: "1", "AWS_EC2_METADATA_DISABLED": "true"})
