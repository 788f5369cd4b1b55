"""A timeout for a response that arrives too slowly. httpx limits only the time between two reads."""

import socket
from contextlib import suppress
from math import inf
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

MIN_PROGRESS_BYTES = 2**20


class Watchdog:
    """Within `with`, shuts the sockets down when `timeout` seconds pass without another MiB of response."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.is_expired = False
        self._sockets: list[socket.socket] = []
        self._deadline = inf
        self._lock, self._closed = Lock(), Event()
        # One thread for all requests: starting a timer for each would cost a third of a small request.
        Thread(target=self._watch_deadline, daemon=True).start()

    def __enter__(self) -> None:
        self.is_expired = False
        self._extend_deadline()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._deadline = inf

    def close(self) -> None:
        self._closed.set()

    def record_progress(self, byte_count: int) -> None:
        self._remaining_bytes -= byte_count
        if self._remaining_bytes <= 0:
            self._extend_deadline()

    def track_socket(self, event: str, details: dict[str, Any]) -> None:
        """Record each new socket. This is httpx's `trace` extension."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            open_sockets = [tracked for tracked in self._sockets if tracked.fileno() >= 0]
            self._sockets = [*open_sockets, details["return_value"].get_extra_info("socket")]
            if self.is_expired:
                self._shut_down_sockets()

    def _extend_deadline(self) -> None:
        self._remaining_bytes = MIN_PROGRESS_BYTES
        self._deadline = monotonic() + self.timeout

    def _watch_deadline(self) -> None:
        # A new deadline is always `timeout` away, so none can pass during a wait of at most that long.
        while not self._closed.wait(min(self.timeout, self._deadline - monotonic())):
            with self._lock:
                if self._deadline <= monotonic():
                    self._deadline = inf
                    self._shut_down_sockets()

    def _shut_down_sockets(self) -> None:
        self.is_expired = True
        for connection in self._sockets:
            with suppress(OSError):
                # The plain socket's method wakes the reader and does not change its TLS state.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
