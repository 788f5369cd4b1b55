"""How a `steps.py` that imports the built-in steps is read, by a DAG and by the runtime."""

import inspect
import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from podsteps import Connection
from podsteps.authoring.inputs import get_load_parameter
from podsteps.authoring.steps import Image
from podsteps.protocol import RECEIPT_VARIABLE, Call
from podsteps.signatures import read_steps
from podsteps.warehouse import steps as built_in_steps

CURRENT_STEPS = Path(__file__).parents[2] / "images/warehouse/steps.py"
# The file that the first release copied into each project.
V1_STEPS = Path(__file__).with_name("steps-v1.py.txt")
STAR_IMPORT = "from podsteps.warehouse.steps import *\n"
LOCAL_LOAD = "def load(path: str): ...\n"


@pytest.fixture
def parse(tmp_path):
    def parse_source(source):
        (tmp_path / "steps.py").write_text(source)
        return read_steps(tmp_path / "steps.py")

    return parse_source


def test_a_star_import_has_the_steps_that_python_imports(parse):
    functions = [name for name in built_in_steps.__all__ if inspect.isfunction(getattr(built_in_steps, name))]
    assert sorted(parse(STAR_IMPORT)) == sorted(functions)


def test_a_project_adds_its_own_steps(parse):
    assert list(parse(STAR_IMPORT + "def vacuum(): ...\n")) == [*parse(STAR_IMPORT), "vacuum"]


def test_the_last_binding_of_a_name_wins(parse):
    assert parse(STAR_IMPORT + LOCAL_LOAD)["load"].text == "load(path: str)"
    assert parse(LOCAL_LOAD + STAR_IMPORT)["load"] == parse(STAR_IMPORT)["load"]


def test_steps_can_be_imported_by_name(parse):
    steps = parse("from podsteps.warehouse.steps import Data, cursor as get_cursor, load as _load, load_all")
    assert {name: signature.name for name, signature in steps.items()} == {
        "get_cursor": "get_cursor",
        "load_all": "load_all",
    }


def test_other_imports_are_not_steps(parse):
    assert parse("from podsteps.warehouse import load\nfrom json import *") == {}


def test_a_type_alias_is_resolved_in_the_file_that_uses_it(parse):
    steps = parse(STAR_IMPORT + "type Data = int\ndef count(data: Data): ...")
    assert steps["count"].parameters[0].annotation == "int"
    assert "RecordBatchReader" in steps["load"].parameters[0].annotation


def test_reading_the_built_in_steps_imports_no_data_library():
    code = f"""
import pathlib, sys
from podsteps.signatures import read_steps
assert "podsteps.warehouse" not in sys.modules
assert "load" in read_steps(pathlib.Path({str(CURRENT_STEPS)!r}))
assert not {{"numpy", "psycopg", "pyarrow"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("source", [CURRENT_STEPS, V1_STEPS], ids=["current", "v1"])
class TestProjectFile:
    @pytest.fixture
    def directory(self, source, tmp_path):
        shutil.copy(source, tmp_path / "steps.py")
        return tmp_path

    def test_the_loads_are_recognized(self, directory):
        steps = read_steps(directory / "steps.py")
        parameters = [get_load_parameter(steps[name]) for name in ("load", "load_all", "cursor")]
        assert parameters == ["data", "tables", None]

    def test_a_misspelt_option_fails_when_the_dag_is_imported(self, directory):
        with pytest.raises(TypeError, match=r"no argument 'timezone'\. Did you mean 'time_zone'\?"):
            Image(directory).load("a.csv", table="t", timezone="UTC")

    def test_the_runtime_loads_with_the_signature_that_the_dag_read(self, directory, warehouse_url, query):
        (directory / "a.csv").write_text("title,\nid,day\n7,01/02/2024\n")
        arguments = {"data": "a.csv", "table": "t", "header_line": "2", "date_order": "dmy"}
        call = Call("steps:load", arguments, read_steps(directory / "steps.py")["load"].text)
        call.connections["postgres"] = "CONNECTION"
        environment = {
            "CONNECTION": json.dumps(asdict(Connection("postgres", warehouse_url))),
            RECEIPT_VARIABLE: str(directory / "receipt.json"),
            "PODSTEPS_STORE": str(directory / "store"),
        }
        command = [sys.executable, "-m", "podsteps.runtime", call.to_json()]
        subprocess.run(command, cwd=directory, env=os.environ | environment, check=True)
        assert query("select id, day::text from t") == [(7, "2024-02-01")]
