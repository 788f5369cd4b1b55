"""The assets and the summary that a task reports for a receipt, with and without a deferral."""

import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from podsteps.protocol import Receipt

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.

LOADED, UNCHANGED = {"rows": 2, "has_no_new_files": False}, {"rows": 0, "has_no_new_files": True}


@pytest.fixture
def warehouse_steps(project, monkeypatch):
    from airflow.sdk import DAG

    from podsteps.authoring.steps import Image

    monkeypatch.setenv("AIRFLOW_CONN_POSTGRES", "postgres://unused.invalid/warehouse")
    with DAG("outlets"):
        yield Image(project / "images/warehouse")


@pytest.fixture(params=["execute", "trigger_reentry"])
def finish_task(request):
    """`finish_task(call, result)` returns the context of a try of `call` whose step returned `result`."""
    from airflow.sdk.execution_time.context import OutletEventAccessors

    def run_try(call, result, try_number=1):
        task, xcoms = call.operator.prepare_for_execution(), {}
        task._launcher = SimpleNamespace(
            launch=lambda *_: Receipt(value=result), resume=lambda *_: Receipt(value=result)
        )
        identity = {"dag_id": "outlets", "task_id": task.task_id, "run_id": "manual", "map_index": -1}
        context = {
            "task": task,
            "ti": SimpleNamespace(**identity, try_number=try_number, xcom_push=xcoms.__setitem__),
            "dag_run": SimpleNamespace(logical_date=None),
            "outlet_events": OutletEventAccessors(),
            "xcoms": xcoms,
        }
        actual = task.execute(context) if request.param == "execute" else task.trigger_reentry(context, {})
        assert actual == result
        return context

    return run_try


def get_outlet_names(context):
    return [outlet.name for outlet in context["task"].outlets]


def test_a_load_announces_its_table_only_if_it_had_a_new_file(warehouse_steps, finish_task):
    call = warehouse_steps.load("drop/*.csv", "orders")
    assert get_outlet_names(finish_task(call, UNCHANGED)) == []
    context = finish_task(call, LOADED)
    assert (get_outlet_names(context), context["xcoms"]["summary"]["rows"]) == (["orders"], 2)


def test_a_retry_announces_the_files_that_an_earlier_try_committed(warehouse_steps, finish_task):
    call = warehouse_steps.load("drop/*.csv", "orders")
    assert get_outlet_names(finish_task(call, UNCHANGED | {"repeated": True}, try_number=2)) == ["orders"]
    assert get_outlet_names(finish_task(call, UNCHANGED, try_number=2)) == []


def test_load_all_announces_table_by_table(warehouse_steps, finish_task):
    call = warehouse_steps.load_all({"Orders": "a/*.csv", "returns": "b/*.csv"})
    assert get_outlet_names(finish_task(call, [UNCHANGED, LOADED])) == ["returns"]
    assert get_outlet_names(finish_task(call, [LOADED, UNCHANGED])) == ["Orders"]


@pytest.mark.parametrize(("schema", "alias_name"), [("raw", "raw.*"), ("{{ params.schema }}", "*.*")])
def test_a_replication_announces_every_table_and_sums_its_counts(
    warehouse_steps, finish_task, schema, alias_name
):
    from airflow.sdk import AssetAlias

    call = warehouse_steps.replicate.override(outlets=[AssetAlias("own")])(
        source="sqlite:///shop.db", schema=schema
    )
    tables = [
        {"table": "raw.customers", "rows": 4, "inserted": 0, "updated": 0, "deleted": 0},
        {"table": "raw.orders", "rows": 9, "inserted": 3, "updated": 2, "deleted": 1},
    ]
    context = finish_task(call, {"tables": tables, "notes": []})
    events = context["outlet_events"][AssetAlias(alias_name)].asset_alias_events
    assert get_outlet_names(context) == ["own", alias_name]
    assert [event.dest_asset_key.name for event in events] == ["raw.customers", "raw.orders"]
    expected = {"tables": 2, "rows": 13, "inserted": 3, "updated": 2, "deleted": 1}
    assert context["xcoms"]["summary"].items() >= expected.items()


def test_podsteps_run_records_the_events_of_a_mapped_replication_with_its_day(run, podsteps, project):
    for region in ("north", "south"):
        with closing(sqlite3.connect(project / f"{region}.db")) as source:
            source.execute('create table "Orders" (id integer primary key)')
    assert run("mapped_replication", "2024-03-01").state == "success"
    [database_file] = podsteps.home.glob("airflow/airflow-*.db")
    with closing(sqlite3.connect(database_file)) as airflow:
        events = airflow.execute(
            "select name, asset_event.extra from asset_event join asset on asset.id = asset_id "
            "where source_dag_id = 'mapped_replication' order by name"
        ).fetchall()
    assert [(name, json.loads(extra)) for name, extra in events] == [
        ("north.orders", {"days": ["2024-03-01"]}),
        ("south.orders", {"days": ["2024-03-01"]}),
    ]
