"""`make bench-dev`: starts `skaffold dev`, saves files as a user would, and stops it with Ctrl-C."""

import signal
import subprocess
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import mkdtemp

import httpx

from podsteps.deploy import kubectl
from podsteps.testing import Cluster, wait_until

ROOT = Path(__file__).parents[1]
# Outside the project, because Skaffold waits for a second without file changes before it handles saved files.
LOG = Path(mkdtemp(), "skaffold.log")
DAG = 'from airflow.sdk import DAG\n\ndag = DAG("bench_edit", description="{}")\n'


@contextmanager
def measure(label):
    start_time = time.monotonic()
    yield
    print(f"{label:<32}{time.monotonic() - start_time:6.1f} s", flush=True)


def count_dev_loops():
    return LOG.read_text().count("Watching for changes")


@contextmanager
def run_skaffold_dev():
    def restore_sigint_handler():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with (
        LOG.open("w") as log,
        subprocess.Popen(
            ["skaffold", "dev"], cwd=ROOT, stdout=log, stderr=log, preexec_fn=restore_sigint_handler
        ) as dev,
    ):
        try:
            with measure("skaffold dev is ready"):
                wait_until(lambda: count_dev_loops() or dev.poll() is not None, timeout=1800)
            assert httpx.get("http://127.0.0.1:8080/api/v2/version", trust_env=False).is_success, LOG
            yield
        finally:
            with measure("Ctrl-C"):
                dev.send_signal(signal.SIGINT)
                dev.wait()


def measure_dag_edits(cluster):
    path = ROOT / "dags" / "bench_edit.py"
    try:
        for change in ("new", "saved", "saved", "saved"):
            time.sleep(10)
            marker = uuid.uuid4().hex
            with measure(f"a {change} DAG is in the UI"):
                path.write_text(DAG.format(marker))
                wait_until(
                    lambda marker=marker: (cluster.get_dag("bench_edit") or {}).get("description") == marker,
                    interval=0.2,
                )
    finally:
        path.unlink()


def measure_step_edit(cluster):
    def read_deployment():
        return cluster.kube.read_namespaced_config_map("podsteps", kubectl.STEPS_NAMESPACE).data

    def list_airflow_pods():
        components = ("api-server", "scheduler", "dag-processor", "triggerer")
        return [
            pod.metadata.name
            for component in components
            for pod in cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, component=component)
        ]

    path = ROOT / "images" / "sales" / "steps.py"
    original, pods = path.read_text(), list_airflow_pods()
    try:
        time.sleep(10)
        old_deployment, loop_count = read_deployment(), count_dev_loops()
        with measure("a saved step is in use"):
            path.write_text(f"{original}# {uuid.uuid4()}\n")
            wait_until(lambda: read_deployment() != old_deployment)
        with measure("then Skaffold watches again"):
            wait_until(lambda: count_dev_loops() > loop_count, timeout=900)
        print("Airflow's pods are", "the same" if list_airflow_pods() == pods else "NOT the same")
    finally:
        path.write_text(original)


with run_skaffold_dev(), closing(Cluster()) as cluster:
    measure_dag_edits(cluster)
    measure_step_edit(cluster)
