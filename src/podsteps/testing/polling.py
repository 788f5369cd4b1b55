"""Polls for a condition that another process brings about."""

import time
from collections.abc import Callable


def wait_until[T](predicate: Callable[[], T | None], timeout: float = 300, interval: float = 0.5) -> T:
    """Call `predicate` until it returns a truthy value.

    Args:
        predicate: A function without parameters.
        timeout: The maximum time to wait, in seconds.
        interval: The delay between calls, in seconds.

    Returns:
        The first truthy result of `predicate`.

    Raises:
        AssertionError: `timeout` expired.
    """
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        if time.monotonic() >= deadline:
            name = getattr(predicate, "__qualname__", repr(predicate))
            raise AssertionError(f"{name} still returned {result!r} after timeout={timeout} s.")
        time.sleep(interval)
    return result
