"""DAGs that use the connections of the tests' `connections.yaml`."""

from datetime import UTC, datetime

from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task
from sqlalchemy import create_engine, text

from podsteps import image

trial = image("trial")

PORT_QUERY = "select inet_server_port()"


@task
def get_default_connection():
    """Without a connection of this name, the hook would return one for the default cluster."""
    return KubernetesHook.get_connection("kubernetes_default").conn_id


@task
def query_with_hook():
    hook = PostgresHook("shop")
    ports = [hook.get_first(PORT_QUERY)[0]]
    for engine in (hook.get_sqlalchemy_engine(), create_engine(hook.get_uri())):
        with engine.connect() as connection:
            ports.append(connection.scalar(text(PORT_QUERY)))
    return ports


with DAG(
    "unset_connections",
    schedule="@once",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    is_paused_upon_creation=False,
    default_args={"retries": 2},
):
    trial.query_port.override(task_id="step")(shop="crm")
    SQLExecuteQueryOperator(task_id="operator", conn_id="crm", sql=PORT_QUERY)
    get_default_connection()
    trial.query_port.override(task_id="other_connection")(shop="postgres")

with DAG("multi_host"):
    trial.describe_url()
    trial.query_port()
    query_with_hook()

with DAG("connection_url"):
    trial.describe_url()
