"""Runs the `podsteps` command for a test, on real Airflow."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from podsteps.demo.mail import Mail


@dataclass
class CommandResult:
    """The result of one command.

    Attributes:
        exit_code: 0 on success, and 1 on any failure.
        stdout: The standard output.
        stderr: The standard error.
    """

    exit_code: int
    stdout: str
    stderr: str


@dataclass
class RunResult:
    """The result of one DAG run.

    Attributes:
        state: "success" or "failed".
        tasks: The task instances, as `podsteps run --json` prints them.
        output: The progress messages and the steps' output.
        mail: The emails that the run sent, oldest first.
    """

    state: str
    tasks: list[dict[str, Any]]
    output: str
    mail: list[Mail]

    @property
    def states(self) -> dict[str, str]:
        """The state of each task, by task id."""
        return {task["task_id"]: task["state"] for task in self.tasks}

    def task(self, task_id: str) -> dict[str, Any]:
        """Return the only item of `tasks` with `task_id`.

        Raises:
            ValueError: The run has no such task, or several instances of it.
        """
        instances = [task for task in self.tasks if task["task_id"] == task_id]
        if len(instances) != 1:
            raise ValueError(f"The run has {len(instances)} instances of task_id={task_id!r}, expected 1.")
        return instances[0]


class CommandRunner:
    """The `podsteps` command in one project. A long-lived process runs every call.

    Attributes:
        root: The project's directory.
        home: The state directory, which replaces the project's `.podsteps/`.
    """

    def __init__(self, root: Path, home: Path, environment: Mapping[str, object]) -> None:
        self.root, self.home = root, home
        self._environment = {"PODSTEPS_HOME": home, **environment}
        self._process: subprocess.Popen[str] | None = None

    def __call__(self, *arguments: object, **environment: object) -> CommandResult:
        """Run one command. The test fails if the command crashes.

        Args:
            *arguments: The command line after `podsteps`.
            **environment: Variables to set for this command only.

        Returns:
            The exit code and the output.
        """
        stdout_path, stderr_path = self.home / "stdout", self.home / "stderr"
        stdout_path.write_text("")
        stderr_path.write_text("")
        process = self._process = self._process or self._start_server(stdout_path, stderr_path)
        assert process.stdout
        request = [arguments, {**os.environ, **self._environment, **environment}]
        print(json.dumps(request, default=str), file=process.stdin, flush=True)
        if not (response := process.stdout.readline()):
            self.stop()
            pytest.fail(stderr_path.read_text())
        stderr = stderr_path.read_text()
        print(stderr)  # pytest shows it if the test fails.
        return CommandResult(int(response), stdout_path.read_bytes().decode(), stderr)

    def stop(self) -> None:
        """Stop the process. The next command starts a new one."""
        if self._process:
            self._process.communicate()
            self._process = None

    def _start_server(self, stdout_path: Path, stderr_path: Path) -> subprocess.Popen[str]:
        with stderr_path.open("a") as stderr:
            return subprocess.Popen(
                # -P: as for the installed command, the working directory is not on sys.path.
                [sys.executable, "-P", "-m", "podsteps.testing.command_server", stdout_path],
                cwd=self.root,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
