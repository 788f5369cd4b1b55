"""Runs a step without a cluster, in its image's own environment."""

import logging
import os
import re
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL
from tempfile import TemporaryDirectory
from typing import Any

from airflow.sdk import Context

from podsteps import redaction
from podsteps.errors import PermanentError, PodstepsError
from podsteps.launchers.base import Launcher
from podsteps.launchers.output import OutputParser
from podsteps.launchers.process import Process
from podsteps.launchers.standby import STANDBYS, start_subprocess
from podsteps.protocol import (
    DEBUG_VARIABLE,
    ENVIRONMENTS_VARIABLE,
    ISOLATED_VARIABLE,
    LAUNCHER_VARIABLE,
    LIB_PATH_VARIABLE,
    RECEIPT_VARIABLE,
    STORE_VARIABLE,
    Receipt,
)

# Receives the output of steps.
STEP_LOGGER = logging.getLogger("airflow.task.step")

# As in a pod, a step sees only the secrets that it names. These configure the terminal and the network.
INHERITED_VARIABLES = re.compile(
    rf"HOME|TMPDIR|TERM|SSL_CERT_\w+|\w+_CA_BUNDLE|(?i:(https?|all|no)_proxy)|AWS_EC2_\w+|{DEBUG_VARIABLE}"
)


@dataclass
class SubprocessLauncher(Launcher):
    image_directory: Path
    deadline_seconds: int
    _child: subprocess.Popen[bytes] | None = None

    def launch(self, processes: list[Process], context: Context) -> Receipt:
        parser = OutputParser(STEP_LOGGER)
        project_directory = self.image_directory.parents[1]
        with TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
            working_directory = Path(temporary_directory, "work")
            working_directory.mkdir()
            for process in processes:
                receipt_file = Path(temporary_directory, process.name)
                receipt_file.touch()
                environment = self._build_environment(process) | {RECEIPT_VARIABLE: str(receipt_file)}
                directory = working_directory if process.uses_working_directory else project_directory
                if process.image:
                    STEP_LOGGER.info(
                        "With no cluster, the command runs on this machine and not in %s.", process.image
                    )
                exit_code = self._run_command(_build_command(process), environment, directory, parser)
                receipt = parser.get_receipt(process, exit_code, receipt_file.read_text())
                if receipt.status != "done":
                    break
        return receipt

    def resume(self, processes: list[Process], context: Context, event: dict[str, Any]) -> Receipt:
        """Raise, because this launcher ignores `deferrable`: only a pod can have been deferred on."""
        raise PermanentError(
            f"The task was deferred with {LAUNCHER_VARIABLE}=pod, and cannot resume as a subprocess. "
            "Clear the task."
        )

    def kill(self) -> None:
        """Kill the step's process group."""
        if self._child:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, SIGKILL)

    def _build_environment(self, process: Process) -> dict[str, str]:
        return {
            **build_image_environment(self.image_directory),
            **({} if process.is_external else _get_storage_settings(process)),
            **process.env,
            **process.private_env,
            **{name: _get_secret(name) for name in process.secrets},
        }

    def _run_command(
        self, command: list[str], env: dict[str, str], directory: Path, parser: OutputParser
    ) -> int:
        if os.environ.get(DEBUG_VARIABLE):
            return subprocess.call(command, env=env, cwd=directory)
        try:
            standby = STANDBYS.get(self.image_directory)
            child = standby.run_command(command, env, directory) if standby else None
            child = self._child = child or start_subprocess(command, env, directory)
        except OSError as error:
            raise PermanentError(f"Cannot start {command[0]!r}: {error.strerror}.") from None
        with child, ThreadPoolExecutor(2) as executor:
            # With a timeout, `wait` would poll at intervals of 50 ms.
            exit_code = executor.submit(self._await_exit, executor.submit(child.wait))
            try:
                for line in child.stdout or ():
                    parser.handle_line(line)
                return exit_code.result()
            finally:
                self.kill()

    def _await_exit(self, exit_code: Future[int]) -> int:
        """Return the child's exit code, and kill its descendants, as the exit of a container does."""
        try:
            return exit_code.result(self.deadline_seconds)
        except TimeoutError:
            raise PodstepsError(
                f"The step was stopped at its deadline of {self.deadline_seconds} s."
            ) from None
        finally:
            self.kill()


def build_image_environment(image_directory: Path) -> dict[str, str]:
    """Return the variables that all steps of the image have."""
    bin_directory = Path(os.environ[ENVIRONMENTS_VARIABLE], image_directory.name, "bin")
    if not bin_directory.is_dir():
        raise PermanentError(f"images/{image_directory.name} has no environment. Run `podsteps prepare`.")
    return {
        **{name: value for name, value in os.environ.items() if INHERITED_VARIABLES.fullmatch(name)},
        "PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{image_directory}{os.pathsep}{os.environ[LIB_PATH_VARIABLE]}",
        "PYTHONUTF8": "1",
        "TZ": "UTC",
    }


def _build_command(process: Process) -> list[str]:
    if not process.needs_redaction:
        return process.command
    return redaction.wrap_command(process.command, process.secrets, [sys.executable], redaction.__file__)


def _get_storage_settings(process: Process) -> dict[str, str]:
    store = os.environ[STORE_VARIABLE]
    aws_settings = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    return {STORE_VARIABLE: store} | (
        aws_settings if process.is_built_in or store.startswith("s3://") else {}
    )


def _get_secret(name: str) -> str:
    if name not in os.environ:
        hint = (
            f'Tests do not read .env. Pass environment={{"{name}": ...}} to `run`.'
            if os.environ.get(ISOLATED_VARIABLE)
            else f"Add a line {name}=... to .env."
        )
        raise PermanentError(f"The step needs the secret {name}. {hint}")
    return os.environ[name]
