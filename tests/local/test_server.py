"""`podsteps ui`, whose components are child processes."""

import sqlite3
from contextlib import closing

import pytest

from podsteps.local.postgres import find_free_port
from podsteps.testing.polling import wait_until

pytestmark = pytest.mark.xdist_group("local")

TIMEOUT_SECONDS = 600


def query_airflow(home, statement):
    [database] = home.glob("airflow/airflow-*.db")
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(statement).fetchall()


def test_the_components_import_shared_code_and_fail_tasks_with_unset_connections(start_command, tmp_path):
    server = start_command("ui", f"--port={find_free_port()}", PODSTEPS_HOME=tmp_path, PODSTEPS_ISOLATED="")
    assert any(line.startswith("Log in") for line in server.stdout)

    def has_finished():
        assert query_airflow(tmp_path, "select stacktrace from import_error") == []
        return len(query_airflow(tmp_path, "select 1 from dag_run where state in ('success', 'failed')")) == 2

    wait_until(has_finished, TIMEOUT_SECONDS)
    assert set(query_airflow(tmp_path, "select task_id, state, try_number from task_instance")) == {
        ("echo_text", "success", 1),
        ("call_shared_code", "success", 1),
        ("other_connection", "success", 1),
        ("step", "failed", 1),
        ("operator", "failed", 1),
        ("get_default_connection", "failed", 1),
    }
    for task_id in ("step", "operator"):
        [log] = tmp_path.glob(f"airflow/logs/dag_id=unset_connections/*/task_id={task_id}/**/*.log")
        assert "Connection 'crm' in connections.yaml needs CRM_HOST, CRM_PASSWORD." in log.read_text()
