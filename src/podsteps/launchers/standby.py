"""Starts a step's subprocess before its task, so that its imports overlap with Airflow's work."""

import json
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# The start of a step's command line. The module and its arguments follow.
INTERPRETER = ["python", "-P", "-u", "-m"]
# Neither the interpreter's start-up nor a preloaded module reads variables with these prefixes.
LATE_VARIABLE_PREFIXES = ("PODSTEPS_", "AWS_")


def start_subprocess(
    command: list[str], env: dict[str, str], directory: Path, stdin: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """Start `command` in a new process group, with stdout and stderr in one pipe."""
    return subprocess.Popen(
        command,
        env=env,
        cwd=directory,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


@dataclass
class Standby:
    """Keeps one process ready for the next step of an image. Each process runs at most one step."""

    command: list[str]  # Reads the JSON `[[module, *arguments], variables]` from stdin, and runs the module.
    env: dict[str, str]
    directory: Path
    remaining_steps: float  # The number of processes still to start. It is infinite for a fan-out.
    _process: subprocess.Popen[bytes] | None = None

    def start_next_process(self) -> None:
        self._process = None
        if self.remaining_steps > 0:
            self.remaining_steps -= 1
            self._process = start_subprocess(self.command, self.env, self.directory, subprocess.PIPE)

    def run_command(
        self, command: list[str], env: dict[str, str], directory: Path
    ) -> subprocess.Popen[bytes] | None:
        """Run `command` in the waiting process and return it. Return None if a new process would differ."""
        process = self._process
        added_variables = dict(env.items() - self.env.items())
        if not (
            process
            and process.stdin
            and command[: len(INTERPRETER)] == INTERPRETER
            and directory == self.directory
            and self.env.items() <= env.items()
            and all(name.startswith(LATE_VARIABLE_PREFIXES) for name in added_variables)
        ):
            return None
        self.start_next_process()
        # If an import has crashed the process, the launcher reports its exit code.
        with suppress(BrokenPipeError), process.stdin as stdin:
            stdin.write(json.dumps([command[len(INTERPRETER) :], added_variables]).encode() + b"\n")
        return process

    def stop_process(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


# By image directory. Only `podsteps run` adds entries.
STANDBYS: dict[Path, Standby] = {}
