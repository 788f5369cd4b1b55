import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from podsteps.cli.main import app
from podsteps.project import wheels


@pytest.fixture(scope="session")
def built_wheel():
    return wheels.get_running_wheel()


@pytest.fixture(autouse=True)
def _reuse_wheel(monkeypatch, built_wheel):
    monkeypatch.setattr(wheels, "get_running_wheel", lambda: built_wheel)


@pytest.fixture(autouse=True)
def _set_git_identity(monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")


@pytest.fixture
def invoke():
    """Run the `podsteps` command in this process, and return its output."""

    def invoke_command(*arguments, exit_code=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return invoke_command


@pytest.fixture
def shell():
    """Run a bash script in the working directory, with this `podsteps` on PATH, and return its output."""

    def run_script(script, **variables):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "MAKEFLAGS": "", "ARGS": ""} | variables
        process = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run_script


@pytest.fixture
def read_tree():
    def read_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file() and ".git" not in path.parts)
        return {str(path.relative_to(directory)): path.read_bytes() for path in paths}

    return read_files


@pytest.fixture
def project(tmp_path, monkeypatch, invoke):
    """A new project, which is the working directory."""
    invoke("init", root := tmp_path / "team data")
    monkeypatch.chdir(root)
    return root
