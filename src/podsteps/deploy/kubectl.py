"""Runs kubectl with the context of the project's kind cluster, never with the current context."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import IO, Any

from podsteps.errors import PermanentError

CLUSTER = "podsteps"
CONTEXT = f"kind-{CLUSTER}"
AIRFLOW_NAMESPACE = "airflow"
STEPS_NAMESPACE = "steps"


def build_command(namespace: str | None = AIRFLOW_NAMESPACE) -> list[str]:
    if not shutil.which("kubectl"):
        raise PermanentError("kubectl is not installed. See https://kubernetes.io/docs/tasks/tools/")
    return ["kubectl", "--context", CONTEXT, *(["--namespace", namespace] if namespace else [])]


def run(
    *arguments: str,
    namespace: str | None = AIRFLOW_NAMESPACE,
    stdin: bytes | IO[bytes] = b"",
    stdout: IO[bytes] | None = None,
) -> str:
    """Run kubectl with `arguments`. Return its standard output, or write that to the file `stdout`."""
    input_option: dict[str, Any] = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
    result = subprocess.run(
        [*build_command(namespace), *arguments],
        stdout=stdout or subprocess.PIPE,
        stderr=subprocess.PIPE,
        **input_option,
    )
    if result.returncode:
        raise _build_error(arguments[0], result.stderr.decode(errors="replace"))
    return (result.stdout or b"").decode()


def get(*arguments: str, namespace: str = AIRFLOW_NAMESPACE) -> Any:
    """Return the parsed JSON of `kubectl get`, or None if the resource does not exist."""
    return json.loads(
        run("get", *arguments, "--ignore-not-found", "--output=json", namespace=namespace) or "null"
    )


@contextmanager
def forward_port(service: str, port: int, namespace: str = AIRFLOW_NAMESPACE) -> Iterator[int]:
    """Forward a free loopback port to `port` of `service`, and yield the local port."""
    arguments = [
        *build_command(namespace),
        "port-forward",
        "--address=127.0.0.1",
        f"service/{service}",
        f":{port}",
    ]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout
        try:
            line = process.stdout.readline()
            if not (match := re.match(r"Forwarding from 127\.0\.0\.1:(\d+)", line)):
                raise _build_error("port-forward", line + process.stdout.read())
            # kubectl prints a line for each connection, and would block on a full pipe.
            Thread(target=process.stdout.read, daemon=True).start()
            yield int(match[1])
        finally:
            process.terminate()


def _build_error(subcommand: str, output: str) -> PermanentError:
    hint = "Run `make kind-up && skaffold dev` first, or check the cluster with `podsteps doctor`."
    return PermanentError(f"kubectl {subcommand} failed: {output.strip()}\n{hint}")
