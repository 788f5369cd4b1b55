"""Exclusive locks. PostgreSQL queues every new reader behind a request for one, so each wait is short."""

import time
from collections.abc import Callable
from itertools import count

from podsteps.errors import PodstepsError
from podsteps.warehouse.database import Database, LockTimeoutError, translate_errors

# For all the exclusive locks of one attempt. Autovacuum releases its lock after one second.
ACQUIRE_TIMEOUT_SECONDS = 1.5
# For any other lock, while the exclusive ones are held.
HOLDING_TIMEOUT_SECONDS = 0.3
RETRY_TIMEOUT_SECONDS = 600.0
MAX_RETRY_DELAY_SECONDS = 5.0


class ExclusiveLocks:
    """Runs the statements of one attempt that take exclusive locks, under one shared timeout."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._remaining_seconds = ACQUIRE_TIMEOUT_SECONDS

    def execute_statement(self, statement: str) -> None:
        self._set_timeout(self._remaining_seconds)
        start = time.monotonic()
        self._database.execute(statement)
        self._remaining_seconds -= time.monotonic() - start
        self._set_timeout(HOLDING_TIMEOUT_SECONDS)

    def _set_timeout(self, seconds: float) -> None:
        self._database.execute(f"set local lock_timeout = {max(1, int(seconds * 1000))}")  # 0 is no timeout.


def retry_lock_timeouts[Result](database: Database, action: Callable[[], Result]) -> Result:
    """Run `action` in a savepoint, whose rollback after a timeout releases the locks that it took."""
    deadline, attempts = time.monotonic() + RETRY_TIMEOUT_SECONDS, count(1)
    while True:
        try:
            with translate_errors("The warehouse"), database.connection.transaction():
                return action()
        except LockTimeoutError as error:
            if time.monotonic() >= deadline:
                raise PodstepsError(
                    f"{error} Retried for {RETRY_TIMEOUT_SECONDS:g} seconds. "
                    "Look for a long or idle transaction in pg_stat_activity."
                ) from None
        time.sleep(min(next(attempts) / 2, MAX_RETRY_DELAY_SECONDS))
