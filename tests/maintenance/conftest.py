import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from psycopg import sql
from psycopg.types.json import Jsonb

from podsteps.maintenance import databases


def pytest_collection_modifyitems(items):
    """Group the tests that need Airflow's tables on one worker, so that the tables are created once."""
    for item in items:
        if "airflow_template" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("maintenance"))


class AirflowDatabase:
    """Airflow's database, filled with runs of a chosen age."""

    def __init__(self, connection):
        self.connection = connection
        self.now = datetime.now(UTC)

    def subtract_days(self, days):
        return self.now - timedelta(days=days)

    def insert_row(self, table, **row):
        statement = sql.SQL("insert into {} ({}) values ({}) returning *").format(
            sql.Identifier(table),
            sql.SQL(", ").join(map(sql.Identifier, row)),
            sql.SQL(", ").join(sql.Placeholder() * len(row)),
        )
        values = [Jsonb(value) if isinstance(value, dict) else value for value in row.values()]
        return self.connection.execute(statement, values).fetchone()[0]

    def add_run(self, dag_id, run_id, days, state="success", output=None, **columns):
        timestamp = self.subtract_days(days)
        run_key = {"dag_id": dag_id, "run_id": run_id}
        timestamps = dict.fromkeys(
            ["run_after", "logical_date", "created_at", "updated_at", "start_date"], timestamp
        )
        end_date = timestamp if state in ("success", "failed") else None
        row = timestamps | {"state": state, "end_date": end_date, "run_type": "scheduled"} | columns
        run = self.insert_row("dag_run", **run_key, **row)
        result = {"key": "return_value", "value": output or {}, "timestamp": timestamp}
        self.insert_row(
            "xcom_v2", id=uuid.uuid4(), task_instance_id=self.add_task_instance(**run_key), **result
        )
        self.insert_row("log", **run_key, dttm=timestamp, event="running")
        return run

    def add_task_instance(self, try_number=1, **columns):
        defaults = {"task_id": "extract", "pool": "default_pool", "pool_slots": 1}
        self.insert_row(
            "task_instance", id=(key := uuid.uuid4()), try_number=try_number, **defaults | columns
        )
        return key

    def fetch_values(self, query):
        return {value for (value,) in self.connection.execute(query)}


@pytest.fixture(scope="session")
def airflow_template(new_database, tmp_path_factory):
    url = new_database()
    settings = {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url,
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], env=environment | settings, check=True)
    return url


@pytest.fixture
def airflow(airflow_template, server_url, monkeypatch):
    server, _, template = airflow_template.rpartition("/")
    name = f"airflow_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"create database {name} template {template}")
    monkeypatch.setenv(databases.AIRFLOW_URL_VARIABLE, f"{server}/{name}".replace("://", "+psycopg2://"))
    with databases.connect(databases.AIRFLOW_URL_VARIABLE) as connection:
        yield AirflowDatabase(connection)


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """An empty bucket's URL, with the variables that a Secret provides on a cluster."""
    import httpx

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": s3_server, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    name = uuid.uuid4().hex
    httpx.put(f"{s3_server}/{name}", trust_env=False).raise_for_status()
    return f"s3://{name}"
