"""Prints the tasks' progress and output, and records their errors."""

import io
import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from traceback import format_exception, format_exception_only
from typing import Any, TextIO
from uuid import UUID

import structlog
from airflow.listeners import hookimpl
from airflow.sdk._shared.secrets_masker import redact
from airflow.sdk.exceptions import AirflowException

from podsteps.formatting import format_task_name
from podsteps.launchers.subprocess import STEP_LOGGER

# Airflow imports a DAG file under the second name.
TASK_LOGGERS = ("airflow.task.operators", "unusual_prefix_", STEP_LOGGER.name)


class ProgressReporter(io.TextIOBase):
    """An Airflow listener, and the stream that tasks print to."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._partial_line = ""
        self.task_errors: dict[UUID, str] = {}

    @contextmanager
    def capture_task_output(self, title: str) -> Iterator[None]:
        """Print `title`, then forward the tasks' stdout and log records to the terminal."""
        print(title, file=self._terminal)
        # Airflow's operators log through structlog, and steps and most DAG files through logging.
        processors, handler = structlog.get_config()["processors"], logging.StreamHandler(self)
        handler.addFilter(lambda record: record.name.startswith(TASK_LOGGERS))
        processors.insert(0, self._forward_log_event)
        logging.getLogger().addHandler(handler)
        try:
            with redirect_stdout(self):
                yield
        finally:
            processors.remove(self._forward_log_event)
            logging.getLogger().removeHandler(handler)

    def write(self, text: str) -> int:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            print(f"    {redact(line)}", file=self._terminal)
        return len(text)

    def _forward_log_event(self, logger: Any, level: str, event: dict[str, Any]) -> dict[str, Any]:
        if str(getattr(logger, "name", "")).startswith(TASK_LOGGERS):
            print(event["event"], file=self)
        return event

    @hookimpl
    def on_task_instance_running(self, task_instance: Any) -> None:
        # Airflow has just replaced the handler, with one that would let the run continue.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try_suffix = f", try {task_instance.try_number}" if task_instance.try_number > 1 else ""
        print(
            f"  {format_task_name(task_instance.task_id, task_instance.map_index)}{try_suffix}",
            file=self._terminal,
        )

    @hookimpl
    def on_task_instance_failed(self, task_instance: Any, error: Any) -> None:
        if isinstance(error, KeyboardInterrupt):  # Airflow treats it as a task failure, and would retry.
            raise error
        if not isinstance(error, BaseException):
            return
        if isinstance(error, AirflowException):
            message = str(error)
        else:
            self.write("".join(format_exception(error, limit=-3)))
            message = "".join(format_exception_only(error)).strip()
        self.task_errors[task_instance.id] = str(redact(message))
