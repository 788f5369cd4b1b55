"""Runs the processes of a step as the containers of one pod.

The provider's operator builds the pod, reattaches to it after a worker's crash, defers, and kills it when its
task is cleared. Watching the pod and reading its log are implemented here. `tests/launchers/test_provider.py`
fails when the provider changes a method that this module depends on.
"""

import os
from contextlib import suppress
from typing import Any

from airflow.providers.cncf.kubernetes.utils.container import container_is_completed
from airflow.sdk import Context
from kubernetes.client import models as k8s
from kubernetes.client.exceptions import ApiException

from podsteps.errors import PodstepsError
from podsteps.k8s.deployment import Deployment
from podsteps.k8s.retries import retry_api_call
from podsteps.launchers.base import Launcher
from podsteps.launchers.kubernetes import spec
from podsteps.launchers.kubernetes.operator import PodOperator
from podsteps.launchers.kubernetes.pod_errors import PodTimeouts
from podsteps.launchers.kubernetes.redaction import add_redaction
from podsteps.launchers.kubernetes.watcher import PodWatcher
from podsteps.launchers.output import OutputParser
from podsteps.launchers.process import Process
from podsteps.protocol import BUILT_IN_IMAGE, Receipt

NAMESPACE_VARIABLE = "PODSTEPS_NAMESPACE"


class KubernetesLauncher(Launcher):
    """Sets attributes of `operator`, because the provider's methods take their input from there."""

    def __init__(self, operator: PodOperator, image_name: str) -> None:
        self._operator = operator
        self._image_name = image_name

    def launch(self, processes: list[Process], context: Context) -> Receipt:
        operator = self._operator
        operator.namespace = operator.namespace or os.environ[NAMESPACE_VARIABLE]
        deployment = retry_api_call(Deployment.read)(operator.client, operator.namespace)
        request = self._build_request(deployment, context)
        processes = add_redaction(processes, deployment.images.get(BUILT_IN_IMAGE))
        spec.add_containers(request, processes, deployment)
        watcher = self._create_or_reattach(request, context)
        if secret := spec.build_private_secret(watcher.pod, processes):
            self._create_secret(secret)
        return self._await_receipt(watcher, processes, should_defer=operator.deferrable)

    def resume(self, processes: list[Process], context: Context, event: dict[str, Any]) -> Receipt:
        try:
            pod = self._operator.pod = self._read_pod(event["name"], event["namespace"])
        except ApiException as error:
            if error.status != 404:
                raise
            raise PodstepsError(f"The pod {event['name']} was deleted before its receipt was read.") from None
        return self._await_receipt(self._create_watcher(pod), add_redaction(processes), should_defer=False)

    def kill(self) -> None:
        self._operator.kill_pod()

    def _build_request(self, deployment: Deployment, context: Context) -> Any:
        """Return the deployment's pod template with the operator arguments applied."""
        operator = self._operator
        operator.image = operator.image or deployment.get_image(self._image_name)
        operator.pod_template_dict = deployment.pod
        operator.active_deadline_seconds = operator.deadline_seconds
        operator.name = operator._set_name(operator.name)
        request = operator.build_pod_request_obj(context)
        self._set_resources(request, deployment)
        return request

    def _set_resources(self, pod: Any, deployment: Deployment) -> None:
        """Apply the deployment's defaults, then `container_resources`, then `cpu` and `memory`."""
        operator = self._operator
        defaults = deployment.pod["spec"]["containers"][0]["resources"]
        overrides = operator.container_resources or k8s.V1ResourceRequirements()
        requests, limits = dict(overrides.requests or {}), dict(overrides.limits or {})
        if operator.cpu:
            requests["cpu"] = str(operator.cpu)
        if operator.memory:
            requests["memory"] = limits["memory"] = str(operator.memory)
        if "memory" in requests:
            limits.setdefault("memory", requests["memory"])
        pod.spec.containers[0].resources = k8s.V1ResourceRequirements(
            requests=defaults["requests"] | limits | requests, limits=defaults["limits"] | limits
        )

    def _create_or_reattach(self, request: Any, context: Context) -> PodWatcher:
        """Reattach to an earlier try's pod only if it runs the same call. Never run two pods at once."""
        operator = self._operator
        while True:
            operator.pod = operator.get_or_create_pod(request, context)
            pod = self._read_pod(operator.pod.metadata.name, request.metadata.namespace)
            watcher = self._create_watcher(pod)
            is_same_call = (
                pod.metadata.annotations.get(spec.CALL_ANNOTATION)
                == request.metadata.annotations[spec.CALL_ANNOTATION]
            )
            if operator.pod is request or (
                is_same_call and not pod.metadata.deletion_timestamp and pod.status.phase != "Failed"
            ):
                operator.log.info("Pod %s runs the step, in %s", pod.metadata.name, operator.image)
                return watcher
            operator.log.info("Waiting for the deletion of pod %s, from an earlier try", pod.metadata.name)
            operator.pod_manager.delete_pod(pod)
            watcher.await_deletion()

    @retry_api_call
    def _read_pod(self, name: str, namespace: str) -> Any:
        return self._operator.hook.get_pod(name, namespace)

    @retry_api_call
    def _create_secret(self, secret: dict[str, Any]) -> None:
        try:
            self._operator.client.create_namespaced_secret(self._operator.namespace, secret)
        except ApiException as error:
            if error.status != 409:  # An earlier try created it.
                raise

    def _await_receipt(self, watcher: PodWatcher, processes: list[Process], should_defer: bool) -> Receipt:
        try:
            if should_defer:
                self._defer(watcher, processes)
            receipt = watcher.await_receipt(processes, OutputParser(self._operator.log))
        except PodstepsError:
            self._clean_up_pod(watcher.pod, has_failed=True)
            raise
        self._clean_up_pod(watcher.pod, has_failed=receipt.is_failure)
        return receipt

    def _defer(self, watcher: PodWatcher, processes: list[Process]) -> None:
        operator = self._operator
        # Start-up errors are diagnosed here, so the trigger only waits for the pod to terminate.
        watcher.await_container_start(
            processes[0].name if len(processes) > 1 else operator.base_container_name
        )
        operator.get_logs = operator.log_events_on_startup = False
        operator.startup_timeout_seconds = operator.deadline_seconds
        # Without a context the provider always defers. With one it would drop a finished pod's result.
        operator.invoke_defer_method()

    def _clean_up_pod(self, pod: Any, has_failed: bool) -> None:
        """Keep a failed pod for debugging, unless it might still start. No later try reattaches to it."""
        operator = self._operator
        action = operator.on_finish_action.value
        should_keep = action == "keep_pod" or (has_failed and action != "delete_pod")
        is_terminated = pod.status.phase == "Failed" or container_is_completed(
            pod, operator.base_container_name
        )
        with suppress(ApiException):
            if should_keep and is_terminated:
                operator.patch_already_checked(pod)
            else:
                operator.pod_manager.delete_pod(pod)

    def _create_watcher(self, pod: Any) -> PodWatcher:
        operator = self._operator
        timeouts = PodTimeouts(operator.startup_timeout_seconds, operator.schedule_timeout_seconds)
        return PodWatcher(operator.client, pod, timeouts)
