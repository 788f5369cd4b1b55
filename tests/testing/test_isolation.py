"""The tests of a new project get nothing from its .env."""

import os
import subprocess
import sys

from podsteps.project.init import create_project

STEPS = """

def purge(shop: Connection) -> None:
    import psycopg

    with psycopg.connect(shop.url) as session:
        session.execute("delete from orders")


def measure(shop_key: Secret) -> int:
    return len(shop_key)
"""
DAG = """
from airflow.sdk import DAG
from podsteps import image

steps = image("warehouse")
with DAG("shop"):
    for name in ("shop", "literal", "exported"):
        steps.purge.override(task_id=name)(shop=name)
    steps.measure()
"""
TESTS = """
import os

def test_supplied(run, warehouse):
    warehouse.query("create table orders as select 1")
    supplied = {"SHOP_URL": warehouse.url, "AIRFLOW_CONN_LITERAL": warehouse.url, "SHOP_KEY": "test-key"}
    states = run("shop", environment=supplied).states
    assert states == {"shop": "success", "literal": "success", "exported": "failed", "measure": "success"}
    assert warehouse.query("table orders") == []

def test_not_supplied(run):
    result = run("shop")
    assert set(result.states.values()) == {"failed"}
    assert 'environment={"AIRFLOW_CONN_SHOP": URL}' in result.task("shop")["error"]
    assert "Tests do not read .env" in result.task("measure")["error"]
    assert not {"SHOP_KEY", "AWS_ACCESS_KEY_ID"} & os.environ.keys()
"""


def test_a_projects_tests_get_only_what_they_supply(tmp_path, warehouse_url, query):
    query("create table orders as select 1")
    create_project(tmp_path)
    for name, text in {
        ".env": f"SHOP_URL={warehouse_url}\nSHOP_KEY=from-the-env-file\n",
        "connections.yaml": f"shop: ${{SHOP_URL}}\nliteral: {warehouse_url}\n",
        "images/warehouse/steps.py": "\nfrom podsteps import Secret\n" + STEPS,
        "dags/shop.py": DAG,
        "tests/pipelines/test_shop.py": TESTS,
    }.items():
        with (tmp_path / name).open("a") as file:
            file.write(text)
    exported = {
        "SHOP_KEY": "from-the-env-file",
        "AIRFLOW_CONN_EXPORTED": warehouse_url,
        "AWS_ACCESS_KEY_ID": "id",
    }
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "tests/pipelines/test_shop.py"],
        cwd=tmp_path,
        env=os.environ | exported | {"PODSTEPS_ISOLATED": ""},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert query("table orders") == [(1,)]
