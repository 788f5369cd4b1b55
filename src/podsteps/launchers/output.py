"""Parses the output of a step's processes, for both launchers."""

from dataclasses import dataclass
from typing import Any

from podsteps.errors import PodstepsError
from podsteps.launchers.process import Process
from podsteps.protocol import RECEIPT_LOG_PREFIX, Receipt

# As in BashOperator.
SKIP_EXIT_CODE = 99


def has_receipt(termination_message: str | None) -> bool:
    """Return True if the runtime wrote `termination_message`. Kubernetes also puts its own errors there."""
    return (termination_message or "").startswith(('{"format":', RECEIPT_LOG_PREFIX))


@dataclass
class OutputParser:
    """Forwards output lines to `logger`, except for a receipt that is sent through the log."""

    logger: Any
    logged_receipt: str | None = None
    last_line: str = ""

    def handle_line(self, line: bytes) -> None:
        text = line.decode(errors="backslashreplace").rstrip("\r\n")
        if text.startswith(RECEIPT_LOG_PREFIX):
            self.logged_receipt = text.removeprefix(RECEIPT_LOG_PREFIX)
        elif text:
            self.logger.info("%s", text)
            self.last_line = text

    def get_receipt(self, process: Process, exit_code: int, termination_message: str | None) -> Receipt:
        """Return the receipt of `process`, which has exited. An external command has only its exit code."""
        if process.is_external:
            return self._build_exit_code_receipt(exit_code) if exit_code else Receipt()
        text = self.logged_receipt if termination_message == RECEIPT_LOG_PREFIX else termination_message
        if not text or not has_receipt(text):
            raise PodstepsError(f"The step exited with code {exit_code} and wrote no receipt.")
        return Receipt.from_json(text)

    def _build_exit_code_receipt(self, exit_code: int) -> Receipt:
        message = f"The command exited with code {exit_code}."
        if self.last_line:
            message += f" Its last line: {self.last_line[:500]}"
        return Receipt("skipped" if exit_code == SKIP_EXIT_CODE else "failed", message=message)
