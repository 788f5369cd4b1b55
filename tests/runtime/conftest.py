import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from podsteps.protocol import RECEIPT_VARIABLE, STORE_VARIABLE, Call
from podsteps.runtime.store import Store
from podsteps.task import Task


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return Store(str(tmp_path / "store"), tmp_path, Task("dag", "run", "task"))


@pytest.fixture
def stored_files(store):
    return lambda: [path for path in Path(store.location).rglob("*") if path.is_file()]


@pytest.fixture
def run_step(tmp_path, store):
    """Return a function that runs the function `step` of `source`, as a container does."""

    def run(source, call=None, env=None, **arguments):
        (tmp_path / "steps.py").write_text(source)
        receipt = tmp_path / "termination-log"
        call = call or Call("steps:step", arguments)
        command = (
            ["python", "-m", "podsteps.runtime", call] if isinstance(call, str) else call.build_command()
        )
        variables = {"PYTHONPATH": tmp_path, STORE_VARIABLE: store.location, RECEIPT_VARIABLE: receipt}
        process = subprocess.run(
            [sys.executable, *command[1:]],
            env=os.environ | variables | (env or {}),
            capture_output=True,
            text=True,
        )
        message = receipt.read_text() if receipt.exists() else ""
        fields = json.loads(message) if message.startswith("{") else {}
        return SimpleNamespace(
            **fields, termination_message=message, log=process.stdout, exit_code=process.returncode
        )

    return run
