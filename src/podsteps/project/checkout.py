"""Renders the project template and the manual from a checkout of podsteps, when a wheel is built.

The build hook imports this before any dependency is installed, so it uses only the standard library.
"""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from podsteps.project import files, skaffold
from podsteps.project.files import Files

# Directories of the package.
TEMPLATE_DIRECTORY = "_template"
MANUAL_DIRECTORY = "manual"

# Git pathspecs. These files keep their paths in a project.
TEMPLATE_PATTERNS = (
    ".env.example",
    ".github/workflows/ci.yaml",
    ".gitignore",
    ".python-version",
    "Makefile",
    "charts",
    "connections.yaml",
    "dags/daily_etl_pipeline.py",
    "images/*",
    "images/airflow",
    "images/demo",
    "images/git-server",
    "images/sales",
    "images/warehouse",
    "k8s",
    "pyproject.toml",
    "requirements.txt",
    "scripts/*.sh",
    "skaffold.yaml",
    "tests/cluster/smoke/test_pipeline.py",
    "tests/pipelines/test_daily_etl_pipeline.py",
    "tests/pipelines/test_policy.py",
    "values.yaml",
)
MANUAL_PATTERNS = ("*.md", "docs")
EXAMPLE_CONNECTIONS = ("cocktail_api", "demo_api", "demo_helpdesk", "demo_shop", "demo_vendor")
LIBRARY_ONLY_LINE = re.compile(r"^.*# Not in projects\.\n", re.MULTILINE)


def render_package_data(root: Path) -> Files:
    """Return the template and the manual of the checkout `root`, by their paths in the package."""
    directories = {
        TEMPLATE_DIRECTORY: _render_template(root),
        MANUAL_DIRECTORY: read_unignored_files(root, *MANUAL_PATTERNS),
    }
    return {
        f"{directory}/{name}": content
        for directory, contents in directories.items()
        for name, content in contents.items()
    }


def read_unignored_files(root: Path, *patterns: str) -> Files:
    return {name: (root / name).read_bytes() for name in list_unignored_files(root, *patterns)}


def list_unignored_files(root: Path, *patterns: str) -> list[str]:
    """List files through git, so that no ignored secret or data is ever copied."""
    with TemporaryDirectory() as empty_repository:
        git = ["git"]
        if not (root / ".git").exists():  # An archive has a .gitignore, and no repository.
            subprocess.run(["git", "init", "--quiet", "--bare", empty_repository], check=True)
            git += ["--git-dir", empty_repository, "--work-tree", "."]
        pathspecs = [f":(glob){pattern}" for pattern in patterns]
        command = [*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *pathspecs]
        names = os.fsdecode(subprocess.check_output(command, cwd=root)).split("\0")
    return sorted({name for name in names if (root / name).is_file()})


def _render_template(root: Path) -> Files:
    template = read_unignored_files(root, *TEMPLATE_PATTERNS)
    images = [path.parts[1] for path in map(Path, template) if path.full_match("images/*/steps.py")]
    filters: dict[str, Callable[[str], str]] = {
        ".github/workflows/ci.yaml": lambda text: LIBRARY_ONLY_LINE.sub("", text),
        "connections.yaml": _remove_example_connections,
        "pyproject.toml": _extract_tool_settings,
        "skaffold.yaml": lambda text: skaffold.replace_step_images(text, images),
    }
    for name, apply_filter in filters.items():
        template[name] = apply_filter(template[name].decode()).encode()
    return template | {"README.md": files.render_text("README.md")}


def _remove_example_connections(connections: str) -> str:
    """Remove whole paragraphs, so that an entry's comment is removed with it."""
    entry = re.compile(rf"^({'|'.join(EXAMPLE_CONNECTIONS)}):", re.MULTILINE)
    return "\n\n".join(part for part in connections.strip().split("\n\n") if not entry.search(part)) + "\n"


def _extract_tool_settings(pyproject: str) -> str:
    """Keep the tables of pytest and ruff, which the template's Python files are written for."""
    tables = re.split(r"^(?=\[)", pyproject, flags=re.MULTILINE)
    return (
        "".join(table for table in tables if table.startswith(("[tool.pytest", "[tool.ruff"))).strip() + "\n"
    )
