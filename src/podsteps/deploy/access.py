"""Reads the warehouse, task outputs and mail sink of the kind cluster, for `--cluster`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from podsteps.deploy import api, kubectl, secrets
from podsteps.errors import PermanentError
from podsteps.k8s.deployment import CONFIG_MAP_NAME, Deployment
from podsteps.local.instances import InstanceOutput
from podsteps.protocol import Reference

# Copies one stored file to stdout, after the store has validated its reference.
COPY_FILE_SCRIPT = """
import json, pathlib, shutil, sys
from podsteps.errors import PodstepsError
from podsteps.runtime.store import Store
try:
    shutil.copyfileobj(Store.from_environment(pathlib.Path()).open(json.load(sys.stdin)), sys.stdout.buffer)
except PodstepsError as error:
    sys.exit(str(error))
"""


@contextmanager
def open_warehouse() -> Iterator[str]:
    """Forward a port to the warehouse, and yield its URL with the writer role."""
    password = secrets.read_value(secrets.POSTGRES_SECRET, "WRITER_PASSWORD")
    with kubectl.forward_port("postgres", 5432) as port:
        # The port-forward is already encrypted, and kubectl exits when PostgreSQL resets a TLS connection.
        yield f"postgresql://warehouse_writer:{password}@127.0.0.1:{port}/warehouse?sslmode=disable"


def get_latest_outputs(dag_id: str, task_id: str) -> list[InstanceOutput]:
    """Return the output of each instance of `task_id`, in the latest run where it returned a value."""
    with api.connect_to_airflow() as airflow:
        airflow.get("dags", dag_id, "tasks", task_id)
        entries_path = ("dags", dag_id, "dagRuns", "~", "taskInstances", task_id, "xcomEntries")
        if not (entries := airflow.list_all("xcom_entries", *entries_path, xcom_key="return_value")):
            return []
        run_id = max(entries, key=lambda entry: entry["timestamp"])["run_id"]
        instances_path = ("dags", dag_id, "dagRuns", run_id, "taskInstances")
        return_values = {
            tuple(instance_key.values()): airflow.get(
                *instances_path, task_id, "xcomEntries", "return_value", **instance_key, stringify=False
            )["value"]
            for instance_key in (_get_instance_key(entry) for entry in entries if entry["run_id"] == run_id)
        }
        states = {
            tuple(_get_instance_key(instance).values()): instance["state"]
            for instance in airflow.list_all("task_instances", *instances_path, task_id=task_id)
        }
    return [
        InstanceOutput(states[key], return_values.get(key))
        for key in sorted(states, key=lambda key: (len(key), key))
    ]


def _get_instance_key(item: dict[str, Any]) -> dict[str, Any]:
    """Return the fields that identify one instance of a task, from a task instance or its XCom entry."""
    return {name: item[name] for name in ("region_id", "region_index", "map_index") if name in item}


def download_reference(reference: Reference, target: Path) -> None:
    with run_idle_step_pod() as pod, target.open("wb") as file:
        arguments = ("exec", "--stdin", pod, "--", "python", "-c", COPY_FILE_SCRIPT)
        kubectl.run(
            *arguments, namespace=kubectl.STEPS_NAMESPACE, stdin=json.dumps(reference).encode(), stdout=file
        )


def fetch_mail() -> list[dict[str, Any]]:
    with kubectl.forward_port("demo", 8000) as port:
        return list(httpx.get(f"http://127.0.0.1:{port}/mail", trust_env=False).raise_for_status().json())


def fetch_deployment() -> Deployment:
    """Return the deployed pod template and step images."""
    if not (config_map := kubectl.get("configmap", CONFIG_MAP_NAME, namespace=kubectl.STEPS_NAMESPACE)):
        raise PermanentError("Nothing is deployed on the cluster. Run `skaffold dev`.")
    return Deployment.parse(config_map["data"])


@contextmanager
def run_idle_step_pod(command: Sequence[str] = ("sleep", "3600")) -> Iterator[str]:
    """Run `command` in a pod with a step's mounts, and yield its name. Only pods can access the store."""
    pod = fetch_deployment().build_pod("show-", command)
    del pod["metadata"]["labels"]  # Selectors for steps must not match it.
    pod["spec"]["terminationGracePeriodSeconds"] = 0
    run_kubectl = partial(kubectl.run, namespace=kubectl.STEPS_NAMESPACE)
    name = run_kubectl("create", "--filename=-", "--output=name", stdin=json.dumps(pod).encode()).strip()
    try:
        run_kubectl("wait", "--for=condition=Ready", "--timeout=120s", name)
        yield name
    finally:
        run_kubectl("delete", "--wait=false", name)
