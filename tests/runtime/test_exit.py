"""A built-in step exits without the interpreter's teardown. A user's step keeps it."""

import json

import pytest

from podsteps.protocol import Call

BUFFERED_FILE = """
import functools, gc, os
from podsteps.warehouse import steps

log = open(os.environ["LOG_PATH"], "w")

@functools.wraps(steps.read_api, assigned=["__module__"])
def step():
    log.write("buffered")
    return gc.get_threshold()[0]

del step.__wrapped__
"""
EXIT_HANDLER = """
import atexit
from podsteps.warehouse.steps import cursor as step

atexit.register(print, "the exit handler ran")
"""


@pytest.mark.parametrize("redacted_variables", [[], ["TOKEN"]])
def test_a_custom_step_keeps_finalizers_and_garbage_collection(run_step, tmp_path, redacted_variables):
    call = Call("steps:step", {}, redacted_variables=redacted_variables)
    result = run_step(BUFFERED_FILE, call, {"LOG_PATH": tmp_path / "log", "TOKEN": "hunter2"})
    assert result.value == 2000
    assert (tmp_path / "log").read_text() == "buffered"


@pytest.mark.parametrize("password", [None, "hunter2"])
def test_a_built_in_step_runs_exit_handlers_and_keeps_its_exit_code(run_step, password):
    call = Call("steps:step", {"table": "t"}, connections={"postgres": "CONNECTION"})
    connection = {"name": "postgres", "url": "not a URL", "password": password}
    result = run_step(EXIT_HANDLER, call, {"CONNECTION": json.dumps(connection)})
    assert (result.status, result.exit_code) == ("refused", 1)
    assert result.log.endswith("in its password.\nthe exit handler ran\n")


@pytest.mark.parametrize(("environment", "expected"), [({}, "20"), ({"OPENBLAS_THREAD_TIMEOUT": "28"}, "28")])
def test_the_blas_thread_timeout_is_only_a_default(run_step, environment, expected):
    source = "import os\ndef step(): return os.environ['OPENBLAS_THREAD_TIMEOUT']"
    assert run_step(source, env=environment).value == expected
