"""A loopback Kubernetes API that replays `scenarios/`, and a task that launches a step against it."""

import json
import logging
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from podsteps.protocol import LAUNCHER_VARIABLE

SCENARIOS = Path(__file__).with_name("scenarios")
DEPLOYMENT = {
    "pod": {
        "apiVersion": "v1",
        "kind": "Pod",
        "spec": {
            "containers": [
                {
                    "name": "base",
                    "env": [{"name": "PODSTEPS_STORE", "value": "/store"}],
                    "resources": {
                        "requests": {"cpu": "100m", "memory": "256Mi"},
                        "limits": {"memory": "1Gi"},
                    },
                }
            ]
        },
    },
    "images": {"shop": "podsteps-shop:1"},
    "secret": "step-secrets",
}
STEPS = "def extract(region: str = 'north', shop: Connection | None = None): ..."
# Small, so that chunks end inside lines and inside characters.
CHUNK_BYTES = 7
# Later requests are rejected, so that an endless loop fails its test.
MAX_REQUEST_COUNT = 400


@dataclass
class Response:
    body: bytes | dict = b""
    status: int = 200
    # "close" ends the body properly, "abort" drops the connection, and "stall" waits for the client to.
    ending: str = "close"


def build_error(status):
    return Response({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": status}, status)


class ReplayedPod:
    """A pod with the spec that the launcher sent, and the statuses of a scenario."""

    def __init__(self, manifest, scenario):
        self.manifest, self.scenario = manifest, scenario
        self.name, self.labels = manifest["metadata"]["name"], manifest["metadata"]["labels"]
        manifest["metadata"]["uid"] = f"uid-of-{self.name}"
        self.events = [
            json.loads(line) for line in (SCENARIOS / f"{scenario}.jsonl").read_text().splitlines()
        ]
        self.index = 0
        self.is_deleted_by_client = False

    @property
    def exists(self):
        return self.events[self.index]["type"] != "DELETED"

    @property
    def status(self):
        return self.events[self.index]["object"]["status"]

    def build_object(self):
        deleted_at = self.events[self.index]["object"]["metadata"].get("deletionTimestamp")
        metadata = {"deletionTimestamp": deleted_at, "resourceVersion": str(self.index)}
        return self.manifest | {"metadata": self.manifest["metadata"] | metadata, "status": self.status}

    def advance_status(self):
        """Return the next watch events, up to one with a running container, whose log is read next."""
        events = []
        while self.index + 1 < len(self.events):
            self.index += 1
            event = self.events[self.index]
            if event["type"] == "ERROR":
                self.index += 1
                return [*events, event]
            events.append({"type": event["type"], "object": self.build_object()})
            containers = self.status.get("initContainerStatuses", []) + self.status.get(
                "containerStatuses", []
            )
            if any("running" in container["state"] for container in containers):
                break
        return events

    def start_deletion(self):
        """Set the deletion timestamp. The pod exists until a watch has reported its deletion."""
        self.is_deleted_by_client = True
        pod = {"metadata": {"deletionTimestamp": "2024-03-01T07:00:00Z"}, "status": self.status}
        self.events[self.index :] = [{"type": name, "object": pod} for name in ("MODIFIED", "DELETED")]

    def read_log(self, container):
        path = SCENARIOS / f"{self.scenario}.{container}.txt"
        return path.read_bytes() if path.exists() else b""


class KubernetesApi:
    def __init__(self):
        self.scenario = None  # For the next pod that is created.
        self.pods = []
        self.secrets = {}
        self.requests = []
        self.max_pod_count = 0
        self.clock = 0  # Seconds. A watch without events advances it by its timeout.
        self._log_responses = []

    def queue_log_response(self, start=0, end=None, **options):
        """Make one log request return only the bytes from `start` to `end`, with `options` of `Response`."""
        self._log_responses.append((slice(start, end), options))

    def handle_request(self, method, path, query, body):
        self.requests.append((method, path, query, body))
        if len(self.requests) > MAX_REQUEST_COUNT:
            return build_error(403)
        match method, path.removeprefix("/api/v1/namespaces/steps/").split("/"):
            case "GET", ["configmaps", "podsteps"]:
                return Response({"data": {"deployment.json": json.dumps(DEPLOYMENT)}})
            case "POST", ["secrets"]:
                if body["metadata"]["name"] in self.secrets:
                    return build_error(409)
                self.secrets[body["metadata"]["name"]] = body
                return Response(body, 201)
            case "POST", ["pods"]:
                self.pods.append(ReplayedPod(body, self.scenario))
                self.max_pod_count = max(self.max_pod_count, sum(pod.exists for pod in self.pods))
                return Response(self.pods[-1].build_object(), 201)
            case "GET", ["pods"]:
                return self._watch_pod(query) if "watch" in query else self._list_pods(query)
            case _, ["pods", name, *subresource] if pod := self._find_pod(name):
                return self._read_log(pod, query) if subresource else self._access_pod(pod, method, body)
        return build_error(404)

    def _find_pod(self, name):
        return next((pod for pod in self.pods if pod.name == name and pod.exists), None)

    def _list_pods(self, query):
        if "fieldSelector" in query:
            pods = list(filter(None, [self._find_pod(query["fieldSelector"].removeprefix("metadata.name="))]))
        else:
            assert "already_checked!=True" in query["labelSelector"]
            pods = [pod for pod in self.pods if pod.exists and "already_checked" not in pod.labels]
        metadata = {"resourceVersion": str(pods[0].index if pods else 0)}
        return Response({"metadata": metadata, "items": [pod.build_object() for pod in pods]})

    def _watch_pod(self, query):
        pod = self._find_pod(query["fieldSelector"].removeprefix("metadata.name="))
        assert query["resourceVersion"] == str(pod.index)
        if not (events := pod.advance_status()):
            self.clock += int(query["timeoutSeconds"])
        return Response("".join(f"{json.dumps(event)}\n" for event in events).encode())

    def _read_log(self, pod, query):
        assert query["timestamps"].lower() == "true"
        byte_range, options = self._log_responses.pop(0) if self._log_responses else (slice(None), {})
        return Response(pod.read_log(query["container"])[byte_range], **options)

    def _access_pod(self, pod, method, body):
        if method == "PATCH":
            pod.labels.update(body["metadata"]["labels"])
        elif method == "DELETE":
            pod.start_deletion()
        return Response(pod.build_object())


class RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        request_body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        try:
            response = self.server.api.handle_request(
                self.command, url.path, dict(parse_qsl(url.query)), request_body
            )
        except Exception:
            logging.exception("Unexpected request: %s %s", self.command, self.path)
            response = build_error(422)  # The client would retry after a dropped connection.
        body = json.dumps(response.body).encode() if isinstance(response.body, dict) else response.body
        is_log = url.path.endswith("/log")
        self.send_response(response.status)
        self.send_header("Content-Type", "text/plain" if is_log else "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        size = CHUNK_BYTES if is_log else len(body) + 1
        chunks = [body[start : start + size] for start in range(0, len(body), size)]
        if response.ending == "close":
            chunks.append(b"")
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))
        if response.ending == "stall":
            self.rfile.read()

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, *arguments):
        """Suppress the access log."""


@pytest.fixture
def kubeconfig(tmp_path):
    return tmp_path / "kubeconfig"


@pytest.fixture
def api(kubeconfig, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        server.api = KubernetesApi()
        configuration = {
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        }
        kubeconfig.write_text(json.dumps(configuration))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv(LAUNCHER_VARIABLE, "pod")
        monkeypatch.setenv("PODSTEPS_NAMESPACE", "steps")
        monkeypatch.setattr("podsteps.launchers.kubernetes.pod_errors.monotonic", lambda: server.api.clock)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.api
        server.shutdown()


class TaskTry(logging.Handler):
    """One try of a task, as a worker runs it. `output` collects the lines that the step printed."""

    def __init__(self, operator):
        super().__init__()
        self.operator = operator
        self.messages, self.output, self.xcoms = [], [], {}
        self.on_output = None
        self.logger = logging.Logger("task")
        self.logger.addHandler(self)
        task_instance = SimpleNamespace(
            dag_id=operator.dag_id,
            task_id=operator.task_id,
            run_id="manual",
            map_index=-1,
            try_number=1,
            xcom_push=self.xcoms.__setitem__,
        )
        run = SimpleNamespace(logical_date=None, run_type="manual")
        self._context = {"ti": task_instance, "dag": operator.dag, "dag_run": run, "run_id": "manual"}
        operator.render_template_fields(self._context)

    def emit(self, record):
        self.messages.append(record.getMessage())
        if record.msg == "%s":
            self.output.append(record.getMessage())
            if self.on_output:
                self.on_output()

    def execute(self):
        return self.operator.execute(self._context)

    def resume(self, pod):
        return self.operator.trigger_reentry(self._context, {"name": pod.name, "namespace": "steps"})


@pytest.fixture
def create_try(api, kubeconfig, tmp_path, monkeypatch):
    """Return a function that creates a `TaskTry`, whose pod will replay `scenario`."""
    from airflow.sdk import DAG

    from podsteps.authoring.steps import Image

    directory = tmp_path / "images/shop"
    directory.mkdir(parents=True)
    (directory / "steps.py").write_text(STEPS)

    def create(scenario, step="extract", arguments=None, **options):
        api.scenario = scenario
        options |= {"config_file": str(kubeconfig), "in_cluster": False}
        with DAG("shop"):
            result = getattr(Image(directory), step).override(**options)(**arguments or {})
        task = TaskTry(result.operator.prepare_for_execution())
        monkeypatch.setattr(type(task.operator), "log", task.logger)
        return task

    return create
