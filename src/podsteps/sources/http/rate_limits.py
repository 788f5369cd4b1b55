"""Spaces the requests of all threads that share an API."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from time import monotonic, sleep

from podsteps.errors import PermanentError

UNIT_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
RATE = re.compile(rf"([\d.e-]+)(?:\s*/\s*({'|'.join(UNIT_SECONDS)}))?")


class RateLimiter:
    """Admits requests at even intervals. A burst could exceed the limit in one of the server's windows."""

    def __init__(self, rate_limit: float | str | None = None) -> None:
        self._interval = 0 if rate_limit is None else _parse_interval(rate_limit)
        self._next_request_at = self._paused_until = 0.0
        self._admission_lock, self._pause_lock = Lock(), Lock()

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Wait until a request is due. The next interval starts after the block, which may renew a token."""
        with self._admission_lock:
            while (delay := max(self._next_request_at, self._paused_until) - monotonic()) > 0:
                sleep(delay)
            yield
            self._next_request_at = monotonic() + self._interval

    def pause_requests(self, seconds: float) -> None:
        with self._pause_lock:
            self._paused_until = max(self._paused_until, monotonic() + seconds)


def _parse_interval(rate_limit: float | str) -> float:
    try:
        match = RATE.fullmatch(str(rate_limit))
        if match and float(match[1]) > 0:
            return UNIT_SECONDS[match[2] or "second"] / float(match[1])
    except ValueError:
        pass
    raise PermanentError(
        f"`rate_limit` is {rate_limit!r}. Pass a positive number of requests per second, "
        'or a rate such as "100/minute" or "5000/hour".'
    )
