"""Adapts the template's files to one project."""

from collections.abc import Iterable
from pathlib import Path

from podsteps.project.files import Files

# An existing repository is likely to have these. podsteps' version then gets an alternate name.
RENAMABLE_FILES = frozenset(
    {
        ".env.example",
        ".github/workflows/ci.yaml",
        ".python-version",
        "Makefile",
        "README.md",
        "pyproject.toml",
        "requirements.txt",
    }
)


def get_alternate_name(name: str) -> str:
    """Return `requirements.podsteps.txt` for `requirements.txt`. The Makefile looks for such names."""
    path = Path(name)
    return str(path.with_stem(f"{path.stem}.podsteps"))


def use_alternate_names(template: Files, names: Iterable[str]) -> Files:
    alternates = {name: get_alternate_name(name) for name in names}
    return {alternates.get(name, name): content for name, content in template.items()}


def set_title(template: Files, root: Path) -> Files:
    """Make the name of the directory `root` the first heading of the README."""
    _, _, body = template["README.md"].partition(b"\n")
    return template | {"README.md": f"# {root.resolve().name}\n".encode(errors="replace") + body}
