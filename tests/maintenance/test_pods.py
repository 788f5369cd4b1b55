"""`StepPods` with the real Kubernetes client, against a mock of the API server on loopback."""

import json
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from kubernetes.client import ApiClient, Configuration, CoreV1Api
from kubernetes.client.exceptions import ApiException

from podsteps.errors import PodstepsError
from podsteps.maintenance import pods
from podsteps.task import TASK_VARIABLE

CONTAINER = {"name": "base", "resources": {"requests": {"cpu": 1, "memory": "256Mi"}}}
DEPLOYMENT = {
    "pod": {
        "metadata": {"labels": {"app": "step"}},
        "spec": {"containers": [CONTAINER], "imagePullSecrets": None},
    },
    "images": {"warehouse": "warehouse:1"},
    "secret": "step-secrets",
}
CUTOFF = datetime(2024, 3, 1, tzinfo=UTC)


class ApiHandler(BaseHTTPRequestHandler):
    """Sends each request's `responses` in order, and repeats the last. An int is an error status."""

    def handle_request(self):
        request = f"{self.command} {self.path.removeprefix('/api/v1/namespaces/steps/')}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((request, json.loads(body) if body else None))
        responses = self.server.responses[request]
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        is_text = isinstance(response, str)
        self.send_response(response if isinstance(response, int) else 201 if self.command == "POST" else 200)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.end_headers()
        self.wfile.write((response if is_text else json.dumps(response)).encode())

    do_GET = do_POST = do_DELETE = handle_request


def build_pod(name, phase, created_at="2024-01-01T00:00:00Z", run_id="finished"):
    task = {"name": TASK_VARIABLE, "value": json.dumps({"dag_id": "sales", "run_id": run_id})}
    return {
        "metadata": {"name": name, "creationTimestamp": created_at},
        "spec": {"containers": [{"name": "base", "env": [task]}], "fieldOfANewerCluster": True},
        "status": {"phase": phase},
    }


@pytest.fixture
def api_server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), ApiHandler) as server:
        server.requests = []
        server.responses = {
            "GET configmaps/podsteps": [{"data": {"deployment.json": json.dumps(DEPLOYMENT)}}],
            "POST pods": [build_pod("job", "Pending")],
            "GET pods/job": [build_pod("job", phase) for phase in ("Pending", "Running", "Succeeded")],
            "GET pods/job/log": ["the output\n"],
            "DELETE pods/job": [build_pod("job", "Succeeded")],
        }
        configuration = Configuration(host=f"http://127.0.0.1:{server.server_port}", proxy="")
        monkeypatch.setattr(pods, "create_client", lambda: CoreV1Api(ApiClient(configuration)))
        monkeypatch.setattr(pods, "POLL_INTERVAL_SECONDS", 0)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def list_requests(api_server, method):
    return [request for request, _ in api_server.requests if request.startswith(method)]


def test_a_command_runs_in_the_deployed_template_and_its_pod_is_deleted(api_server):
    assert pods.StepPods("steps").run_command("echo", "$(HOME)") == "the output"

    manifest = dict(api_server.requests)["POST pods"]
    assert manifest["metadata"]["labels"] == {"app": "step"}
    assert manifest["spec"] == {
        "activeDeadlineSeconds": pods.POD_TIMEOUT_SECONDS,
        "restartPolicy": "Never",
        "containers": [
            {
                "name": "base",
                "image": "warehouse:1",
                "command": ["echo", "$$(HOME)"],
                "resources": {"requests": {"cpu": "1", "memory": "256Mi"}},
            }
        ],
    }
    assert list_requests(api_server, "DELETE") == ["DELETE pods/job"]


@pytest.mark.parametrize(
    ("phase", "message"), [("Failed", "failed: the output"), ("Pending", "did not finish")]
)
def test_a_pod_that_fails_or_times_out_is_reported_and_deleted(api_server, monkeypatch, phase, message):
    monkeypatch.setattr(pods, "POD_TIMEOUT_SECONDS", 0)
    api_server.responses["GET pods/job"] = [build_pod("job", phase)]
    with pytest.raises(PodstepsError, match=message):
        pods.StepPods("steps").run_command("true")
    assert list_requests(api_server, "DELETE") == ["DELETE pods/job"]


def test_a_transient_error_is_retried(api_server):
    for request in ("GET configmaps/podsteps", "GET pods/job", "DELETE pods/job"):
        api_server.responses[request].insert(0, 503)
    assert pods.StepPods("steps").run_command("true") == "the output"
    assert len(list_requests(api_server, "DELETE")) == 2


@pytest.mark.parametrize(("request_line", "status"), [("POST pods", 503), ("GET configmaps/podsteps", 403)])
def test_neither_a_pods_creation_nor_a_permanent_error_is_retried(api_server, request_line, status):
    api_server.responses[request_line].insert(0, status)
    with pytest.raises(ApiException) as raised:
        pods.StepPods("steps").run_command("true")
    assert raised.value.status == status


def test_only_expired_pods_are_deleted_and_a_missing_one_is_no_error(api_server):
    items = [
        build_pod("expired", "Failed"),
        build_pod("missing", "Succeeded"),
        build_pod("running", "Running"),
        build_pod("recent", "Failed", created_at="2024-03-02T00:00:00Z"),
        build_pod("retained", "Failed", run_id="unfinished"),
    ]
    api_server.responses = {
        "GET pods?labelSelector=app%3Dstep": [{"items": items}],
        "DELETE pods/expired": [items[0]],
        "DELETE pods/missing": [404],
    }
    assert pods.StepPods("steps").delete_expired(CUTOFF, {("sales", "unfinished")}) == "removed pods: 2"
    assert list_requests(api_server, "DELETE") == ["DELETE pods/expired", "DELETE pods/missing"]
