"""Access to the kind cluster, with a mock in place of `kubectl.run`."""

import json
import subprocess
import sys

import pytest

from podsteps.deploy import access, kubectl
from podsteps.errors import PermanentError

DEPLOYMENT = {
    "pod": {"metadata": {"labels": {"app": "step"}}, "spec": {"containers": [{"name": "base"}]}},
    "images": {"warehouse": "warehouse:1"},
    "secret": "step-secrets",
}


def test_an_idle_pod_is_built_from_the_deployment_and_is_deleted(monkeypatch):
    outputs = {"get": json.dumps({"data": {"deployment.json": json.dumps(DEPLOYMENT)}}), "create": "pod/a\n"}
    inputs = {}

    def run_kubectl(subcommand, *arguments, namespace, stdin=None):
        assert namespace == kubectl.STEPS_NAMESPACE
        inputs[subcommand] = stdin
        return outputs.get(subcommand, "")

    monkeypatch.setattr(kubectl, "run", run_kubectl)
    with access.run_idle_step_pod() as name:
        assert (name, list(inputs)) == ("pod/a", ["get", "create", "wait"])

    assert "delete" in inputs
    assert json.loads(inputs["create"]) == {
        "metadata": {"generateName": "show-"},
        "spec": {
            "containers": [{"name": "base", "image": "warehouse:1", "command": ["sleep", "3600"]}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
        },
    }


def test_a_missing_deployment_is_reported(monkeypatch):
    monkeypatch.setattr(kubectl, "run", lambda *arguments, namespace: "")
    with pytest.raises(PermanentError, match="Nothing is deployed"):
        access.fetch_deployment()


def test_the_commands_do_not_import_the_kubernetes_client():
    code = "import sys, podsteps.cli.main, podsteps.deploy.access; print(*sys.modules)"
    assert "kubernetes" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
