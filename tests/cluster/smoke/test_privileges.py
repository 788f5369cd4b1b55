"""The permissions that Airflow's components and the warehouse's roles must not have."""

import json

import psycopg
import pytest

from podsteps.deploy import access, kubectl, secrets
from podsteps.errors import PermanentError

WORKER = "--as=system:serviceaccount:airflow:airflow-worker"


def create_pod_as_worker(namespace, **spec_overrides):
    pod = access.fetch_deployment().pod | {"metadata": {"generateName": "trial-"}}
    pod["spec"]["containers"][0]["image"] = "postgres:17-trixie"
    pod["spec"] |= spec_overrides
    manifest = json.dumps(pod).encode()
    return kubectl.run(
        "create", "--filename=-", "--dry-run=server", WORKER, namespace=namespace, stdin=manifest
    )


def test_a_worker_may_start_a_pod_only_in_the_namespace_without_airflows_secrets(cluster):
    assert "created" in create_pod_as_worker(kubectl.STEPS_NAMESPACE)
    with pytest.raises(PermanentError, match="cannot create resource"):
        create_pod_as_worker(kubectl.AIRFLOW_NAMESPACE)
    secret_names = {
        secret.metadata.name for secret in cluster.kube.list_namespaced_secret(kubectl.STEPS_NAMESPACE).items
    }
    assert "step-secrets" in secret_names
    assert not secret_names & {secrets.KEYS_SECRET, secrets.POSTGRES_SECRET, "airflow-connections"}


def test_a_workers_pod_cannot_share_the_nodes_processes():
    with pytest.raises(PermanentError, match="violates PodSecurity"):
        create_pod_as_worker(kubectl.STEPS_NAMESPACE, hostPID=True)


@pytest.mark.parametrize("namespace", [kubectl.AIRFLOW_NAMESPACE, kubectl.STEPS_NAMESPACE])
def test_a_worker_may_not_read_secrets(namespace):
    with pytest.raises(PermanentError, match="forbidden"):
        kubectl.run("get", "secrets", WORKER, namespace=namespace)


@pytest.mark.parametrize("role", ["writer", "reader"])
def test_the_warehouses_roles_are_unprivileged_and_cannot_connect_to_airflows_database(cluster, role):
    cluster.run_sql(
        "create schema if not exists trial; create table if not exists trial.rights as select 1 as n"
    )
    password = secrets.read_value(secrets.POSTGRES_SECRET, f"{role.upper()}_PASSWORD")
    with kubectl.forward_port("postgres", 5432) as port:
        login = {"host": "127.0.0.1", "port": port, "user": f"warehouse_{role}", "password": password}
        with psycopg.connect(dbname="warehouse", **login) as connection:
            privileges = connection.execute(
                "select rolsuper or rolcreaterole, has_table_privilege('trial.rights', 'select'),"
                " has_table_privilege('trial.rights', 'insert'), has_database_privilege('airflow', 'connect')"
                " from pg_roles where rolname = user"
            ).fetchone()
    assert privileges == (False, True, role == "writer", False)
