"""`make release`, to a registry on loopback and, with the production values, to the kind cluster."""

import subprocess
import uuid

from podsteps.deploy import kubectl, release
from podsteps.maintenance.directories import get_log_directory
from podsteps.runtime.store import get_run_directory
from podsteps.testing import wait_until

DAG = "daily_etl_pipeline"


def test_the_platforms_are_those_of_the_nodes(cluster):
    (node,) = cluster.kube.list_node().items
    assert release.get_node_platforms(kubectl.CONTEXT) == [f"linux/{node.status.node_info.architecture}"]


def test_each_image_is_pushed_once_under_its_commit(project, registry, site):
    project.release("one", "--push-only")
    push_count = registry.log.read_text().count('"PUT ')
    project.release("one", "--push-only")
    assert registry.log.read_text().count('"PUT ') == push_count > 0

    names = {
        name.removeprefix("team/podsteps-") for name in registry.http.get("_catalog").json()["repositories"]
    }
    assert {"airflow", "sales", "warehouse"} <= names
    assert not {"demo", "git-server"} & names
    for name in names:
        assert project.commits["one"] in registry.http.get(f"team/podsteps-{name}/tags/list").json()["tags"]
    image = project.get_image("airflow", "one")
    inspect_command = ["docker", "manifest", "inspect", "--insecure", "--verbose", image]
    architecture = site["release"]["platforms"][0].removeprefix("linux/")
    assert f'"architecture": "{architecture}"' in subprocess.check_output(inspect_command, text=True)


def test_the_sales_pipeline_stores_its_outputs_and_logs_on_s3(cluster, production, external, sales, totals):
    run = cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success()
    assert totals(sales.day) == sales.totals
    assert cluster.run_sql("select 1 from podsteps.ledger where run_id = %s", [run.run_id])
    assert f"outputs/{run.get_xcom('extract')['path']}" in external.list_keys("outputs/")
    wait_until(lambda: not cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, run_id=run.run_id))
    assert len(external.list_keys(f"logs/{get_log_directory(DAG, run.run_id)}/")) == 4
    assert "sales.order_lines" in run.get_log("load")


def test_examples_and_synthetic_sales_are_disabled(cluster, production, sales):
    assert not cluster.get_dag("hello_world")
    run = cluster.trigger_dag(DAG, sales.day)
    assert run.wait_for_completion() == "failed"
    assert "real `source`" in run.get_log("extract")


def test_retention_removes_an_old_run_from_s3(cluster, production, external, sales):
    def has_outputs_and_logs(run):
        prefixes = (
            f"outputs/{get_run_directory(DAG, run.run_id)}/",
            f"logs/{get_log_directory(DAG, run.run_id)}/",
        )
        return [bool(external.list_keys(prefix)) for prefix in prefixes]

    old, latest = (
        cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success() for _ in range(2)
    )
    assert has_outputs_and_logs(old) == [True, True]
    cluster.run_retention("--outputs-days=0.0001", "--logs-days=0.0001")
    assert (has_outputs_and_logs(old), has_outputs_and_logs(latest)) == ([False, False], [True, True])


def test_dag_and_image_versions_match_across_a_release_and_a_rollback(cluster, data, production):
    gates = uuid.uuid4().hex
    run = cluster.trigger_dag("trial_release", gates=f"{data.source}/{gates}")
    try:
        for task, version in (("a", "two"), ("b", "one")):
            wait_until(
                lambda task=task: run.list_pods(task_id=task) or run.get_details()["state"] == "failed", 600
            )
            production(version)
            data.write_file(f"{gates}-{task}", "")
    finally:
        for task in "abc":
            data.write_file(f"{gates}-{task}", "")

    run.wait_for_success()
    assert [run.get_xcom(task) for task in "abc"] == [
        f"DAG {version}, image {version}" for version in ("one", "two", "one")
    ]
