"""Releases one commit to the cluster of k8s/site.yaml: its images, its DAGs and its values."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from podsteps.deploy import chart
from podsteps.errors import PermanentError
from podsteps.project import workspace

SITE_FILE = "k8s/site.yaml"
VALUES_FILES = ("k8s/production.yaml", SITE_FILE)
# Some registries deny access to a repository until its first push.
IMAGE_NOT_FOUND_MESSAGES = ("no such manifest", "unknown", "not found", "denied", "unauthorized")


@dataclass
class Target:
    """The `release` section of k8s/site.yaml."""

    context: str = ""
    registry: str = ""
    platforms: list[str] = field(default_factory=list)


@dataclass
class _Site:
    release: Target = field(default_factory=Target)


def release_commit(root: Path, revision: str | None, push_only: bool) -> str:
    """Build, push and, unless `push_only`, deploy `revision`, which defaults to HEAD. Return its hash."""
    commit = resolve_commit(root, revision)
    with check_out_commit(root, commit) as tree:
        target = read_target(tree)
        image_names = ["airflow", *(image.name for image in workspace.list_step_images(tree))]
        images = {f"podsteps-{name}": f"{target.registry}/podsteps-{name}:{commit}" for name in image_names}
        _check_settings(tree, images["podsteps-airflow"])
        _push_images(tree, target, list(images.values()))
        if not push_only:
            _deploy_images(tree, target, images, chart_cache=chart.fetch_chart(root).parent)
    return commit


def resolve_commit(root: Path, revision: str | None) -> str:
    """Return the hash of `revision`, which must be on a remote. None means HEAD of a clean work tree."""
    if not revision and _capture_output(root, "git", "status", "--porcelain"):
        raise PermanentError("The work tree has changes that are not committed. Commit them, or set COMMIT.")
    commit_expression = f"{revision or 'HEAD'}^{{commit}}"
    try:
        commit = _capture_output(root, "git", "rev-parse", "--verify", "--end-of-options", commit_expression)
    except PermanentError:
        raise PermanentError(f"There is no commit {revision or 'yet'}.") from None
    if not _capture_output(root, "git", "branch", "--remotes", "--contains", commit):
        raise PermanentError(f"Commit {commit[:12]} is on no remote, so git-sync cannot fetch it. Push it.")
    return commit


@contextmanager
def check_out_commit(root: Path, commit: str) -> Iterator[Path]:
    """Yield a temporary clone at `commit`, so that an image tagged with it contains no other files."""
    with TemporaryDirectory() as directory:
        _capture_output(root, "git", "clone", "--shared", "--no-checkout", ".", directory)
        _capture_output(Path(directory), "git", "checkout", "--detach", commit)
        yield Path(directory)


def read_target(tree: Path) -> Target:
    try:
        target = msgspec.yaml.decode((tree / SITE_FILE).read_bytes(), type=_Site).release
    except FileNotFoundError:
        raise PermanentError(f"The commit has no {SITE_FILE}.") from None
    except msgspec.DecodeError as error:
        raise PermanentError(f"{SITE_FILE}: {error}") from None
    if missing := [f"release.{name}" for name in ("context", "registry") if not getattr(target, name)]:
        raise PermanentError(f"Set {' and '.join(missing)} in {SITE_FILE}, and commit it.")
    target.registry = target.registry.rstrip("/")
    return target


def get_node_platforms(context: str) -> list[str]:
    """Return the Docker platforms of the nodes in the cluster of `context`."""
    output_option = "--output=jsonpath={.items[*].metadata.labels.kubernetes\\.io/arch}"
    try:
        architectures = _capture_output(
            Path(), "kubectl", f"--context={context}", "get", "nodes", output_option
        ).split()
    except PermanentError as error:
        raise PermanentError(
            f"{error}\nWithout permission to list nodes, set release.platforms in {SITE_FILE}."
        ) from None
    if not architectures:
        raise PermanentError(f"The cluster has no nodes. Set release.platforms in {SITE_FILE}.")
    return sorted({f"linux/{architecture}" for architecture in architectures})


def _check_settings(tree: Path, image: str) -> None:
    """Render the chart, so that it reports missing settings before the slow image builds."""
    values = [f"--values={name}" for name in VALUES_FILES]
    _capture_output(
        tree, "helm", "template", "charts/podsteps", *values, f"--set=steps.images.warehouse={image}"
    )


def _push_images(tree: Path, target: Target, images: list[str]) -> None:
    """Build and push the missing `images`. No tag is overwritten, so a rollback runs the original images."""
    if missing := [image for image in images if not _is_pushed(image)]:
        platforms = ",".join(target.platforms or get_node_platforms(target.context))
        # The script may need `uv`, which is installed beside this Python. The checkout has no .venv.
        path = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        variables = {"PATH": path, "PLATFORMS": platforms, "PUSH_IMAGE": "true"}
        for image in missing:
            _run_command(tree, "bash", "images/build.sh", IMAGE=image, **variables)


def _is_pushed(image: str) -> bool:
    # Docker pushes to loopback without TLS, but needs --insecure to read from it.
    options = ["--insecure"] if image.split("/")[0].split(":")[0] in ("localhost", "127.0.0.1") else []
    try:
        _capture_output(Path(), "docker", "manifest", "inspect", *options, image)
    except PermanentError as error:
        if not any(message in str(error) for message in IMAGE_NOT_FOUND_MESSAGES):
            raise
        return False
    return True


def _deploy_images(tree: Path, target: Target, images: dict[str, str], chart_cache: Path) -> None:
    (tree / chart_cache.name).symlink_to(chart_cache)
    builds = [{"imageName": name, "tag": image} for name, image in images.items()]
    (tree / "builds.json").write_text(json.dumps({"builds": builds}))
    options = ("--profile=production", f"--kube-context={target.context}", "--build-artifacts=builds.json")
    _run_command(tree, "skaffold", "deploy", *options, "--default-repo=")


def _capture_output(directory: Path, *command: str) -> str:
    try:
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    except FileNotFoundError:
        raise PermanentError(f"{command[0]} is not installed.") from None
    if result.returncode:
        raise PermanentError(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout.strip()


def _run_command(directory: Path, *command: str, **variables: str) -> None:
    try:
        exit_code = subprocess.call(command, cwd=directory, env=os.environ | variables)
    except FileNotFoundError:
        raise PermanentError(f"{command[0]} is not installed.") from None
    if exit_code:
        raise PermanentError(f"{' '.join(command[:2])} failed. See its output above.")
