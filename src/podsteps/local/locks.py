"""File locks that serialize commands. The kernel releases a lock when its process exits."""

import fcntl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def acquire_file_lock(path: Path, wait_message: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock on `path`. Print `wait_message` if another process holds it."""
    with path.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if wait_message:
                print(wait_message, file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
