"""Backs up the kind cluster, deletes it, and restores into a new one. A failure keeps the backup."""

import shutil
import uuid
from contextlib import closing

from podsteps.deploy import kubectl, secrets
from podsteps.testing import Cluster

from ..makefile import run_make

DAG = "daily_etl_pipeline"
TABLES = ("sales.order_lines", "sales.daily_revenue", "podsteps.ledger")
PASSWORD = "pass'word $(with) é"
# The API never returns a password, so this script decrypts it in a pod that has the Fernet key.
DECRYPT_SCRIPT = """
import sys
from airflow.models import Connection
from airflow.utils.session import create_session
with create_session() as session:
    print(session.query(Connection).filter_by(conn_id=sys.argv[1]).one().password)
"""


def read_state(cluster, connection):
    runs = cluster.airflow.list_all("dag_runs", "dags", DAG, "dagRuns")
    tasks = cluster.airflow.list_all("task_instances", "dags", DAG, "dagRuns", "~", "taskInstances")
    decrypted = kubectl.run(
        "exec", "deployment/airflow-scheduler", "--", "python", "-c", DECRYPT_SCRIPT, connection
    )
    return {
        "rows": {table: cluster.run_sql(f"select t::text from {table} t order by 1") for table in TABLES},
        "runs": {run["dag_run_id"]: (run["state"], run["end_date"], run["conf"]) for run in runs},
        "tasks": {task["id"]: (task["state"], task["try_number"], task["end_date"]) for task in tasks},
        "password": decrypted.splitlines()[-1],
    }


def test_a_new_cluster_gets_the_rows_the_history_and_the_stored_connection(sales):
    connection = f"restore_{uuid.uuid4().hex[:8]}"
    with closing(Cluster()) as old_cluster:
        old_cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success()
        old_cluster.set_paused(DAG)  # Otherwise a scheduled run could change the compared state.
        old_cluster.airflow.send_request(
            "POST", "connections", connection_id=connection, conn_type="generic", password=PASSWORD
        )
        backup = run_make("backup").stdout.splitlines()[-1]
        expected = read_state(old_cluster, connection)
    assert all(expected["rows"].values())
    assert expected["password"] == PASSWORD
    fernet_key = secrets.read_value(secrets.KEYS_SECRET, "fernet-key")

    run_make("kind-down")
    run_make("deploy")
    assert secrets.read_value(secrets.KEYS_SECRET, "fernet-key") != fernet_key
    run_make("restore", FROM=backup)

    with closing(Cluster()) as new_cluster:
        assert read_state(new_cluster, connection) == expected
        later_run = new_cluster.trigger_dag(DAG, sales.day, source=sales.source).wait_for_success()
        new_cluster.set_paused(DAG)

        rejected_restore = run_make("restore", FROM=backup, check=False)
        assert rejected_restore.returncode
        assert "nothing was changed" in rejected_restore.stdout
        assert later_run.get_details()["state"] == "success"

        run_make("restore", FROM=backup, ARGS="--overwrite")
        new_cluster.close()
        assert read_state(new_cluster, connection) == expected
        new_cluster.airflow.send_request("DELETE", "connections", connection)
    shutil.rmtree(backup)
