"""Deletes expired pods in the steps' namespace, and runs a command in a new pod there."""

import json
import time
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any

from kubernetes.client import V1Pod
from kubernetes.client.exceptions import ApiException

from podsteps.errors import PodstepsError
from podsteps.k8s.client import create_client
from podsteps.k8s.deployment import Deployment
from podsteps.k8s.retries import retry_api_call
from podsteps.maintenance.history import Run
from podsteps.task import TASK_VARIABLE

TERMINAL_PHASES = ("Succeeded", "Failed")
POD_TIMEOUT_SECONDS = 3000
REQUEST_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 1


class StepPods:
    """The pods of the steps' namespace. It must be used from a pod whose service account may manage them."""

    def __init__(self, namespace: str) -> None:
        self._client = create_client()
        self._namespace = namespace

    def delete_expired(self, cutoff: datetime, retained_runs: Collection[Run]) -> str:
        """Delete the pods for which `has_expired` is true, and return a summary."""
        pods = self._call_api(self._client.list_namespaced_pod, label_selector="app=step").items
        names = [pod.metadata.name for pod in pods if has_expired(pod, cutoff, retained_runs)]
        for name in names:
            self._delete_pod(name)
        return f"removed pods: {len(names)}"

    def run_command(self, *command: str) -> str:
        """Run `command` in a pod that has a step's access to the store, and return its output."""
        manifest = self._call_api(Deployment.read, self._client).build_pod("upkeep-", command)
        manifest["spec"]["activeDeadlineSeconds"] = POD_TIMEOUT_SECONDS
        # Not retried: with a generated name, the request is not idempotent.
        name = self._client.create_namespaced_pod(
            self._namespace, manifest, _request_timeout=REQUEST_TIMEOUT_SECONDS
        ).metadata.name
        try:
            status = self._await_termination(name)
            output: str = self._call_api(self._client.read_namespaced_pod_log, name).strip()
        finally:
            self._delete_pod(name)
        if status.phase == "Failed":
            raise PodstepsError(f"Pod {name} failed: {output or status}")
        return output

    def _await_termination(self, name: str) -> Any:
        """Return the pod's status once it has a terminal phase."""
        deadline = time.monotonic() + POD_TIMEOUT_SECONDS
        while True:
            status = self._call_api(self._client.read_namespaced_pod, name).status
            if status.phase in TERMINAL_PHASES:
                return status
            if time.monotonic() > deadline:
                raise PodstepsError(f"Pod {name} did not finish in {POD_TIMEOUT_SECONDS} seconds: {status}")
            time.sleep(POLL_INTERVAL_SECONDS)

    def _delete_pod(self, name: str) -> None:
        try:
            self._call_api(self._client.delete_namespaced_pod, name)
        except ApiException as error:
            if error.status != 404:
                raise

    @retry_api_call
    def _call_api(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        return function(*arguments, self._namespace, _request_timeout=REQUEST_TIMEOUT_SECONDS, **options)


def has_expired(pod: V1Pod, cutoff: datetime, retained_runs: Collection[Run]) -> bool:
    """Return True if `pod` has terminated, was created before `cutoff`, and is not of a retained run.

    A terminated pod of a retained run may hold a receipt that its task has not read yet.
    """
    variables = {variable.name: variable.value for variable in pod.spec.containers[0].env or []}
    task = json.loads((variables.get(TASK_VARIABLE) or "{}").replace("$$", "$"))
    return (
        pod.status.phase in TERMINAL_PHASES
        and pod.metadata.creation_timestamp < cutoff
        and (task.get("dag_id"), task.get("run_id")) not in retained_runs
    )
