"""A copy of this project whose production is the kind cluster. Only its k8s/site.yaml differs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from podsteps.deploy import kubectl, release, secrets
from podsteps.project.checkout import list_unignored_files
from podsteps.testing import wait_until

from ..makefile import run_make
from . import services

ROOT = Path(__file__).parents[3]
STEP = """

def versions(dag: str, gate: str) -> str:
    import os
    import time

    while not os.path.exists(gate):
        time.sleep(0.5)
    return f"DAG {dag}, image VERSION"
"""
DAG = """
from airflow.sdk import DAG, chain

from podsteps import image

with DAG("trial_release", params={"gates": ""}):
    step = image("warehouse").versions
    chain(*(step.override(task_id=name)("VERSION", "{{ params.gates }}-" + name) for name in "abc"))
"""
SMALL_RESOURCES = {"resources": {"requests": {"cpu": "25m", "memory": "200Mi"}}}
# One small node has to run every replica, and it may be unable to pull an image.
KIND_VALUES = {
    "apiServer": SMALL_RESOURCES,
    "scheduler": SMALL_RESOURCES,
    "dagProcessor": SMALL_RESOURCES,
    "statsd": {"enabled": False},
}


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with services.run_registry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture(scope="session")
def external():
    with services.run_git_host_and_bucket() as external:
        yield external


@pytest.fixture(scope="session")
def site(registry, external):
    # kind's nodes are Docker's containers, so Docker knows their architecture.
    platform = subprocess.check_output(["docker", "version", "--format=linux/{{.Server.Arch}}"], text=True)
    return KIND_VALUES | {
        "release": {
            "context": kubectl.CONTEXT,
            "registry": f"{registry.address}/team",
            "platforms": [platform.strip()],
        },
        "site": {
            "host": "airflow.invalid",
            "ingressNamespace": "ingress",
            "prometheusNamespace": "monitoring",
        },
        "ingress": {"apiServer": {"ingressClassName": "public"}},
        "dags": {"gitSync": {"repo": external.repo, "knownHosts": external.known_hosts}},
        "store": {"url": "s3://bucket/outputs"},
        "taskLogs": {"url": "s3://bucket/logs"},
        "steps": {"dataClaim": "data"},
    }


@pytest.fixture(scope="session")
def project(tmp_path_factory, site, external):
    """A repository with two commits, whose DAG and step return their version."""
    directory = tmp_path_factory.mktemp("project")
    for name in list_unignored_files(ROOT, "**"):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, directory / name)
    shutil.copytree(ROOT / ".cache", directory / ".cache")
    (directory / release.SITE_FILE).write_text(json.dumps(site))

    def run_git(*arguments):
        settings = ("user.name=test", "user.email=", "commit.gpgsign=false", "protocol.ext.allow=always")
        command = ["git", *(argument for setting in settings for argument in ("-c", setting)), *arguments]
        return subprocess.check_output(command, cwd=directory, text=True).strip()

    run_git("init", "--quiet", "--initial-branch=main")
    steps_path = directory / "images/warehouse/steps.py"
    original, commits = steps_path.read_text(), {}
    for version in ("one", "two"):
        steps_path.write_text(original + STEP.replace("VERSION", version))
        (directory / "dags/trial_release.py").write_text(DAG.replace("VERSION", version))
        run_git("add", "--all")
        run_git("commit", "--quiet", f"--message=Version {version}")
        commits[version] = run_git("rev-parse", "HEAD")
    run_git("remote", "add", "origin", external.push_url)
    run_git("push", "--quiet", "origin", "main")

    def make_release(version, options=""):
        run_make(
            "release",
            directory,
            COMMIT=commits[version],
            ARGS=options,
            BIN=Path(sys.executable).parent,
            VENV="",
        )

    def get_image(name, version):
        return f"{site['release']['registry']}/podsteps-{name}:{commits[version]}"

    return SimpleNamespace(commits=commits, release=make_release, get_image=get_image)


def uninstall_releases():
    """Uninstall every Helm release except PostgreSQL, which represents an external database."""
    helm_flags = (f"--kube-context={kubectl.CONTEXT}", f"--namespace={kubectl.AIRFLOW_NAMESPACE}")
    subprocess.run(
        ["helm", "uninstall", "airflow", "podsteps", "dev", "--ignore-not-found", *helm_flags], check=True
    )


@pytest.fixture(scope="session")
def production(cluster, project, external):
    """Version one, which replaces the development deployment. `production(version)` releases a version."""

    def deploy_version(version):
        def get_running_images():
            pods = cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, tier="airflow")
            return {
                pod.spec.containers[0].image for pod in pods if "pod-template-hash" in pod.metadata.labels
            }

        project.release(version)
        wait_until(lambda: get_running_images() == {project.get_image("airflow", version)})
        cluster.close()  # The API server has been replaced.

    # The node cannot reach the host's loopback, so the images are loaded into it directly.
    for version in project.commits:
        project.release(version, "--push-only")
    images = [
        project.get_image(name, version)
        for name in ("airflow", "sales", "warehouse")
        for version in project.commits
    ]
    subprocess.run(["kind", "load", "docker-image", "--name", kubectl.CLUSTER, *images], check=True)

    storage = {
        "AWS_ACCESS_KEY_ID": "trial-key-id",
        "AWS_SECRET_ACCESS_KEY": "trial-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": external.endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    secrets.write_secrets({"storage": storage, "deploy-key": {"gitSshKey": external.deploy_key}})
    secrets.write_secrets({"storage": storage}, namespaces={"storage": kubectl.STEPS_NAMESPACE})
    try:
        uninstall_releases()
        deploy_version("one")
        yield deploy_version
    finally:
        uninstall_releases()
        for namespace in (kubectl.AIRFLOW_NAMESPACE, kubectl.STEPS_NAMESPACE):
            kubectl.run(
                "delete", "secrets", "storage", "deploy-key", "--ignore-not-found", namespace=namespace
            )
        run_make("deploy")
