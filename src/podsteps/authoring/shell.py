"""The step that every image has: a command, in that image or any other, with input and output files."""

import re
from typing import Any

from airflow.sdk import literal

from podsteps.errors import PermanentError
from podsteps.launchers.process import Process
from podsteps.protocol import Call, is_reference
from podsteps.signatures import Parameter, Signature

SIGNATURE = Signature(
    name="shell",
    parameters=(
        Parameter("command"),
        *(
            Parameter(name, required=False, keyword_only=True)
            for name in ("args", "env", "inputs", "output", "container")
        ),
    ),
    doc="Run a command. It reads its `inputs` from its working directory, and writes its `output` there.",
)

# Exit at the first failure, also inside a pipeline if the shell has pipefail. One stream keeps line order.
PRELUDE = "(set -o pipefail) 2>/dev/null && set -o pipefail; set -e; exec 2>&1; "


def protect_command(arguments: dict[str, Any]) -> dict[str, Any]:
    """Validate `command` and exclude it from templating, so that no value can be injected as code."""
    command = arguments.get("command")
    argv: list[Any] = command if isinstance(command, list) else [command]
    if not argv or not all(isinstance(argument, str) for argument in argv):
        raise TypeError("A shell step's `command` must be a string or a list of strings, written in the DAG.")
    if any(re.search(r"\{\{\s*[A-Za-z_][\w.]*.*?}}", argument) for argument in argv):
        raise ValueError(
            "A shell step's `command` cannot be a template. "
            'Pass env={"DAY": "{{ day }}"}, and write "$DAY" in the command.'
        )
    if isinstance(arguments.get("args"), str):
        raise TypeError(f"A shell step's `args` must be a list: args=[{arguments['args']!r}]")
    return arguments | {"command": literal(command)}


def plan_command(arguments: dict[str, Any], secrets: list[str]) -> list[Process]:
    command = arguments["command"]
    argv = ["sh", "-c", PRELUDE + command, "sh"] if isinstance(command, str) else command
    processes = [
        Process(
            "command",
            [*argv, *map(str, arguments.get("args") or [])],
            env={name: str(value) for name, value in (arguments.get("env") or {}).items()},
            secrets=secrets,
            uses_working_directory=True,
            is_external=True,
            image=arguments.get("container"),
        )
    ]
    if inputs := arguments.get("inputs"):
        if not isinstance(inputs, dict) or not all(map(is_reference, inputs.values())):
            raise PermanentError(
                "`inputs` must map each file name to one file or table that another step returned."
            )
        processes.insert(0, _plan_file_transfer("fetch", "download_inputs", inputs=inputs))
    if output := arguments.get("output"):
        processes.append(_plan_file_transfer("collect", "collect_outputs", output=output))
    return processes


def _plan_file_transfer(container_name: str, function_name: str, **arguments: Any) -> Process:
    return Process(
        container_name,
        Call(f"podsteps.runtime.file_transfer:{function_name}", arguments).build_command(),
        uses_working_directory=True,
    )
