"""Tracks a pod through the watch API. The provider polls instead, at intervals of one or two seconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kubernetes.watch import Watch

from podsteps.errors import PodstepsError
from podsteps.k8s.retries import retry_api_call
from podsteps.launchers.kubernetes import pod_errors
from podsteps.launchers.kubernetes.log import LogReader
from podsteps.launchers.output import OutputParser, has_receipt
from podsteps.launchers.process import Process
from podsteps.protocol import Receipt

WATCH_TIMEOUT_SECONDS = 10
REQUEST_TIMEOUT_SECONDS = 3 * WATCH_TIMEOUT_SECONDS


@dataclass
class PodWatcher:
    client: Any
    pod: Any  # The latest version that was received.
    timeouts: pod_errors.PodTimeouts

    def __post_init__(self) -> None:
        self._events: Iterator[Any] = iter(())
        self._is_deleted = False

    def await_receipt(self, processes: list[Process], parser: OutputParser) -> Receipt:
        """Stream the log of each container in order, and return the receipt of the last that ran."""
        containers = [*(process.name for process in processes[:-1]), self.pod.spec.containers[0].name]
        for container, process in zip(containers, processes, strict=True):
            self.await_container_start(container)
            self._stream_log(container, parser)
            terminated = self._get_state(container).terminated
            if terminated.exit_code and (process.is_external or not has_receipt(terminated.message)):
                self._raise_if_killed(container)
            receipt = parser.get_receipt(process, terminated.exit_code, terminated.message)
            if receipt.status != "done":
                break
        return receipt

    def await_container_start(self, container: str) -> None:
        while not (state := self._get_state(container)) or state.waiting:
            if self.pod.status.phase == "Failed":
                raise pod_errors.get_termination_error(self.pod, container) or PodstepsError(
                    f"The pod {self.pod.metadata.name} failed before its container {container!r} started."
                )
            self.timeouts.check_pod(self.pod)
            self._await_update()

    def await_deletion(self) -> None:
        while not self._is_deleted:
            self._refresh_pod()

    def _stream_log(self, container: str, parser: OutputParser) -> None:
        """Pass the log of `container` to `parser`, until the container has terminated."""
        reader = LogReader(self.client, self.pod, container, parser)
        while not self._get_state(container).terminated:
            # The kubelet also ends a stream when it rotates the log, or after hours.
            reader.read_new_lines(follow=True)
            self._await_update()
        reader.read_new_lines(follow=False)

    def _raise_if_killed(self, container: str) -> None:
        # The status has the reason for a kill only once the whole pod has terminated.
        while self.pod.status.phase not in ("Failed", "Succeeded") and len(self.pod.spec.containers) == 1:
            self._await_update()
        if error := pod_errors.get_termination_error(self.pod, container):
            raise error

    def _get_state(self, container: str) -> Any:
        return pod_errors.get_container_state(self.pod, container)

    def _await_update(self) -> None:
        if self._is_deleted:
            raise pod_errors.get_deletion_error(self.pod)
        self._refresh_pod()

    @retry_api_call
    def _refresh_pod(self) -> None:
        """Wait for the next watch event. If the watch has ended, list the pod and start a new watch."""
        if event := next(self._events, None):
            self.pod, self._is_deleted = event["object"], event["type"] == "DELETED"
            return
        request = {
            "namespace": self.pod.metadata.namespace,
            "field_selector": f"metadata.name={self.pod.metadata.name}",
            "_request_timeout": REQUEST_TIMEOUT_SECONDS,
        }
        pod_list = self.client.list_namespaced_pod(**request)
        self.pod, self._is_deleted = next(iter(pod_list.items), self.pod), not pod_list.items
        self._events = Watch().stream(
            self.client.list_namespaced_pod,
            **request,
            resource_version=pod_list.metadata.resource_version,
            timeout_seconds=WATCH_TIMEOUT_SECONDS,
        )
