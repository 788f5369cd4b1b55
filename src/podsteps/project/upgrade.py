"""`podsteps upgrade`. The template in the project's current wheel is the base of the merge."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePath

from packaging.version import Version

from podsteps.errors import PermanentError
from podsteps.project import checkout, skaffold, template, wheels, workspace
from podsteps.project.files import Files
from podsteps.project.git import list_paths, run_git
from podsteps.project.merge import merge_files

LOCK_FILES = ("requirements*.txt", "images/base.txt", "images/*/requirements.txt")
# `make lock` cannot run while one of these has a conflict.
LOCK_INPUTS = ("Makefile*", ".python-version*", "scripts/*", "**/requirements.in")


@dataclass
class UpgradeResult:
    version: Version
    conflicts: list[str]
    is_locked: bool


def upgrade_project(root: Path, base_directory: Path | None = None) -> UpgradeResult | None:
    """Upgrade `root` to the running podsteps, and stage the changes. Return None if it has that version.

    `base_directory` is an unedited project of the current version, to use as the base of the merge.
    """
    if run_git(root, "status", "--porcelain", "--untracked-files=normal"):
        raise PermanentError("The work tree has uncommitted changes. Commit or stash them, then upgrade.")
    wheel = wheels.get_running_wheel()
    if base_directory:
        base = _read_base_directory(base_directory)
    else:
        path = _find_vendored_wheel(root)
        current = wheels.Wheel.read(path)
        if current == wheel:
            return None
        if Version(wheel.version.public) < Version(current.version.public):
            raise PermanentError(
                f"The project has podsteps {current.version}, and this one is the older {wheel.version}. "
                "Install a newer podsteps, and run its upgrade."
            )
        base = current.template | {f"vendor/{path.name}": path.read_bytes()}
    base, target = _adapt_template(base, root), _adapt_template(wheel.template, root)
    target |= wheel.to_vendored_file()
    _exclude_from_merge(root, base, target)
    conflicts = merge_files(root, base, target, f"Upgrade podsteps to {wheel.version}")
    can_lock = not any(_matches_any(name, LOCK_INPUTS) for name in conflicts)
    return UpgradeResult(wheel.version, conflicts, can_lock and _update_locks(root))


def _find_vendored_wheel(root: Path) -> Path:
    match list(root.glob(wheels.VENDORED_PATTERN)):
        case [path]:
            return path
        case []:
            raise PermanentError(
                f"The project has no {wheels.VENDORED_PATTERN} to take the base of the merge from. "
                "Pass --base; see Upgrading in podsteps' changelog."
            )
    raise PermanentError("vendor/ has several wheels of podsteps. Remove all but the one in use.")


def _read_base_directory(directory: Path) -> Files:
    base = checkout.read_unignored_files(directory, "**") if directory.is_dir() else {}
    if not {"README.md", "skaffold.yaml"} <= base.keys():
        raise PermanentError(f"--base {directory} is not a project that `podsteps init` wrote.")
    return base


def _adapt_template(files: Files, root: Path) -> Files:
    """Repeat what podsteps' commands changed in the project, so that it causes no conflict."""
    images = [image.name for image in workspace.list_step_images(root)]
    config = skaffold.replace_step_images(files["skaffold.yaml"].decode(), images)
    renamed = [
        name for name in template.RENAMABLE_FILES if (root / template.get_alternate_name(name)).exists()
    ]
    return template.use_alternate_names(
        template.set_title(files, root) | {"skaffold.yaml": config.encode()}, renamed
    )


def _exclude_from_merge(root: Path, base: Files, target: Files) -> None:
    """Leave out the files that the user has deleted, and edited lock files, which are regenerated."""
    tracked = set(list_paths(root, "ls-files"))
    # Git would overwrite an ignored file, of which it has no copy.
    for name in target.keys() - base.keys() - tracked:
        if os.path.lexists(root / name):
            raise PermanentError(
                f"The upgrade adds {name}, where there is an ignored file. Rename that file."
            )
    for name, content in list(base.items()):
        if name not in tracked or (_matches_any(name, LOCK_FILES) and (root / name).read_bytes() != content):
            del base[name]
            target.pop(name, None)


def _matches_any(name: str, patterns: tuple[str, ...]) -> bool:
    return any(map(PurePath(name).full_match, patterns))


def _update_locks(root: Path) -> bool:
    """Run `make lock` and stage its changes. Return False if it fails."""
    alternate = template.get_alternate_name("Makefile")
    makefile = alternate if (root / alternate).exists() else "Makefile"
    try:
        if subprocess.call(["make", "--silent", f"--file={makefile}", "lock", "ARGS="], cwd=root):
            return False
    except FileNotFoundError:
        return False
    changed = list_paths(root, "ls-files", "--modified", "--others", "--exclude-standard")
    run_git(root, "add", "--", *(name for name in changed if _matches_any(name, LOCK_FILES)))
    return True
