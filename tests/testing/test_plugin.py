"""Where the pytest plugin is active, and what it imports."""

import os
import subprocess
import sys

import pytest

from podsteps.testing import wait_until

INACTIVE_TEST = """
import os, sys
import pytest

def test_inactive(request):
    assert os.environ["AWS_REGION"] == "eu-north-1"
    assert not {"AIRFLOW_HOME", "PODSTEPS_ISOLATED"} & os.environ.keys()
    assert not {"podsteps.testing.fixtures", "yaml"} & sys.modules.keys()
    with pytest.raises(pytest.FixtureLookupError):
        request.getfixturevalue("warehouse")
"""
ACTIVE_TEST = """
import os, sys
from podsteps.testing import CommandResult, Database, RunResult, wait_until

def test_active(project_root, podsteps):
    assert project_root.name == "project"
    assert not {"AWS_REGION", "SHOP_KEY"} & os.environ.keys()
    assert not {"airflow", "httpx", "kubernetes", "pandas", "psycopg", "pyarrow"} & sys.modules.keys()
"""
SHARED_CODE_FILES = {
    "lib/money.py": "from dataclasses import dataclass\n\n@dataclass\nclass Money:\n    cents: int\n",
    "plugins/task_names.py": "FIRST = 'start'\n",
    "images/shop/steps.py": "from lib.money import Money\n\ndef get_price():\n    return Money(5)\n",
    "dags/shop.py": """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from lib.money import Money
from task_names import FIRST

with DAG("shop"):
    EmptyOperator(task_id=FIRST) >> EmptyOperator(task_id=Money.__name__)
""",
    "tests/test_shop.py": """
from lib.money import Money

def test_dag(dag_bag, edges):
    assert dag_bag.import_errors == {}
    assert edges("shop") == {("start", "Money")}

def test_step(steps):
    price = steps("shop").get_price()
    assert (type(price), price) == (Money, Money(5))
""",
}


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def assert_pytest_passes(working_directory, *arguments):
    environment = os.environ | {"AWS_REGION": "eu-north-1", "SHOP_KEY": "exported"}
    del environment["AIRFLOW_HOME"], environment["PODSTEPS_ISOLATED"]
    process = subprocess.run(
        [sys.executable, "-P", "-m", "pytest", "-p", "no:hypothesispytest", *arguments],
        cwd=working_directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "project"
    write_files(root, {".env": "SHOP_KEY=real\n", "dags/.keep": "", "images/.keep": ""})
    return root


def test_the_plugin_does_nothing_outside_a_project(tmp_path):
    write_files(tmp_path, {"test_inactive.py": INACTIVE_TEST})
    assert_pytest_passes(tmp_path)


@pytest.mark.parametrize(
    ("working_directory", "arguments"),
    [(".", []), ("tests/unit", []), ("..", ["project/tests/unit/test_active.py::test_active"])],
)
def test_the_plugin_finds_the_project_and_imports_no_slow_library(project, working_directory, arguments):
    write_files(project, {"tests/unit/test_active.py": ACTIVE_TEST})
    assert_pytest_passes(project / working_directory, *arguments)


def test_dags_steps_and_tests_import_the_projects_shared_code(project, project_root):
    requirements = project_root.glob("images/warehouse/requirements.*")
    write_files(project, SHARED_CODE_FILES | {f"images/shop/{p.name}": p.read_text() for p in requirements})
    assert_pytest_passes(project)


def test_wait_until_returns_the_first_truthy_result_or_times_out():
    results = [None, [], "ready"]
    assert wait_until(lambda: results.pop(0), interval=0) == "ready"
    with pytest.raises(AssertionError, match=r"list still returned \[\] after timeout=0.01 s"):
        wait_until(list, timeout=0.01, interval=0)
