"""Checks that the project's files are consistent, and that its forwarded ports are free."""

import socket
from collections.abc import Iterator
from pathlib import Path

import yaml

from podsteps.deploy.doctor.findings import Finding, probe_command
from podsteps.errors import PermanentError
from podsteps.project import skaffold, workspace


def run_checks() -> Iterator[Finding]:
    if not (root := workspace.find_root()):
        yield Finding("note", "project", "none in this directory", "Create one: podsteps init DIR")
        return
    if probe_command(
        "git", "-C", str(root), "ls-files", "--cached", "--others", "--exclude-standard", ".env"
    ):
        advice = "Its secrets would reach the git server. Add it to .gitignore, and `git rm --cached .env`."
        yield Finding("problem", ".env", "git does not ignore it", advice)
    try:
        yield from _check_skaffold(root)
    except (PermanentError, yaml.YAMLError) as error:
        yield Finding("problem", "skaffold.yaml", "cannot be used", str(error))


def _check_skaffold(root: Path) -> Iterator[Finding]:
    config = skaffold.read_config(root)
    images = [directory.name for directory in workspace.list_step_images()]
    if skaffold.replace_step_images(config, images) == config:
        yield Finding("ok", "skaffold.yaml", f"builds {', '.join(images)}")
    else:
        yield Finding("problem", "skaffold.yaml", "lists other images than images/", "Run `podsteps images`.")
    for forward in yaml.safe_load(config).get("portForward", ()):
        if port := forward.get("localPort"):
            yield _check_port(port)


def _check_port(port: int) -> Finding:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        advice = f"Expected while `skaffold dev` runs. Otherwise `lsof -i :{port}` shows the process to stop."
        return Finding("note", f"port {port}", "in use", advice)
    return Finding("ok", f"port {port}", "free")
