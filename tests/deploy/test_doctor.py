"""`podsteps doctor`, with scripts as the only tools on PATH, so that it calls no real Docker or cluster."""

import json
import shlex
import socket

import pytest
from typer.testing import CliRunner

from podsteps.cli.main import app
from podsteps.project.skaffold import BEGIN, END

TOOL_OUTPUTS = {
    "git": {"--version": "git version 2.39.5"},
    "docker": {"--version": "Docker version 26.1.5, build a72", "info": str(8 * 2**30)},
    "kind": {"version": "kind v0.27.0 go1.24"},
    "kubectl": {"version": "Client Version: v1.34.1"},
    "helm": {"version": "v4.2.0+g1"},
    "skaffold": {"version": "v2.24.0"},
}


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))

    def run_doctor(**overrides):
        for tool, outputs in TOOL_OUTPUTS.items():
            if overrides.get(tool, {}) is not None:
                outputs = outputs | overrides.get(tool, {})
                cases = "".join(
                    f"*'{pattern}'*) echo {shlex.quote(output)};;\n" for pattern, output in outputs.items()
                )
                (tmp_path / tool).write_text(f'#!/bin/sh\ncase "$*" in\n{cases}*) exit 1;;\nesac\n')
                (tmp_path / tool).chmod(0o755)
        result = CliRunner().invoke(app, ["doctor", "--json"], catch_exceptions=False)
        findings = [finding for finding in json.loads(result.stdout) if finding["state"] != "ok"]
        assert all(finding["advice"] for finding in findings)
        assert result.exit_code == any(finding["state"] == "problem" for finding in findings)
        return {f"{finding['state']} {finding['subject']}: {finding['found']}" for finding in findings}

    return run_doctor


def test_a_healthy_machine_has_no_problem(doctor):
    assert doctor() == {
        "note project: none in this directory",
        "note cluster: there is no context kind-podsteps",
    }


def test_missing_and_old_tools_and_too_little_memory(doctor):
    assert doctor(helm=None, skaffold={"version": "v2.9.1"}, docker={"info": str(2 * 2**30)}) >= {
        "problem helm: not found",
        "problem skaffold: 2.9.1 is too old",
        "problem Docker: 2.0 GiB of memory",
    }


def test_a_project_with_an_unlisted_image_a_tracked_env_and_a_busy_port(doctor, tmp_path):
    for directory in ("dags", "images/new"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "images/new/steps.py").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        (tmp_path / "skaffold.yaml").write_text(f"{BEGIN}\n{END}\n" * 2 + f"portForward: [localPort: {port}]")
        assert doctor(git={"ls-files": ".env"}) >= {
            "problem .env: git does not ignore it",
            "problem skaffold.yaml: lists other images than images/",
            f"note port {port}: in use",
        }


def test_a_cluster_that_does_not_respond_under_another_context(doctor):
    assert doctor(kubectl={"get-contexts": "work kind-podsteps", "current-context": "work"}) >= {
        "note kubectl context: work",
        "problem cluster: does not respond",
    }


def test_unhealthy_pods(doctor):
    def build_pod(name, **status):
        container = {"name": "main", "ready": False, "restartCount": 0, "state": {}} | status
        return {"metadata": {"name": name}, "status": {"phase": "Running", "containerStatuses": [container]}}

    pods = [
        build_pod("healthy", ready=True),
        build_pod("slow"),
        build_pod("no-image", state={"waiting": {"reason": "ErrImagePull"}}),
        build_pod(
            "out-of-memory", ready=True, restartCount=2, lastState={"terminated": {"reason": "OOMKilled"}}
        ),
    ]
    cluster = {"get-contexts": "kind-podsteps", "readyz": "ok", "get pods": json.dumps({"items": pods})}
    assert {finding for finding in doctor(kubectl=cluster) if " pod " in finding} == {
        "problem pod slow: not ready",
        "problem pod no-image: ErrImagePull",
        "note pod out-of-memory: restarts of main: 2 (last cause: OOMKilled)",
    }
