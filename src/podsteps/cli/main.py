"""The `podsteps` command. Commands import their dependencies lazily, so that `--help` is fast."""

import atexit
import signal
import sys
from typing import Annotated

import typer

from podsteps.cli import doctor, listing, mail, project_commands, replicate, run, show, sql, ui
from podsteps.cli.cluster import app as cluster
from podsteps.cli.parsing import LazyLoadCommand, TextCommand
from podsteps.errors import PodstepsError
from podsteps.runtime.process import exit_without_teardown, limit_blas_spinning, reduce_garbage_collection

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    # These options default to None, which Typer would import pydantic to convert.
    context_settings={"default_map": dict.fromkeys(["help", "install_completion", "show_completion"], False)},
)
app.command()(project_commands.init)
app.command()(project_commands.new)
app.command("list")(listing.list_dags)
app.command()(run.run)
app.command()(show.show)
app.command()(sql.sql)
app.command()(mail.mail)
app.command("load", cls=LazyLoadCommand, help="Load a file into a table of the warehouse.")(lambda: None)
app.command(cls=TextCommand)(replicate.replicate)
app.command()(ui.ui)
app.command()(doctor.doctor)
app.command()(project_commands.images)
app.command()(project_commands.upgrade)
app.command()(run.prepare)
app.add_typer(cluster, name="cluster")


@app.command(hidden=True)
def find_postgres() -> None:
    """Print the directory of PostgreSQL's server programs, or fail. scripts/setup.sh calls this."""
    from podsteps.local.postgres import find_bin_directory

    print(find_bin_directory())


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"podsteps {version('podsteps')}")
        raise typer.Exit


@app.callback()
def podsteps(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Python ETL on Airflow on Kubernetes."""


def main() -> None:
    limit_blas_spinning()
    reduce_garbage_collection()
    # As for Ctrl-C, stop the servers that the command started.
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    try:
        app()
    except SystemExit as system_exit:
        if not system_exit.code:
            # Deferred, because the command server calls `main` repeatedly.
            atexit.register(exit_without_teardown, 0)
        raise
    except PodstepsError as error:
        sys.exit(f"Error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"Error: {error}. Install podsteps with its extra: podsteps[local].")
