"""The kind cluster's Secrets: generated credentials, and the contents of `.env` and `connections.yaml`."""

import json
import os
import re
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from secrets import token_hex

from podsteps.deploy import kubectl
from podsteps.errors import PermanentError
from podsteps.project import workspace
from podsteps.project.connections import read_connections

POSTGRES_SECRET = "postgres"
KEYS_SECRET = "airflow-keys"

Secrets = dict[str, dict[str, str]]


def read_secrets(*names: str) -> Secrets:
    """Return the decoded data of each of the Secrets `names` that exists in Airflow's namespace."""
    response = kubectl.get("secrets", *names) or {"items": []}
    return {
        secret["metadata"]["name"]: {key: b64decode(value).decode() for key, value in secret["data"].items()}
        for secret in response.get("items", [response])
    }


def read_value(name: str, key: str) -> str:
    """Return the value of `key` in the Secret `name`."""
    if not (secrets := read_secrets(name)):
        raise PermanentError(f"The cluster has no Secret {name}. Run `make kind-up`.")
    return secrets[name][key]


def write_secrets(secrets: Secrets, namespaces: Mapping[str, str] = {}) -> None:
    """Create or update `secrets`, in Airflow's namespace unless `namespaces` has another for the name."""
    items = [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": namespaces.get(name, kubectl.AIRFLOW_NAMESPACE)},
            "data": {key: b64encode(text.encode()).decode() for key, text in values.items()},
        }
        for name, values in secrets.items()
    ]
    # Server-side, because a client-side apply copies the values into an annotation.
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()
    kubectl.run("apply", "--server-side", "--force-conflicts", "--filename=-", namespace=None, stdin=manifest)


def create_generated_secrets() -> None:
    """Generate the database passwords and Airflow's keys. Existing ones are kept."""
    existing = read_secrets(POSTGRES_SECRET, KEYS_SECRET)
    roles = ("POSTGRES", "AIRFLOW", "WRITER", "READER")
    passwords = existing.get(POSTGRES_SECRET) or {f"{role}_PASSWORD": token_hex(24) for role in roles}
    keys = existing.get(KEYS_SECRET) or {
        "connection": f"postgresql://airflow:{passwords['AIRFLOW_PASSWORD']}@postgres/airflow",
        "fernet-key": urlsafe_b64encode(os.urandom(32)).decode(),
        "api-secret-key": token_hex(32),
        "jwt-secret": token_hex(64),
        "admin-password": token_hex(12),
    }
    reader_url = f"postgresql://warehouse_reader:{passwords['READER_PASSWORD']}@postgres/warehouse"
    write_secrets({POSTGRES_SECRET: passwords, KEYS_SECRET: keys, "warehouse-reader": {"url": reader_url}})


def sync_project_secrets() -> None:
    """Write `.env` and `connections.yaml` to the cluster's Secrets.

    The process environment is ignored, because it may hold values that are not meant for a cluster.
    """
    env_file_variables = workspace.read_env_file()
    for name in env_file_variables:
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise PermanentError(
                f".env has the invalid variable name {name!r}. Use letters, digits and underscores."
            )
    password = read_value(POSTGRES_SECRET, "WRITER_PASSWORD")
    variables = env_file_variables | {
        workspace.WAREHOUSE_URL_VARIABLE: f"postgresql://warehouse_writer:{password}@postgres.{kubectl.AIRFLOW_NAMESPACE}/warehouse",
        "DEMO_API_URL": f"http://demo.{kubectl.AIRFLOW_NAMESPACE}:8000",
        "DEMO_MAIL_URL": f"smtp://demo.{kubectl.AIRFLOW_NAMESPACE}:1025?disable_tls=true",
    }
    connections = json.dumps(read_connections(workspace.get_root(), variables))
    write_secrets(
        {"airflow-connections": {"connections.json": connections}, "step-secrets": variables},
        namespaces={"step-secrets": kubectl.STEPS_NAMESPACE},
    )
    # A change to a pod makes the kubelet refresh its mounted Secrets now, and not within a minute or two.
    digest = sha256(connections.encode()).hexdigest()[:8]
    kubectl.run(
        "annotate", "pods", "--selector=tier=airflow", "--overwrite", f"podsteps/connections={digest}"
    )
