"""Runs git in a project."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from podsteps.errors import PermanentError


def run_git(
    directory: Path,
    *arguments: str,
    exit_codes: Collection[int] = (0,),
    variables: dict[str, str] | None = None,
) -> str:
    """Return git's output. `exit_codes` count as success, and `variables` extend its environment."""
    try:
        process = subprocess.run(
            ["git", *arguments], cwd=directory, env=os.environ | (variables or {}), capture_output=True
        )
    except FileNotFoundError:
        raise PermanentError("A project is a git repository, and git is not installed.") from None
    if process.returncode not in exit_codes:
        raise PermanentError(f"git failed in {directory}: {os.fsdecode(process.stderr).strip()}")
    return os.fsdecode(process.stdout).removesuffix("\n")


def list_paths(directory: Path, command: str, *arguments: str) -> list[str]:
    """Return the paths that a git command such as `ls-files` prints."""
    return run_git(directory, command, "-z", *arguments).split("\0")[:-1]
