"""Imports from `dags/`, `plugins/` and `lib/`."""

import json

import pytest

pytestmark = pytest.mark.xdist_group("local")


def test_list_imports_shared_code(podsteps):
    descriptions = {
        dag["dag_id"]: dag["description"] for dag in json.loads(podsteps("list", "--json").stdout)["dags"]
    }
    assert descriptions["shared_imports"] == "north NOK 100 200"


def test_run_loads_plugins_and_a_step_imports_from_lib(run, read_output):
    assert run("shared_imports").state == "success"
    assert read_output("shared_imports", "echo_text") == "NORTH NOK 100 200"
    assert read_output("shared_imports", "call_shared_code") == [300, 300]
