"""`podsteps init`, `new`, `images` and `upgrade`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from podsteps.project import workspace


def init(
    directory: Annotated[
        Path, Argument(metavar="DIR", help="A new directory, or an existing repository of DAGs.")
    ],
) -> None:
    """Create a project, with a sales pipeline as its example."""
    from podsteps.project.init import create_project

    for name, alternate_name in create_project(directory).items():
        print(f"Kept your {name}. podsteps' version is {alternate_name}.")
    print(f"Created a project in {directory}. Next:\n")
    print(f"    cd {shlex.quote(str(directory))}\n    podsteps run daily_etl_pipeline\n    podsteps new NAME")


def new(name: Annotated[str, Argument(help="Names the DAG, its image and its schema.")]) -> None:
    """Add a pipeline: a DAG, its steps and a test."""
    from podsteps.project.pipelines import add_pipeline

    for path in add_pipeline(name):
        print(f"Added {path}")
    print(f"Next: podsteps run {name}")


def images() -> None:
    """List in skaffold.yaml each directory of images/ that has a steps.py."""
    from podsteps.project import skaffold

    root, names = workspace.get_root(), [directory.name for directory in workspace.list_step_images()]
    skaffold.write_config(root, skaffold.replace_step_images(skaffold.read_config(root), names))
    print(f"Step images in skaffold.yaml: {', '.join(names) or 'none'}")


def upgrade(
    base: Annotated[
        Path | None,
        Option(metavar="DIR", help="An unedited project of the current version. Default: from vendor/."),
    ] = None,
) -> None:
    """Upgrade the project to this podsteps, and merge the template's changes with your edits."""
    from podsteps.project.upgrade import upgrade_project

    if not (result := upgrade_project(workspace.get_root(), base)):
        print("The project already has this version. To upgrade, run a newer podsteps, from outside .venv.")
        return
    print(f"Upgraded to podsteps {result.version}. The changes are staged; `git reset --hard` undoes them.")
    for name in result.conflicts:
        print(f"Conflict in {name}. Resolve it, then `git add` it.")
    if not result.is_locked:
        print("The lock files are not updated yet. Run `make lock`.")
    print("Next: follow the upgrade steps in podsteps' changelog, run `make test`, and commit.")
    if result.conflicts or not result.is_locked:
        raise typer.Exit(1)
