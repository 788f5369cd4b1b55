"""The result of a check, and a helper that runs the checked tools."""

import subprocess
from dataclasses import dataclass
from typing import Literal

COMMAND_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Finding:
    """The result of one check. Its field names are the keys of `podsteps doctor --json`."""

    state: Literal["ok", "note", "problem"]
    subject: str
    found: str
    advice: str | None = None

    def __str__(self) -> str:
        return f"{self.state:8}{self.subject}: {self.found}" + (
            f"\n{'':8}{self.advice}" if self.advice else ""
        )


def probe_command(*command: str) -> str | None:
    """Return the standard output of `command`, or None if it is not installed, fails or times out."""
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=COMMAND_TIMEOUT_SECONDS
        )
    except OSError, subprocess.SubprocessError:
        return None
    return result.stdout.strip()
