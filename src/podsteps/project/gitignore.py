"""Merges the template's .gitignore into an existing one."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from podsteps.project.git import run_git


def append_rules(root: Path, rules: bytes) -> None:
    """Append `rules` as one block, which later upgrades can then merge into."""
    path = root / ".gitignore"
    existing = path.read_bytes() if path.exists() else b""
    if rules not in existing:
        with path.open("ab") as file:
            file.write((b"\n" if existing else b"") + rules)


def unignore_paths(root: Path, paths: Iterable[Path]) -> None:
    """Add an exception for each of `paths` that is ignored, because an ignored file reaches no image.

    The usual .gitignore for Python ignores `lib/`, for one.
    """
    # Parents first: an exception for a directory usually covers its files.
    for _, group in groupby(sorted(paths, key=_get_depth), key=_get_depth):
        names = (f"{path}/" if not (root / path).is_file() else str(path) for path in group)
        if ignored := run_git(root, "check-ignore", "--", *names, exit_codes=(0, 1)):
            append_rules(root, "".join(f"!/{name}\n" for name in ignored.splitlines()).encode())


def _get_depth(path: Path) -> int:
    return len(path.parts)
