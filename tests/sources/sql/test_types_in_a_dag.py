"""Database types pass from a step that returns `read_sql`, through the store, to `warehouse.load`."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
STEPS = """
import pyarrow as pa

from podsteps import Connection
from podsteps.sources.sql import read_sql


def extract(table: str, postgres: Connection) -> pa.RecordBatchReader:
    return read_sql(postgres, f"table {table}")
"""
DAG = """
from airflow.sdk import DAG

from podsteps import image

shop, warehouse = image("shop"), image("warehouse")

with DAG("copy"):
    warehouse.load(shop.extract("north"), "copied")
    warehouse.load(shop.extract.expand(table=["north", "south"]), "gathered")
"""
TYPES_QUERY = """
    select string_agg(format_type(atttypid, atttypmod), ', ' order by attnum)
    from pg_attribute where attrelid = %s::regclass and attnum > 0
"""


@pytest.fixture(scope="module")
def podsteps(podsteps_in, tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    # With the same requirements, both images share one environment.
    for name in ("warehouse", "shop"):
        shutil.copytree(ROOT / "images/warehouse", project / "images" / name)
    (project / "images/shop/steps.py").write_text(STEPS)
    (project / "dags").mkdir()
    (project / "dags/copy_tables.py").write_text(DAG)
    shutil.copy(ROOT / "connections.yaml", project)
    return podsteps_in(project)


def test_types_reach_the_warehouse(run, query):
    query(
        "create table north (id uuid, details jsonb, price numeric(10,2), quantity smallint, tags text[]);"
        "create table south (id uuid, details jsonb, price numeric(12,2), quantity integer, tags text[]);"
        "insert into north values (gen_random_uuid(), '{\"a\": 1.10}', 2.5, 1, '{x}');"
        "insert into south values (gen_random_uuid(), '[]', 1e9, 70000, '{}')"
    )
    assert run("copy").state == "success"
    assert query(TYPES_QUERY, ["copied"]) == [("uuid, jsonb, numeric(10,2), smallint, text[]",)]
    assert query(TYPES_QUERY, ["gathered"]) == [("uuid, jsonb, numeric(12,2), integer, text[]",)]
    assert query("table copied") == query("table north")
    assert query("table gathered order by id") == query("table north union table south order by id")
