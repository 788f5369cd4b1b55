"""Hatch's build hook and version source."""

import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NEXT_RELEASE = "0.2.0"
# `git archive` fills this in; see .gitattributes.
ARCHIVED_COMMIT = "$Format:%ct %H$"
ROOT = Path(__file__).parent


def get_version() -> str:
    """Return a version that names the commit, and sorts by its time, also in a shallow clone."""
    commit, suffix = ARCHIVED_COMMIT, ""
    if (ROOT / ".git").exists():
        commit = _run_git("log", "-1", "--no-show-signature", "--format=%ct %H")
        suffix = ".dirty" if _run_git("status", "--porcelain") else ""
    if commit.startswith("$"):
        return f"{NEXT_RELEASE}.dev0+unknown"
    timestamp, commit_hash = commit.split()
    commit_time = datetime.fromtimestamp(int(timestamp), UTC)
    return f"{NEXT_RELEASE}.dev{commit_time:%Y%m%d%H%M%S}+g{commit_hash[:10]}{suffix}"


def _run_git(*arguments: str) -> str:
    return subprocess.check_output(["git", "--no-optional-locks", *arguments], cwd=ROOT, text=True)


class PackageDataHook(BuildHookInterface[Any]):
    """Adds the project template and the manual to a wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._directory = TemporaryDirectory()
        if version != "editable":
            sys.path.insert(0, str(ROOT / "src"))
            from podsteps.project import checkout, files

            files.write_files(Path(self._directory.name), checkout.render_package_data(ROOT))
            build_data["force_include"][self._directory.name] = "podsteps"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._directory.cleanup()
