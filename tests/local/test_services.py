"""The connections that tasks get from `connections.yaml`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from sqlalchemy import NullPool, create_engine, text

from podsteps.local.postgres import find_free_port

pytestmark = pytest.mark.xdist_group("local")


def test_only_tasks_whose_connection_has_an_unset_variable_fail_and_without_retry(run):
    # A connection of the same name in another backend must not replace it.
    result = run("unset_connections", environment={"AIRFLOW_CONN_CRM": "postgresql://127.0.0.1:1/other"})
    assert result.states["other_connection"] == "success"
    crm_error = (
        "Connection 'crm' in connections.yaml needs CRM_HOST, CRM_PASSWORD. "
        "Add CRM_HOST=... and CRM_PASSWORD=... to .env."
    )
    failures = {task["task_id"]: (task["tries"], task["error"]) for task in result.tasks if task["error"]}
    assert failures == {
        "step": (1, crm_error),
        "operator": (1, crm_error),
        "get_default_connection": (
            1,
            "Connection 'kubernetes_default' in connections.yaml needs KUBERNETES_URL. "
            "Add KUBERNETES_URL=... to .env.",
        ),
    }


def test_a_custom_secrets_backend_is_not_replaced(podsteps_in, project, warehouse_url, tmp_path):
    (tmp_path / "connections.json").write_text(json.dumps({"shop": warehouse_url}))
    podsteps = podsteps_in(
        project,
        PODSTEPS_ISOLATED="",
        PODSTEPS_WAREHOUSE_URL=warehouse_url,
        AIRFLOW__SECRETS__BACKEND="airflow.secrets.local_filesystem.LocalFilesystemBackend",
        AIRFLOW__SECRETS__BACKEND_KWARGS=json.dumps(
            {"connections_file_path": f"{tmp_path}/connections.json"}
        ),
    )
    result = podsteps("run", "multi_host", "--json")
    assert "omitted: 'shop' (SHOP_URL)" in result.stderr
    assert json.loads(result.stdout)["state"] == "success"


@pytest.mark.parametrize("first_host", ["127.0.0.1", "[::1]"])
def test_steps_and_hooks_connect_to_the_second_host_of_a_multi_host_url(
    run, read_output, warehouse_url, first_host
):
    server, closed_port = urlsplit(warehouse_url), find_free_port()
    hosts = f"{first_host}:{closed_port},127.0.0.1:{server.port}"
    location = f"{hosts}{server.path}?target_session_attrs=read-write"
    url = f"postgresql://{server.username}:{server.password}@{location}"
    assert run("multi_host", environment={"SHOP_URL": url}).state == "success"
    step_url = read_output("multi_host", "describe_url")
    assert step_url == f"postgres://{server.username}@{location}"
    assert read_output("multi_host", "query_port") == server.port
    assert read_output("multi_host", "query_with_hook") == [server.port] * 3


@pytest.mark.parametrize("is_absolute", [True, False])
def test_a_steps_sqlite_url_opens_the_file(run, read_output, tmp_path, monkeypatch, is_absolute):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    path = tmp_path / "data/shop.db" if is_absolute else "data/shop.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("create table orders as select 7 as id")
    assert run("connection_url", environment={"SHOP_URL": f"sqlite:///{path}"}).state == "success"
    url = read_output("connection_url", "describe_url")
    assert url == f"sqlite:///{path}"
    with create_engine(url, poolclass=NullPool).connect() as connection:
        assert connection.scalar(text("select id from orders")) == 7
