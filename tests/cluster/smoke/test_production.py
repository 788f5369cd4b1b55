"""The production profile, rendered by Skaffold and checked by kind's API server. Nothing here is deployed."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml
from moto.server import ThreadedMotoServer

from podsteps.deploy import kubectl
from podsteps.deploy.release import VALUES_FILES
from podsteps.project import workspace

ROOT = Path(__file__).parents[3]
COMMIT = "c0" * 20
REGISTRY = "registry.invalid/data"
SITE = {
    "site.host": "airflow.example.invalid",
    "site.ingressNamespace": "ingress",
    "site.prometheusNamespace": "monitoring",
    "ingress.apiServer.ingressClassName": "public",
    "dags.gitSync.repo": "git@git.invalid:data/pipelines.git",
    "dags.gitSync.knownHosts": "git.invalid ssh-ed25519 AAAA",
    "store.url": "s3://bucket/outputs",
    "taskLogs.url": "s3://bucket/logs",
    "imagePullSecrets[0]": "pull",
    "steps.pullSecrets[0]": "pull",
    "steps.serviceAccount": "default",
    "images.gitSync.repository": "mirror.invalid/git-sync",
}
# Uploads a task's log as a worker does, and reads it as the API server does.
LOG_ROUND_TRIP = """
import pathlib, types
from airflow.logging_config import get_remote_task_log
from airflow.sdk.log import load_remote_log_handler
import statsd

name = "dag_id=sales/run_id=one/task_id=load/attempt=1.log"
local = pathlib.Path("/opt/airflow/logs", name)
local.parent.mkdir(parents=True)
local.write_text("3 lines loaded")
load_remote_log_handler().upload(name, None)
assert not local.exists()
print(get_remote_task_log().read(name, None)[1])
"""


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    """The manifests of the project's skaffold.yaml by kind and name, with SITE instead of site.yaml."""
    directory = tmp_path_factory.mktemp("render")
    config = yaml.safe_load((ROOT / "skaffold.yaml").read_text())
    for release in config["deploy"]["helm"]["releases"]:
        release["setValues"] = dict(SITE)
    (directory / "skaffold.yaml").write_text(yaml.safe_dump(config))
    names = ["airflow", *(image.name for image in workspace.list_step_images())]
    builds = [
        {"imageName": f"podsteps-{name}", "tag": f"{REGISTRY}/podsteps-{name}:{COMMIT}"} for name in names
    ]
    (directory / "builds.json").write_text(json.dumps({"builds": builds}))
    files = [
        f"--filename={directory}/skaffold.yaml",
        f"--build-artifacts={directory}/builds.json",
        f"--output={directory}/out",
    ]
    command = ["skaffold", "render", "--profile=production", "--offline", "--digest-source=none", *files]
    subprocess.run(command, cwd=ROOT, check=True)
    rendered = filter(None, yaml.safe_load_all((directory / "out").read_text()))
    return {f"{manifest['kind']}/{manifest['metadata']['name']}": manifest for manifest in rendered}


@pytest.fixture(scope="module")
def pods(manifests):
    """The spec of every pod that production runs."""
    worker = yaml.safe_load(manifests["ConfigMap/airflow-config"]["data"]["pod_template_file.yaml"])
    deployed = json.loads(manifests["ConfigMap/podsteps"]["data"]["deployment.json"])
    deployed["pod"]["spec"]["containers"][0]["image"] = deployed["images"]["warehouse"]
    specs = {"worker": worker["spec"], "step": deployed["pod"]["spec"]}
    for name, manifest in manifests.items():
        spec = manifest.get("spec", {})
        if template := spec.get("jobTemplate", {"spec": spec})["spec"].get("template"):
            specs[name] = template["spec"]
    return specs


def get_containers(pod):
    return pod["containers"] + (pod.get("initContainers") or [])


def get_variables(container):
    return {variable["name"]: variable.get("value") for variable in container.get("env") or []}


def count_accepted(verb, items):
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode()
    options = ("--dry-run=server", "--validate=strict", "--output=name", "--filename=-")
    return len(kubectl.run(*verb, *options, namespace=None, stdin=listing).splitlines())


def test_the_api_server_accepts_every_manifest(manifests):
    # Renamed, because the API server would otherwise validate them as updates of the deployed resources.
    items = [
        manifest
        | {
            "metadata": {"namespace": kubectl.AIRFLOW_NAMESPACE}
            | manifest["metadata"]
            | {"name": f"new-{manifest['metadata']['name']}"}
        }
        for manifest in manifests.values()
    ]
    assert count_accepted(["apply"], items) == len(manifests) > 30


def test_every_pod_meets_the_restricted_standard(pods):
    metadata = {"generateName": "trial-", "namespace": kubectl.AIRFLOW_NAMESPACE}
    items = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": pod | {"serviceAccountName": "default"},
        }
        for pod in pods.values()
    ]
    assert count_accepted(["create"], items) == len(pods) > 8


def test_images_and_dags_are_from_the_same_commit(pods):
    all_containers = [container for pod in pods.values() for container in get_containers(pod)]
    project_images = {container["image"] for container in all_containers if "podsteps" in container["image"]}
    assert project_images == {f"{REGISTRY}/podsteps-{name}:{COMMIT}" for name in ("airflow", "warehouse")}
    syncs = [
        get_variables(container) for container in all_containers if container["name"].startswith("git-sync")
    ]
    assert len(syncs) >= 3
    for sync in syncs:
        assert sync["GITSYNC_REF"] == sync["GIT_SYNC_BRANCH"] == COMMIT
        assert sync["GITSYNC_SSH_KNOWN_HOSTS"] == "true"


def test_the_official_charts_images_may_come_from_a_mirror(pods):
    (sync,) = pods["worker"]["initContainers"]
    assert sync["image"].startswith(SITE["images.gitSync.repository"])


def test_nothing_is_specific_to_a_node_or_to_kind(manifests, pods):
    assert not [name for name in manifests if name.startswith(("Persistent", "StatefulSet/"))]
    # The official chart always creates this Secret, for Celery.
    assert {name for name in manifests if name.startswith("Secret/")} <= {"Secret/airflow-broker-url"}
    assert not {"Deployment/demo", "Deployment/git-server"} & manifests.keys()
    for pod in pods.values():
        assert not any("persistentVolumeClaim" in volume for volume in pod.get("volumes") or [])
        assert pod["imagePullSecrets"] == [{"name": "pull"}]
    for name in ("step", "worker", "Deployment/airflow-dag-processor"):
        assert get_variables(pods[name]["containers"][0])["PODSTEPS_EXAMPLES"] == "off"


def test_the_ui_has_tls_and_a_node_can_be_drained(manifests):
    assert manifests["Ingress/airflow-ingress"]["spec"]["tls"][0]["hosts"] == [SITE["site.host"]]
    for component in ("scheduler", "api-server"):
        assert manifests[f"Deployment/airflow-{component}"]["spec"]["replicas"] == 2
        assert manifests[f"PodDisruptionBudget/airflow-{component}-pdb"]["spec"]["maxUnavailable"] == 1
    assert not manifests["NetworkPolicy/steps"]["spec"].get("ingress")


def get_helm_error(settings):
    options = [f"--values={name}" for name in VALUES_FILES]
    options += [
        f"--set={name}={value}"
        for name, value in ({"steps.images.warehouse": f"w:{COMMIT}"} | settings).items()
    ]
    process = subprocess.run(
        ["helm", "template", "charts/podsteps", *options], cwd=ROOT, capture_output=True, text=True
    )
    assert process.returncode
    return process.stderr


def test_missing_settings_are_named():
    message = get_helm_error({})
    assert [name for name in SITE if name not in message] == list(SITE)[-4:]  # Those are optional.


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("steps.images.warehouse", f"w:{COMMIT}-dirty"),
        ("store.url", "s3://key:secret@bucket"),
        ("retention.days.logs", "0"),
        ("retention.days.log", "30"),
    ],
)
def test_an_invalid_setting_is_named(name, value):
    assert name in get_helm_error(SITE | {name: value})


def test_airflows_image_stores_task_logs_on_s3(manifests, tmp_path):
    (config := tmp_path / "airflow.cfg").write_text(
        manifests["ConfigMap/airflow-config"]["data"]["airflow.cfg"]
    )
    config.chmod(0o644)
    image = kubectl.get("deployment", "airflow-scheduler")["spec"]["template"]["spec"]["containers"][0][
        "image"
    ]
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        httpx.put(f"{endpoint}/bucket", trust_env=False).raise_for_status()
        aws_settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
        options = [
            f"--env=AWS_{name}={value}"
            for name, value in (aws_settings | {"EC2_METADATA_DISABLED": "true"}).items()
        ]
        options += [
            "--env=AIRFLOW__METRICS__STATSD_HOST=127.0.0.1",
            f"--volume={config}:/opt/airflow/airflow.cfg:ro",
        ]
        docker = ["docker", "run", "--rm", "--network=host", "--entrypoint=python", *options, image]
        assert "3 lines loaded" in subprocess.check_output([*docker, "-c", LOG_ROUND_TRIP], text=True)
        assert "<Key>logs/dag_id=sales/run_id=one/" in httpx.get(f"{endpoint}/bucket", trust_env=False).text
    finally:
        server.stop()
