"""Creates and deletes the kind cluster, with the resources that must outlive `skaffold dev`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from podsteps.deploy import chart, kubectl, secrets
from podsteps.errors import PermanentError
from podsteps.project import workspace

TOOL_URLS = {
    "git": "https://git-scm.com/downloads",
    "docker": "https://docs.docker.com/get-docker/",
    "kind": "https://kind.sigs.k8s.io/docs/user/quick-start/",
    "kubectl": "https://kubernetes.io/docs/tasks/tools/",
    "helm": "https://helm.sh/docs/intro/install/",
    "skaffold": "https://skaffold.dev/docs/install/",
}


def create_cluster() -> None:
    """Create the cluster with its namespaces, volumes and Secrets. Idempotent."""
    root = workspace.get_root()
    if missing := [f"  {tool}: {url}" for tool, url in TOOL_URLS.items() if not shutil.which(tool)]:
        raise PermanentError("\n".join(["Install these first:", *missing]))
    if subprocess.run(["docker", "info"], capture_output=True).returncode:
        raise PermanentError("Docker is not running, or this user has no permission to use it.")
    chart.fetch_chart(root)
    (root / "data").mkdir(exist_ok=True)
    if owner := get_owning_project():
        if not owner.exists() or not owner.samefile(root):
            raise PermanentError(
                f"The cluster belongs to the project in {owner}. Run `make kind-down` to delete it."
            )
        _run_kind("export", "kubeconfig", "--name", kubectl.CLUSTER)
    else:
        image = os.environ.get("KIND_NODE_IMAGE")
        _run_kind(
            "create", "cluster", "--config=k8s/kind.yaml", "--wait=5m", *(["--image", image] if image else [])
        )
    manifests = (f"--filename={root / 'k8s' / name}" for name in ("namespaces.yaml", "kind-volumes.yaml"))
    kubectl.run("apply", *manifests, namespace=None)
    secrets.create_generated_secrets()
    secrets.sync_project_secrets()


def delete_cluster() -> None:
    _run_kind("delete", "cluster", "--name", kubectl.CLUSTER)


def get_owning_project() -> Path | None:
    """Return the directory whose data/ the cluster's node mounts, or None if there is no cluster."""
    result = subprocess.run(
        ["docker", "container", "inspect", f"{kubectl.CLUSTER}-control-plane"], capture_output=True
    )
    if result.returncode:
        return None
    binds: list[str] = json.loads(result.stdout)[0]["HostConfig"]["Binds"]
    source = next((bind.partition(":/project-data")[0] for bind in binds if ":/project-data" in bind), "/")
    return Path(source.removeprefix("/host_mnt")).parent  # Docker Desktop's prefix for host paths.


def _run_kind(*arguments: str) -> None:
    if subprocess.run(["kind", *arguments], cwd=workspace.get_root()).returncode:
        raise PermanentError(f"kind {arguments[0]} failed. See its output above.")
