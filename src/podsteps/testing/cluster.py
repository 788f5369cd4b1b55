"""Drives the kind cluster as a user would: through Airflow's REST API, the Kubernetes API and SQL."""

import json
import subprocess
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import kubernetes

from podsteps.deploy import access, api, kubectl
from podsteps.errors import NotFoundError, PodstepsError
from podsteps.testing.cluster_run import ClusterRun
from podsteps.testing.database import Database
from podsteps.testing.polling import wait_until


@cache
def load_image(name: str, dockerfile: str, context_directory: Path) -> str:
    """Build an image from the text `dockerfile`, load it into the kind node, and return `name:tag`."""
    build_command = ["docker", "build", "--quiet", "--file=-", str(context_directory)]
    image_id = subprocess.check_output(build_command, input=dockerfile, text=True).strip()
    image = f"{name}:{image_id[-12:]}"
    subprocess.run(["docker", "tag", image_id, image], check=True)
    subprocess.run(["kind", "load", "docker-image", "--quiet", "--name", kubectl.CLUSTER, image], check=True)
    return image


class DataDirectory:
    """A directory under the project's `data/`, which kind mounts in the steps' pods.

    Attributes:
        path: Its path on this machine.
        source: Its path in a pod, relative to the working directory.
    """

    def __init__(self, project_root: Path, source: str) -> None:
        self.path, self.source = project_root / source, source
        self.path.mkdir(parents=True, exist_ok=True)
        self.path.chmod(0o755)

    def write_file(self, name: str, text: str) -> None:
        """Write `text` to the file `name`, with permissions that let a pod's user read it."""
        (self.path / name).write_text(text)
        (self.path / name).chmod(0o644)


class Cluster:
    """The project's kind cluster.

    Attributes:
        client: The Kubernetes `ApiClient`.
        kube: The Kubernetes `CoreV1Api`.
        airflow_namespace: The namespace of Airflow and PostgreSQL.
        steps_namespace: The namespace of the steps' pods.
    """

    airflow_namespace = kubectl.AIRFLOW_NAMESPACE
    steps_namespace = kubectl.STEPS_NAMESPACE

    def __init__(self) -> None:
        self.client = kubernetes.config.new_client_from_config(context=kubectl.CONTEXT)
        self.kube = kubernetes.client.CoreV1Api(self.client)
        self._connections = ExitStack()
        self._airflow: api.AirflowApi | None = None

    def close(self) -> None:
        """Close the port-forward to Airflow. The next request opens a new one."""
        self._connections.close()
        self._airflow = None

    @property
    def airflow(self) -> api.AirflowApi:
        """The REST API client. It reconnects if the API server was replaced, which ends a port-forward."""
        return wait_until(self._try_connect)

    def _try_connect(self) -> api.AirflowApi | None:
        try:
            self._airflow = self._airflow or self._connections.enter_context(self._connect())
            self._airflow.get("version")
        except httpx.TransportError, PodstepsError:
            self.close()
        return self._airflow

    def _connect(self) -> AbstractContextManager[api.AirflowApi]:
        return api.connect_to_airflow()

    def get(self, *path: object, **parameters: Any) -> Any:
        """Return the JSON of Airflow's `/api/v2/<path>`, with `parameters` as the query string.

        Raises:
            NotFoundError: The response has status 404.
        """
        with suppress(httpx.TransportError):
            return (self._airflow or self.airflow).get(*path, **parameters)
        return self.airflow.get(*path, **parameters)

    def run_sql(self, statement: Any, parameters: Any = None) -> Any:
        """Execute SQL in the cluster's warehouse, as `Database.query` does."""
        with access.open_warehouse() as url:
            return Database(url).query(statement, parameters)

    def run_kubectl(self, *arguments: str, namespace: str = kubectl.STEPS_NAMESPACE) -> str:
        """Run kubectl with `arguments` in `namespace`, and return its stdout.

        Raises:
            PermanentError: kubectl failed.
        """
        return kubectl.run(*arguments, namespace=namespace)

    def fetch_mail(self) -> list[dict[str, Any]]:
        """Return the emails that the cluster's mail sink has received, each with `subject` and `body`."""
        return access.fetch_mail()

    def get_images(self) -> dict[str, str]:
        """Return the deployed `name:tag` of each step image, by its directory name under `images/`."""
        return access.fetch_deployment().images

    def list_pods(self, namespace: str = kubectl.STEPS_NAMESPACE, **labels: str) -> list[Any]:
        """Return the `V1Pod` objects in `namespace` that have all of `labels`."""
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        return list(self.kube.list_namespaced_pod(namespace, label_selector=selector).items)

    def get_dag(self, dag_id: str) -> dict[str, Any] | None:
        """Return Airflow's record of the DAG, or None if it is unknown or its file was removed."""
        with suppress(NotFoundError):
            record: dict[str, Any] = self.get("dags", dag_id)
            if not record["is_stale"]:
                return record
        return None

    def set_paused(self, dag_id: str, paused: bool = True) -> None:
        """Wait until Airflow has parsed the DAG, then set whether it is `paused`."""
        wait_until(lambda: self.get_dag(dag_id))
        self.airflow.send_request("PATCH", "dags", dag_id, is_paused=paused)

    def trigger_dag(self, dag_id: str, day: date | None = None, **params: Any) -> ClusterRun:
        """Unpause the DAG and start a run.

        Args:
            dag_id: The DAG's id.
            day: The run's `{{ day }}`, or None for a run without a logical date.
            **params: The DAG's params.

        Returns:
            The run, which has not finished yet.
        """
        self.set_paused(dag_id, False)
        # Any time on the next day selects `day`, and each run needs a unique logical date.
        logical_date = day and datetime.combine(day + timedelta(days=1), datetime.now(UTC).timetz())
        run_id = f"test-{uuid.uuid4().hex[:10]}"
        body = {
            "dag_run_id": run_id,
            "logical_date": logical_date and logical_date.isoformat(),
            "conf": params,
        }
        self.airflow.send_request("POST", "dags", dag_id, "dagRuns", **body)
        return ClusterRun(self, dag_id, run_id)

    def publish_file(self, path: str, text: str | None) -> None:
        """Commit `text` as `path` on the git server, as `skaffold dev` does on save. None removes `path`."""
        change = 'rm -f "$1"' if text is None else 'mkdir -p "${1%/*}" && cat >"$1"'
        script = ("sh", "-c", f"{change} && git-server commit", "sh", f"/srv/tree/{path}")
        kubectl.run("exec", "--stdin", "deployment/git-server", "--", *script, stdin=(text or "").encode())

    def build_step_image(self, directory: Path) -> str:
        """Build and load the warehouse image with the steps.py of `directory`, and return `name:tag`."""
        dockerfile = f"FROM {self.get_images()['warehouse']}\nCOPY --chmod=755 steps.py /steps/\n"
        return load_image(f"podsteps-{directory.name}", dockerfile, directory)

    @contextmanager
    def deploy_steps(self, directory: Path) -> Iterator[str]:
        """Deploy the steps.py and dag.py of `directory` within the block, and yield the image's `name:tag`.

        That name also replaces `@IMAGE@` in dag.py.
        """
        image = self.build_step_image(directory)
        files = {
            f"images/{directory.name}/steps.py": (directory / "steps.py").read_text(),
            f"dags/{directory.name}.py": (directory / "dag.py").read_text().replace("@IMAGE@", image),
        }
        for path, text in files.items():
            self.publish_file(path, text)
        try:
            yield image
        finally:
            for path in reversed(files):
                self.publish_file(path, None)

    def run_retention(self, *extra_arguments: str) -> None:
        """Run the retention CronJob once with `extra_arguments`, and assert that it succeeds."""
        name = f"retention-test-{uuid.uuid4().hex[:6]}"
        job = json.loads(
            kubectl.run("create", "job", name, "--from=cronjob/retention", "--dry-run=client", "-ojson")
        )
        job["spec"]["backoffLimit"] = 0
        job["spec"]["template"]["spec"]["containers"][0]["args"] += extra_arguments
        kubectl.run("create", "--filename=-", stdin=json.dumps(job).encode())
        try:
            wait_until(lambda: kubectl.get("job", name)["status"].get("conditions"))
            log = kubectl.run("logs", f"job/{name}")
            assert not kubectl.get("job", name)["status"].get("failed"), log
        finally:
            kubectl.run("delete", "job", name)

    def count_restarts(self) -> int:
        """Return the total restart count of Airflow's containers."""
        pods = self.kube.list_pod_for_all_namespaces(label_selector="tier=airflow").items
        return sum(status.restart_count for pod in pods for status in pod.status.container_statuses or [])

    @contextmanager
    def watch_pods(self, namespace: str, callback: Callable[[Any], object]) -> Iterator[None]:
        """Call `callback` from a thread with each pod in `namespace` that changes within the block."""
        stop = threading.Event()

        def stream_events() -> None:
            while not stop.is_set():
                for event in kubernetes.watch.Watch().stream(self.kube.list_namespaced_pod, namespace):
                    if stop.is_set():
                        return
                    callback(event["object"])

        threading.Thread(target=stream_events, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    @contextmanager
    def record_pods(self, namespace: str) -> Iterator[dict[str, Any]]:
        """Yield a dict that collects, by name, the last state of each pod in `namespace` within the block."""
        pods: dict[str, Any] = {}
        with self.watch_pods(namespace, lambda pod: pods.update({pod.metadata.name: pod})):
            yield pods
