import ast
import json
import math
import sys
from pathlib import Path

import psutil
import pytest

from podsteps.launchers.standby import INTERPRETER, Standby
from podsteps.local import preload
from podsteps.protocol import RECEIPT_VARIABLE, STORE_VARIABLE, Call
from podsteps.testing.polling import wait_until

pytestmark = [
    pytest.mark.xdist_group("local"),
    pytest.mark.skipif(sys.platform != "linux", reason="Steps are prestarted only on Linux."),
]


@pytest.fixture
def start_standby(tmp_path):
    """A function that writes steps.py, and returns a `Standby` whose process has started."""
    env = {"PATH": str(Path(sys.executable).parent), "PYTHONPATH": str(tmp_path), "TZ": "UTC"}
    standby = Standby([*INTERPRETER, preload.__name__, str(tmp_path / "steps.py")], env, tmp_path, math.inf)

    def write_steps_and_start(source):
        (tmp_path / "steps.py").write_text(source)
        standby.start_next_process()
        return standby

    yield write_steps_and_start
    standby.stop_process()


def run_step(standby, **arguments):
    """Call `steps.step` in the waiting process, and return the receipt."""
    receipt_file = standby.directory / "receipt"
    env = standby.env | {RECEIPT_VARIABLE: str(receipt_file), STORE_VARIABLE: str(standby.directory)}
    with standby.run_command(Call("steps:step", arguments).build_command(), env, standby.directory) as child:
        print(child.stdout.read())
    return json.loads(receipt_file.read_text())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            '"""Doc."""\nimport os\nimport numpy\nfrom podsteps import Skip',
            "import numpy\nfrom podsteps import Skip",
        ),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport numpy", ""),
        ("import pyarrow.compute\nimport settings\nimport numpy", "import pyarrow.compute"),
        ("import numpy, polars", ""),
        ("from .numpy import array", ""),
    ],
)
def test_only_the_leading_library_imports_are_preloaded(source, expected):
    assert "\n".join(map(ast.unparse, preload.find_library_imports(source.encode()))) == expected


def test_each_step_has_its_own_process_and_random_state(start_standby):
    standby = start_standby("import numpy.random\ndef step():\n    return numpy.random.rand()")
    assert run_step(standby)["value"] != run_step(standby)["value"]


def test_a_step_that_changes_after_the_start_runs_as_changed(start_standby, tmp_path):
    standby = start_standby("import msgspec\ndef step():\n    return 'old'")
    process = psutil.Process(standby._process.pid)
    wait_until(lambda: any("msgspec" in region.path for region in process.memory_maps()), interval=0.01)
    (tmp_path / "steps.py").write_text("def step():\n    return 'changed'")
    assert run_step(standby)["value"] == "changed"


def test_a_step_gets_a_call_larger_than_the_pipe_and_an_empty_stdin(start_standby):
    standby = start_standby("import sys\ndef step(text):\n    return [text.count('é'), sys.stdin.read()]")
    assert run_step(standby, text="é\n" * 20_000)["value"] == [20_000, ""]


def test_a_failed_import_is_reported_as_in_a_new_process(start_standby, tmp_path):
    (tmp_path / "pandas.py").write_text(
        "import sys\nsys.tries = getattr(sys, 'tries', 0) + 1\nraise OSError(sys.tries)"
    )
    assert run_step(start_standby("import pandas"))["message"] == "OSError: 1"


def test_a_command_that_needs_another_start_up_is_declined(start_standby, tmp_path):
    standby, command = start_standby(""), Call("steps:step", {}).build_command()
    assert standby.run_command(command, standby.env | {"OMP_NUM_THREADS": "1"}, tmp_path) is None
    assert standby.run_command(command, standby.env | {"TZ": "Europe/Oslo"}, tmp_path) is None
    assert standby.run_command(command, {"PATH": standby.env["PATH"]}, tmp_path) is None
    assert standby.run_command(command, standby.env, tmp_path.parent) is None
    assert standby.run_command(["sh", "-c", "true"], standby.env, tmp_path) is None


def test_a_waiting_process_exits_at_the_end_of_its_input(start_standby):
    process = start_standby("")._process
    assert (process.communicate()[0], process.returncode) == (b"", 0)


def test_a_run_prestarts_the_steps_without_own_variables_and_leaves_no_process(run, read_output, podsteps):
    assert run("start_up").state == "success"
    assert read_output("start_up", "get_main_module") == [preload.__name__] * 2
    assert read_output("start_up", "with_variables") == "podsteps.runtime"
    assert psutil.Process(podsteps._process.pid).children() == []
