"""Checks the tools, and Docker's memory."""

import re
from collections.abc import Iterator
from importlib.util import find_spec

from podsteps.deploy.doctor.findings import Finding, probe_command
from podsteps.deploy.kind import TOOL_URLS
from podsteps.errors import PermanentError
from podsteps.local.postgres import find_bin_directory
from podsteps.project import workspace

# For each tool, the arguments that print its version, and the minimum version that the project needs.
VERSION_CHECKS = {
    "git": ("--version", (2, 0)),
    "docker": ("--version", (23, 0)),
    "kind": ("version", (0, 27)),
    "kubectl": ("version --client", (1, 30)),
    "helm": ("version --short", (3, 19)),
    "skaffold": ("version", (2, 24)),
}
# Docker Desktop reports slightly less than the 6 GB that it is configured with.
MIN_MEMORY_GIB = 5.5


def run_checks() -> Iterator[Finding]:
    if not find_spec("airflow"):
        yield Finding(
            "problem", "Airflow", "not installed", "Install podsteps with its extra: podsteps[local]."
        )
    yield _check_postgres()
    for tool in TOOL_URLS:
        yield (finding := _check_tool(tool))
        if tool == "docker" and finding.state == "ok":
            yield _check_docker_memory()


def _check_postgres() -> Finding:
    if workspace.read_settings().get(workspace.WAREHOUSE_URL_VARIABLE):
        return Finding("ok", "PostgreSQL", f"{workspace.WAREHOUSE_URL_VARIABLE} names the warehouse")
    try:
        return Finding("ok", "PostgreSQL", f"in {find_bin_directory()}")
    except PermanentError as error:
        return Finding("problem", "PostgreSQL", "not found", str(error))


def _check_tool(tool: str) -> Finding:
    arguments, minimum = VERSION_CHECKS[tool]
    advice = f"The cluster needs {minimum[0]}.{minimum[1]} or later. See {TOOL_URLS[tool]}"
    if not (version := re.search(r"(\d+)\.(\d+)[\d.]*", probe_command(tool, *arguments.split()) or "")):
        return Finding("problem", tool, "not found", advice)
    if (int(version[1]), int(version[2])) < minimum:
        return Finding("problem", tool, f"{version[0]} is too old", advice)
    return Finding("ok", tool, version[0])


def _check_docker_memory() -> Finding:
    if not (memory_bytes := int(probe_command("docker", "info", "--format", "{{.MemTotal}}") or 0)):
        return Finding(
            "problem", "Docker", "does not respond", "Start it, and check this user's permissions."
        )
    description = f"{memory_bytes / 2**30:.1f} GiB of memory"
    if memory_bytes < MIN_MEMORY_GIB * 2**30:
        return Finding(
            "problem", "Docker", description, "Allocate 6 GB. In Docker Desktop: Settings, Resources."
        )
    return Finding("ok", "Docker", description)
