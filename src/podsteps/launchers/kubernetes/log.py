"""Reads a container's log. The provider repeats or drops lines when it reconnects."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

from kubernetes.client.exceptions import ApiException
from urllib3.exceptions import ReadTimeoutError

from podsteps.k8s.retries import retry_api_call
from podsteps.launchers.output import OutputParser

CONNECT_TIMEOUT_SECONDS = 30
READ_TIMEOUT_SECONDS = 300


class LogReader:
    """Passes each line of one container's log to `parser` exactly once, however often the log is read."""

    def __init__(self, client: Any, pod: Any, container: str, parser: OutputParser) -> None:
        self._client, self._parser = client, parser
        self._request = {
            "name": pod.metadata.name,
            "namespace": pod.metadata.namespace,
            "container": container,
        }
        self._last_timestamp = b""
        self._lines_at_last_timestamp = 0

    @retry_api_call
    def read_new_lines(self, follow: bool) -> None:
        """Read the log from its start, and skip the lines that were handled before."""
        try:
            response = self._client.read_namespaced_pod_log(
                **self._request,
                follow=follow,
                timestamps=True,
                _preload_content=False,
                _request_timeout=(CONNECT_TIMEOUT_SECONDS, READ_TIMEOUT_SECONDS),
            )
        except ApiException as error:
            if error.status in (400, 404):  # The container or the pod is gone. Its status has the reason.
                return
            raise
        with suppress(ReadTimeoutError) if follow else nullcontext(), response:
            self._handle_new_lines(_iterate_lines(response, is_complete=not follow))

    def _handle_new_lines(self, timestamped_lines: Iterator[bytes]) -> None:
        duplicate_count, is_caught_up = self._lines_at_last_timestamp, not self._last_timestamp
        for timestamped_line in timestamped_lines:
            timestamp, _, line = timestamped_line.partition(b" ")
            is_same_timestamp = timestamp == self._last_timestamp
            if not is_caught_up and (
                timestamp < self._last_timestamp or (is_same_timestamp and duplicate_count > 0)
            ):
                duplicate_count -= is_same_timestamp
                continue
            is_caught_up = True
            self._lines_at_last_timestamp = self._lines_at_last_timestamp + 1 if is_same_timestamp else 1
            self._last_timestamp = timestamp
            self._parser.handle_line(line)


def _iterate_lines(response: Any, is_complete: bool) -> Iterator[bytes]:
    """Yield the lines of `response`. Unless `is_complete`, leave an unterminated line to the next read."""
    pending = bytearray()
    for chunk in response.stream(amt=None):
        pending += chunk
        if b"\n" in chunk:
            *lines, remainder = bytes(pending).split(b"\n")
            yield from lines
            pending = bytearray(remainder)
    if pending and is_complete:
        yield bytes(pending)
