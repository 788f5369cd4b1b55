"""Runs the Makefile, for the tests of its targets."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_make(target, directory=ROOT, check=True, **variables):
    """Run `target` as a user would, without the variables of the make process that started the tests."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "ARGS"))}
    command = ["make", target, *(f"{name}={value}" for name, value in variables.items())]
    process = subprocess.run(
        command, cwd=directory, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert not (check and process.returncode), process.stdout[-6000:]
    return process
