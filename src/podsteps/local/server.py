"""Runs Airflow's long-running components on the loopback interface.

`airflow standalone` would start log servers that listen on every address, and ignores a component's exit.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import psutil

from podsteps.errors import PermanentError
from podsteps.local import airflow
from podsteps.local.locks import acquire_file_lock
from podsteps.local.shared_code import create_child_python_path
from podsteps.project import workspace

USERNAME = "airflow"
AUTH_MANAGER = "airflow.api_fastapi.auth.managers.simple.simple_auth_manager.SimpleAuthManager"
COMPONENTS = {
    "api-server": [],
    "dag-processor": [],
    "scheduler": ["--skip-serve-logs"],
    "triggerer": ["--skip-serve-logs"],
}
SHUTDOWN_TIMEOUT_SECONDS = 10


@dataclass
class AirflowServer:
    url: str
    username: str
    password: str = field(repr=False)
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    def monitor_components(self, until: Callable[[], bool] = lambda: False) -> None:
        """Block until `until` returns True. Raise PermanentError if a component exits first."""
        while not until():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise PermanentError(f"Airflow's {name} has exited. Its log is in {_get_log_file()}")
            time.sleep(0.5)

    def is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/v2/monitor/health", trust_env=False).is_success
        return False

    def stop_components(self) -> None:
        """Stop the descendants too: workers and steps leave their parents' process group."""
        processes = []
        for component in self.processes.values():
            with suppress(psutil.NoSuchProcess):
                processes += [parent := psutil.Process(component.pid), *parent.children(recursive=True)]
        for send_signal in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    send_signal(process)
            _, processes = psutil.wait_procs(processes, timeout=SHUTDOWN_TIMEOUT_SECONDS)


@contextmanager
def run_server(port: int) -> Iterator[AirflowServer]:
    """Start the components, and yield once the API responds on `port`."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise PermanentError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None
    root, state_directory = workspace.get_root(), workspace.get_state_directory()
    with ExitStack() as stack:
        stack.enter_context(
            acquire_file_lock(state_directory / "ui.lock", "Waiting for another `podsteps ui` to end.")
        )
        print(f"Starting Airflow. Its log is in {_get_log_file()}", file=sys.stderr)
        server = AirflowServer(f"http://127.0.0.1:{port}", USERNAME, _ensure_password())
        environment = os.environ | _build_settings(port, server.url)
        environment["PYTHONPATH"] = create_child_python_path(root, state_directory)
        log = stack.enter_context(_get_log_file().open("w"))
        stack.callback(server.stop_components)
        for name, options in COMPONENTS.items():
            server.processes[name] = subprocess.Popen(
                [*airflow.COMMAND, name, *options],
                env=environment,
                cwd=root,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        server.monitor_components(until=server.is_ready)
        yield server


def _ensure_password() -> str:
    """Return the project's UI password, which is generated on first use."""
    if not (path := _get_passwords_file()).exists():
        path.touch(mode=0o600)
        path.write_text(json.dumps({USERNAME: secrets.token_urlsafe(12)}))
    return str(json.loads(path.read_text())[USERNAME])


def _build_settings(port: int, url: str) -> dict[str, str]:
    return {
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__API__WORKERS": "1",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "AIRFLOW__CORE__AUTH_MANAGER": AUTH_MANAGER,
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "false",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USERNAME}:admin",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(_get_passwords_file()),
        "AIRFLOW__CORE__PARALLELISM": "4",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "10",
        "AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK": "false",
    }


def _get_passwords_file() -> Path:
    return airflow.get_home_directory() / "passwords.json"


def _get_log_file() -> Path:
    return workspace.get_state_directory() / "ui.log"
