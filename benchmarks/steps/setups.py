"""Deploys each setup on the same cluster. Only one Airflow runs at a time."""

import json
import secrets
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from podsteps.deploy import api, chart, kubectl
from podsteps.testing import Cluster
from podsteps.testing.cluster import load_image

ROOT = Path(__file__).parents[2]
DIRECTORY = Path(__file__).parent
STOCK = "stock"


class StockCluster(Cluster):
    @contextmanager
    def _connect(self):
        with kubectl.forward_port("stock-api-server", 8080, STOCK) as port:
            yield api.AirflowApi(f"http://127.0.0.1:{port}", "admin")


@contextmanager
def deploy_default():
    with closing(Cluster()) as cluster, cluster.deploy_steps(DIRECTORY / "chain"):
        yield cluster


@contextmanager
def deploy_single_pod():
    try:
        _run_quietly("skaffold", "run", "--profile=single-pod")
        with deploy_default() as cluster:
            yield cluster
    finally:
        _run_quietly("skaffold", "run")


@contextmanager
def deploy_stock(step_image):
    tag = load_image("podsteps-stock", (DIRECTORY / "stock/Dockerfile").read_text(), ROOT / "images/airflow")
    password = secrets.token_hex(16)
    # The sidecar needs only a shell, and an image that is on the node already starts fastest.
    connection = {"conn_type": "kubernetes", "extra": {"xcom_sidecar_container_image": step_image}}
    values = {
        "defaultAirflowTag": tag.partition(":")[2],
        "data": {
            "metadataConnection": {"host": "postgres.airflow", "user": STOCK, "pass": password, "db": STOCK}
        },
        "env": [
            {"name": "STEP_IMAGE", "value": step_image},
            {"name": "AIRFLOW_CONN_KUBERNETES_DEFAULT", "value": json.dumps(connection)},
        ],
    }
    try:
        _scale_default_airflow(0)
        _execute_sql(f"create role stock login password '{password}'; create database stock owner stock;")
        _run_quietly(
            *(
                "helm",
                "install",
                STOCK,
                ROOT / ".cache" / chart.FILE_NAME,
                f"--kube-context={kubectl.CONTEXT}",
            ),
            *(f"--namespace={STOCK}", "--create-namespace", "--timeout=20m"),
            *(f"--values={DIRECTORY / 'stock/values.yaml'}", "--values=-"),
            stdin=json.dumps(values),
        )
        _wait_for_deployments(STOCK)
        with closing(StockCluster()) as cluster:
            yield cluster
    finally:
        kubectl.run("delete", "pods,deployments", "--all", "--grace-period=1", namespace=STOCK)
        kubectl.run("delete", "namespace", STOCK, "--ignore-not-found", namespace=None)
        _execute_sql("drop database if exists stock with (force); drop role if exists stock;")
        _scale_default_airflow(1)
        _wait_for_deployments(kubectl.AIRFLOW_NAMESPACE)


def _scale_default_airflow(replicas):
    kubectl.run("scale", "deployments", "--selector=tier=airflow", f"--replicas={replicas}")


def _wait_for_deployments(namespace):
    kubectl.run("rollout", "status", "deployments", "--timeout=20m", namespace=namespace)


def _execute_sql(script):
    psql = ("psql", "--username=postgres", "--set=ON_ERROR_STOP=1")
    kubectl.run("exec", "--stdin", "postgres-0", "--", *psql, stdin=script.encode())


def _run_quietly(*command, stdin=""):
    process = subprocess.run(command, cwd=ROOT, input=stdin, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{command[0]} failed:\n{process.stdout[-2000:]}{process.stderr[-2000:]}")
