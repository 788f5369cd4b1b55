"""Checks the kubectl context, and the health of what is deployed on kind."""

from collections.abc import Iterator
from typing import Any

import httpx

from podsteps.deploy import access, api, kind, kubectl
from podsteps.deploy.doctor.findings import Finding, probe_command
from podsteps.errors import PodstepsError
from podsteps.project import workspace

STARTUP_REASONS = ("ContainerCreating", "PodInitializing")


def run_checks() -> Iterator[Finding]:
    contexts = probe_command("kubectl", "config", "get-contexts", "--output=name") or ""
    if kubectl.CONTEXT not in contexts.split():
        yield Finding("note", "cluster", f"there is no context {kubectl.CONTEXT}", "Run `make kind-up`.")
        return
    yield _check_context()
    if probe_command(*kubectl.build_command(None), "get", "--raw=/readyz", "--request-timeout=20s") != "ok":
        advice = "Start Docker and run `make kind-up`. If that fails, `make kind-down` first."
        yield Finding("problem", "cluster", "does not respond", advice)
        return
    if not (pods := kubectl.get("pods")) or not pods["items"]:
        yield Finding("note", "cluster", "nothing is deployed", "Run `skaffold dev`.")
        return
    yield from _check_project()
    pod_findings = [finding for pod in pods["items"] if (finding := _check_pod(pod))]
    yield from pod_findings or [Finding("ok", "pods", "all ready, and none has restarted")]
    if not any(finding.state == "problem" for finding in pod_findings):
        yield from _check_airflow()


def _check_context() -> Finding:
    if (current := probe_command("kubectl", "config", "current-context")) == kubectl.CONTEXT:
        return Finding("ok", "kubectl context", current)
    advice = f"podsteps never uses it. For your own commands: kubectl config use-context {kubectl.CONTEXT}"
    return Finding("note", "kubectl context", current or "none", advice)


def _check_project() -> Iterator[Finding]:
    if not (root := workspace.find_root()):
        return
    if (owner := kind.get_owning_project()) and owner.resolve() != root.resolve():
        yield Finding(
            "problem",
            "cluster",
            f"belongs to {owner}",
            "Work in that directory, or run `make kind-down kind-up` here.",
        )
        return
    try:
        deployed = access.fetch_deployment().images
    except PodstepsError as error:
        yield Finding("problem", "step images", "not deployed", str(error))
        return
    if missing := [
        directory.name for directory in workspace.list_step_images() if directory.name not in deployed
    ]:
        yield Finding("problem", "step images", f"not deployed: {', '.join(missing)}", "Run `skaffold dev`.")


def _check_pod(pod: dict[str, Any]) -> Finding | None:
    name, status = pod["metadata"]["name"], pod["status"]
    # A worker runs one task, which reports the worker's failures.
    if status["phase"] == "Succeeded" or "airflow-worker" in pod["metadata"].get("labels", {}):
        return None
    containers = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    command = f"kubectl --context {kubectl.CONTEXT} --namespace {kubectl.AIRFLOW_NAMESPACE}"
    subject, describe_advice = f"pod {name}", f"For the cause, run: {command} describe pod {name}"
    for container in containers:
        reason = container["state"].get("waiting", {}).get("reason")
        if container["restartCount"]:
            cause = container.get("lastState", {}).get("terminated", {}).get("reason", "unknown")
            description = (
                f"restarts of {container['name']}: {container['restartCount']} (last cause: {cause})"
            )
            advice = f"For the cause, run: {command} logs {name} --container {container['name']} --previous"
            return Finding("note" if container["ready"] else "problem", subject, description, advice)
        if reason and reason not in STARTUP_REASONS:
            return Finding("problem", subject, reason, describe_advice)
    if not containers or not all(container["ready"] for container in containers):
        return Finding("problem", subject, "not ready", f"It may still be starting. {describe_advice}")
    return None


def _check_airflow() -> Iterator[Finding]:
    try:
        with api.connect_to_airflow() as airflow:
            health, errors = (
                airflow.get("monitor", "health"),
                airflow.list_all("import_errors", "importErrors"),
            )
    except (PodstepsError, httpx.TransportError) as error:
        yield Finding("problem", "Airflow", "does not respond", str(error))
        return
    unhealthy = [
        name for name, component in health.items() if component and component.get("status") == "unhealthy"
    ]
    if unhealthy:
        advice = "Read the logs of its pod, and check that Docker has free CPU and memory."
        yield Finding("problem", "Airflow", f"unhealthy: {', '.join(unhealthy)}", advice)
    else:
        yield Finding("ok", "Airflow", "healthy")
    for import_error in errors:
        yield Finding(
            "problem", f"dags/{import_error['filename']}", "cannot be loaded", "`podsteps list` shows why."
        )
