"""Periodic progress reports on standard error."""

import sys
from threading import Event, Thread
from typing import Self

REPORT_INTERVAL_SECONDS = 5.0


class Progress:
    def __init__(self) -> None:
        self.table = ""
        self._stopped = Event()
        self.begin_activity("connecting")

    def begin_activity(self, activity: str) -> None:
        self._activity, self._row_count = activity, 0

    def add_rows(self, row_count: int) -> None:
        self._row_count += row_count

    def __enter__(self) -> Self:
        Thread(target=self._print_reports, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def _print_reports(self) -> None:
        while not self._stopped.wait(REPORT_INTERVAL_SECONDS):
            rows = f", {self._row_count:,} rows so far" if self._row_count else ""
            print(f"{self.table or 'Warehouse'}: {self._activity}{rows}", file=sys.stderr, flush=True)
