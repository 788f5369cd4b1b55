"""The checks before a release, and the environment of its image builds."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from podsteps.deploy import release
from podsteps.errors import PermanentError


@pytest.fixture
def git(tmp_path):
    def run_git(*arguments):
        settings = ("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
        return subprocess.check_output(["git", *settings, *arguments], cwd=tmp_path, text=True).strip()

    (tmp_path / "k8s").mkdir()
    (tmp_path / release.SITE_FILE).write_text("release: { context: somewhere }")
    run_git("init", "--quiet")
    run_git("add", ".")
    run_git("commit", "--quiet", "--message=First")
    run_git("update-ref", "refs/remotes/origin/main", "HEAD")
    return run_git


def test_only_a_pushed_commit_is_released(git, tmp_path):
    first = git("rev-parse", "HEAD")
    assert release.resolve_commit(tmp_path, None) == first
    (tmp_path / "new.py").touch()
    with pytest.raises(PermanentError, match="not committed"):
        release.resolve_commit(tmp_path, None)
    git("add", ".")
    git("commit", "--quiet", "--message=Second")
    with pytest.raises(PermanentError, match="on no remote"):
        release.resolve_commit(tmp_path, None)
    with pytest.raises(PermanentError, match="no commit --all"):
        release.resolve_commit(tmp_path, "--all")
    assert release.resolve_commit(tmp_path, "HEAD~") == first


def test_settings_are_read_from_the_commit_and_a_missing_one_is_reported(git, tmp_path):
    (tmp_path / release.SITE_FILE).write_text(
        "release: { context: somewhere, registry: not.committed.invalid }"
    )
    with pytest.raises(PermanentError, match=r"Set release\.registry in k8s/site\.yaml"):
        release.release_commit(tmp_path, "HEAD", push_only=True)


def test_the_build_script_finds_the_tools_of_this_python_environment(
    git, tmp_path, tmp_path_factory, monkeypatch
):
    tool_directory = tmp_path_factory.mktemp("tools")
    for name, script in {"helm": "exit 0", "docker": "echo no such manifest >&2; exit 1"}.items():
        (tool_directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (tool_directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tool_directory), prepend=os.pathsep)
    log = tool_directory / "build.log"
    (tmp_path / "images").mkdir()
    (tmp_path / "images/build.sh").write_text(f'printf "%s\\n" "$IMAGE" "$PATH" > "{log}"')
    (tmp_path / release.SITE_FILE).write_text(
        "release: { context: a, registry: registry.invalid, platforms: [linux/amd64] }"
    )
    git("add", ".")
    git("commit", "--quiet", "--message=Second")
    git("update-ref", "refs/remotes/origin/main", "HEAD")

    commit = release.release_commit(tmp_path, None, push_only=True)

    assert log.read_text().splitlines() == [
        f"registry.invalid/podsteps-airflow:{commit}",
        f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}",
    ]
