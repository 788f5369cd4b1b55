"""Starts an image's worker process, sends it calls, and restarts it after a crash."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from tempfile import mkdtemp
from typing import Any

import pytest

from podsteps.errors import unknown
from podsteps.local import environments
from podsteps.local.shared_code import create_lib_path
from podsteps.project import workspace
from podsteps.testing.steps.proxies import Serializer

__tracebackhide__ = True

# Not -m: the requests refer to the module by its name, so it must not be `__main__`.
WORKER_SCRIPT = "from podsteps.testing.steps.worker import main; main()"
POLL_INTERVAL_SECONDS = 0.2
EXIT_TIMEOUT_SECONDS = 5


class RemoteError(Exception):
    """The `__cause__` of a step's exception. Its message is the traceback in the worker.

    Not a note on the exception, which `pytest.raises(match=...)` would search too.
    """


class StepProcess:
    """The worker of one image. It starts on the first call, and again on the first call after it exits."""

    def __init__(self, image_directory: Path, state_directory: Path) -> None:
        self.name = image_directory.name
        self._image_directory = image_directory
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PODSTEPS_HOME", str(state_directory))
            environments.prepare_environments([image_directory])
            self._bin_directory = (environments.get_environments_directory() / self.name).resolve() / "bin"
        self._lib_path = create_lib_path(image_directory.parents[1], state_directory)
        output_directory = Path(mkdtemp(dir=state_directory))
        self._stdout_path, self._stderr_path = output_directory / "stdout", output_directory / "stderr"
        self._serializer = Serializer(self)
        self._lock = threading.Lock()  # Arrow may read a result's batches from several threads.
        self._worker: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        """Return `function(*arguments, **keywords)` as evaluated in the worker, or raise its exception."""
        # Outside the lock, because an argument may be a generator that calls this worker.
        payload = self._serializer.dump((function, arguments, keywords))
        with self._lock:
            outcome, result_payload, traceback_text = self._send_request(payload)
        result = self._serializer.load(result_payload)
        if outcome == "raise":
            raise result from RemoteError(f"in the process of images/{self.name}\n{traceback_text}")
        return result

    def stop(self, timeout: float = EXIT_TIMEOUT_SECONDS) -> int | None:
        """Stop the worker, killing it after `timeout` seconds. Return its exit code, or None without one."""
        worker, self._worker = self._worker, None
        if worker is None:
            return None
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            return worker.wait(timeout)
        worker.kill()
        return worker.wait()

    def _start_worker(self) -> subprocess.Popen[bytes]:
        self._connection, worker_end = multiprocessing.Pipe()
        # -P: the working directory is not on sys.path. -u: all output is written before the response.
        python: list[str | Path] = [self._bin_directory / "python", "-P", "-u", "-X", "faulthandler"]
        with worker_end, self._stdout_path.open("ab") as stdout, self._stderr_path.open("ab") as stderr:
            return subprocess.Popen(
                [*python, "-c", WORKER_SCRIPT, str(worker_end.fileno()), self._image_directory],
                env=self._build_environment(),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=[worker_end.fileno()],
            )

    def _build_environment(self) -> dict[str, str]:
        return os.environ | {
            "PATH": f"{self._bin_directory}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PYTHONPATH": f"{self._image_directory}{os.pathsep}{self._lib_path}",
            "PYTHONUTF8": "1",
        }

    def _send_request(self, payload: bytes) -> Any:
        request_context = self._build_environment(), Path.cwd(), self._take_released_keys()
        if self._worker is None or self._worker.poll() is not None:
            self.stop()
            self._worker = self._start_worker()
        try:
            self._connection.send((payload, *request_context))
            while (response := self._receive_message(self._worker))[0] == "import":
                self._connection.send(_can_import(response[1]))
        except EOFError, ConnectionError:
            response = None
        except BaseException:  # Ctrl-C or a test's timeout: the late response would answer the next request.
            self.stop(timeout=0)
            self._forward_output()
            raise
        if response is None:
            cause = _format_exit_code(self.stop() or 0)
            message = f"The process of images/{self.name} {cause} during the call. The next call restarts it."
            pytest.fail(f"{message}\n{self._forward_output()}")
        self._forward_output()
        return response

    def _take_released_keys(self) -> list[str]:
        keys = self._serializer.released_keys
        return [keys.pop() for _ in range(len(keys))]  # The garbage collector may append meanwhile.

    def _receive_message(self, worker: subprocess.Popen[bytes]) -> Any:
        # EOF alone does not reveal a crash: a process that the step forked keeps the connection open.
        while not self._connection.poll(POLL_INTERVAL_SECONDS):
            if worker.poll() is not None:
                raise EOFError
        return self._connection.recv()

    def _forward_output(self) -> str:
        """Move the worker's output to the streams that pytest captures, and return the text of stderr."""
        for path, stream in ((self._stdout_path, sys.stdout), (self._stderr_path, sys.stderr)):
            if text := path.read_bytes().decode(errors="replace"):
                path.write_bytes(b"")
                stream.write(text)
        return text


class StepModules:
    """Returns a proxy for an image's `steps` module when it is called with the image's name."""

    def __init__(self, project_root: Path, state_directory: Path) -> None:
        self._images = {image.name: image for image in workspace.list_step_images(project_root)}
        self._state_directory = state_directory
        self._processes: dict[str, StepProcess] = {}

    def __call__(self, image: str) -> Any:
        if image not in self._images:
            pytest.fail(unknown("image", image, self._images))
        if image not in self._processes:
            self._processes[image] = StepProcess(self._images[image], self._state_directory)
        return self._processes[image].call(import_module, "steps")

    def close(self) -> None:
        """Stop all workers."""
        for process in self._processes.values():
            process.stop()


def _can_import(import_name: str) -> bool:
    try:
        resolve_name(import_name)
    except Exception:  # A module of lib/ can raise anything on import.
        return False
    return True


def _format_exit_code(exit_code: int) -> str:
    if exit_code < 0:
        return f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with code {exit_code}"
