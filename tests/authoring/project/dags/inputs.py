"""Loads whose inputs are empty or skipped. Each load's task id is its table."""

from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, task, task_group

from podsteps import image

trial, warehouse = image("trial"), image("warehouse")
PARTITION = {"mode": "partition", "partition": {"day": "2024-03-01"}}


def extract(region):
    return trial.extract.override(task_id=region)(region)


def load(table, data, trigger_rule=None, **options):
    return warehouse.load.override(task_id=table, trigger_rule=trigger_rule)(data, table, **options)


def load_all(task_id, tables, **options):
    return warehouse.load_all.override(task_id=task_id)(tables, **options)


with DAG("fan_out", params={"count": 2}):
    regions = trial.list_regions("{{ params.count }}")
    parts = trial.extract.expand(region=regions)
    load("direct", parts, **PARTITION)
    load("transformed", trial.split(trial.clean(parts))["clean"], **PARTITION)
    load("chained", trial.clean.override(task_id="clean_each").expand(rows=parts), **PARTITION)

    @task_group
    def per_region(region):
        return trial.clean(trial.extract(region))

    load("grouped", per_region.expand(region=regions), **PARTITION)

with DAG("records", params={"count": 2}):
    parts = trial.extract.expand(region=trial.list_regions("{{ params.count }}"))
    load("records", trial.split_records(parts)["rest"], **PARTITION)

with DAG("cleared"):

    @task
    def read_regions():
        return (Path(__file__).parents[1] / "regions.txt").read_text().split()

    parts = trial.extract.expand(region=read_regions())
    load("cleared", parts, **PARTITION)
    load("cleared_chain", trial.clean.expand(rows=parts), **PARTITION)

with DAG("gathering", params={"count": 2}):
    regions = trial.list_regions("{{ params.count }}")
    parts, east = trial.extract.expand(region=regions), extract("east")
    trial.count_rows(parts, parts)
    load("files", trial.write_file.expand(region=regions), **PARTITION)
    load("listed", [parts, east], **PARTITION)
    load("concatenated", trial.concatenate(parts, east), **PARTITION)
    copy = trial.shell("cp in out.parquet", inputs={"in": trial.clean(parts)}, output="out.parquet")
    load("copied", copy, **PARTITION)
    load("replaced", parts, mode="replace")
    load("emptied", parts, mode="replace", allow_empty=True)

with DAG("skipped_inputs", params={"additive": "append", "deleting": "replace"}):
    north, skip = extract("north"), extract("skip")
    some = trial.extract.expand(region=["skip", "south"])
    load("appended", [north, skip], mode="{{ params.additive }}")
    load("merged", [skip, some], mode="merge", key="region")
    load("versioned", [trial.write_file("west"), skip], mode="history", key="region")
    load("mirrored", [north, skip], mode="merge", key="region", delete_missing=True)
    load("replaced", [north, skip], mode="{{ params.deleting }}")
    load("partitioned", some, **PARTITION)
    load("own_rule", some, trigger_rule="none_failed_min_one_success", mode="replace")
    load("strict_rule", [north, skip], trigger_rule="all_success", mode="append")
    load("all_skipped", [skip, trial.clean(skip)], mode="append")
    skip >> load("ordered", [north, some], mode="append")
    skip >> load("ordered_own_rule", north, trigger_rule="none_failed", mode="append")
    trial.clean.override(task_id="gather")(some)
    load_all(
        "all_additive",
        {"kept": north, "dropped": skip},
        mode="replace",
        per_table={"dropped": {"mode": "merge", "key": ["region"]}},
    )
    load_all("all_deleting", {"a": north, "b": skip}, mode="append", per_table={"b": {"mode": "replace"}})

    @task_group
    def per_region(region):
        load("in_group", [trial.extract(region), trial.extract("east")], **PARTITION)

    per_region.expand(region=["skip", "south"])

with DAG("failed_input"):
    sources = [extract("north"), extract("fail")]
    load("default_rule", sources, mode="append")
    load("own_rule", sources, trigger_rule="all_done", mode="append")

with DAG("branches"):

    @task.branch
    def choose():
        return "taken"

    @task
    def list_no_regions():
        return []

    branch, no_regions = choose(), list_no_regions()
    branch >> [EmptyOperator(task_id="taken"), not_taken := EmptyOperator(task_id="not_taken")]
    parts = trial.extract.expand(region=no_regions)
    branch >> load("load_not_taken", parts, **PARTITION)
    not_taken >> load("load_after_not_taken", parts, **PARTITION)
    for name, upstream in (("fan_out_not_taken", branch), ("fan_out_after_not_taken", not_taken)):
        load(name, upstream >> trial.extract.expand(region=no_regions), **PARTITION)
    load("list_not_taken", trial.extract.expand(region=branch >> list_no_regions()), **PARTITION)
    parts >> load("load_after_empty", [extract("north"), "absent.csv"], mode="append")
    load("load_taken", parts, **PARTITION)

with DAG("edge_cases", params={"options": {"second": {"mode": "append"}}}, fail_fast=True):

    @task
    def list_calls():
        return []

    @task.short_circuit(ignore_downstream_trigger_rules=False)
    def stop():
        return False

    north, skip, calls = extract("north"), extract("skip"), list_calls()
    load("literal_list", trial.extract.expand(region=[]), **PARTITION)
    load("keyword_calls", trial.extract.expand_kwargs(calls), **PARTITION)
    load("short_circuited", stop() >> trial.extract.expand_kwargs(calls), **PARTITION)
    load_all("templated", {"first": north, "second": skip}, per_table="{{ params.options | tojson }}")
    warehouse.load.override(task_id="mapped", outlets=[Asset("mapped")]).partial(data=north).expand(
        table=["mapped"]
    )
    EmptyOperator(task_id="set_up").as_setup() >> load("after_setup", [north, north])

    @task_group(default_args={"trigger_rule": "all_success"})
    def strict():
        warehouse.load([north, skip], "strict", mode="append")

    @task_group
    def repeated():
        load("looped", [extract("east"), skip], mode="append")

    strict()
    repeated.loop(max_iterations=2)
