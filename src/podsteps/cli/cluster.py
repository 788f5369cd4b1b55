"""`podsteps cluster`, which the Makefile calls."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Manage the kind cluster, and release to another."
)


@app.command()
def up() -> None:
    """Create the cluster, its volumes and its secrets. Idempotent."""
    from podsteps.deploy import kind

    kind.create_cluster()
    print("The cluster is ready. Next: skaffold dev")


@app.command()
def down() -> None:
    """Delete the cluster, with its data, run history and secrets."""
    from podsteps.deploy import kind

    kind.delete_cluster()


@app.command("secrets")
def send_secrets() -> None:
    """Send .env and connections.yaml to the cluster."""
    from podsteps.deploy import secrets

    secrets.sync_project_secrets()


@app.command()
def password() -> None:
    """Print the password of the UI's user, admin."""
    from podsteps.deploy import secrets

    print(secrets.read_value(secrets.KEYS_SECRET, "admin-password"))


@app.command("backup")
def create_backup() -> None:
    """Save both databases and Airflow's keys in a new subdirectory of backups/."""
    from podsteps.deploy import backup
    from podsteps.project import workspace

    print(backup.create_backup(workspace.get_root() / "backups"))


@app.command()
def restore(
    directory: Annotated[Path, typer.Argument(help="A directory that `backup` created.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace databases that hold data.")] = False,
) -> None:
    """Restore a backup into the deployed cluster. Airflow is stopped during the restore."""
    from podsteps.deploy import backup

    backup.restore_backup(directory, overwrite)
    print("Restored. The UI's password is that of the backup; `make password` prints it.")


@app.command("release")
def release_commit(
    commit: Annotated[
        str | None, typer.Argument(help="Defaults to HEAD. An earlier commit rolls back.")
    ] = None,
    push_only: Annotated[
        bool, typer.Option("--push-only", help="Build and push, and deploy nothing.")
    ] = False,
) -> None:
    """Build, push and deploy one commit, to the registry and the cluster of k8s/site.yaml."""
    from podsteps.deploy import release
    from podsteps.project import workspace

    commit_hash = release.release_commit(workspace.get_root(), commit, push_only)
    print(f"{'Pushed' if push_only else 'Released'} {commit_hash}.")
