"""`podsteps run` and `podsteps prepare`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import date
from typing import Annotated, TextIO

import typer
from typer import Option

from podsteps.cli.display import AsJson, DagId, print_json
from podsteps.errors import PermanentError


def run(
    dag_id: DagId,
    first_date: Annotated[
        str | None,
        Option("--date", metavar="YYYY-MM-DD", help="The day of the data. Default: the last complete day."),
    ] = None,
    last_date: Annotated[
        str | None, Option("--to", metavar="YYYY-MM-DD", help="Run each interval up to this day.")
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Set a parameter of the DAG.")
    ] = None,
    task: Annotated[
        str | None, Option(metavar="TASK_ID", help="Run only this task, on the outputs of an earlier run.")
    ] = None,
    pdb: Annotated[bool, Option("--pdb", help="Open the debugger where a step fails.")] = False,
    sensor_timeout: Annotated[
        float, Option(metavar="SECONDS", min=0, help="The maximum timeout of a sensor.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """Run a DAG without a cluster, each step as a subprocess."""
    from podsteps.cli.report import print_report
    from podsteps.local import airflow, commands
    from podsteps.local.report import RunReport

    first_day, last_day = _parse_date_range(first_date, last_date)
    options = commands.RunOptions(
        first_day=first_day,
        last_day=last_day,
        param_assignments=param or [],
        task_id=task,
        debug=pdb,
        sensor_timeout=sensor_timeout,
    )
    with _reserve_stdout() as stdout:

        def handle_report(report: RunReport, title: str) -> None:
            if not as_json:
                with redirect_stdout(stdout):
                    print_report(report, title)

        reports = commands.run_dag(dag_id, options, handle_report)
    if as_json:
        print_json(reports if last_day else reports[0])
    if any(report.state != "success" for report in reports):
        print(f"Airflow's log is in {airflow.get_log_file()}", file=sys.stderr)
        raise typer.Exit(1)


def prepare() -> None:
    """Build each image's environment and Airflow's database, so that runs need no network."""
    from podsteps.local.commands import prepare_project

    prepare_project()


def _parse_date_range(first_date: str | None, last_date: str | None) -> tuple[date | None, date | None]:
    if not first_date:
        if last_date:
            raise PermanentError("--to needs --date, the first day of the range.")
        return None, None
    first_day = _parse_date("--date", first_date)
    last_day = _parse_date("--to", last_date) if last_date else None
    if last_day and last_day < first_day:
        raise PermanentError(f"--to {last_day} is before --date {first_day}.")
    return first_day, last_day


def _parse_date(option: str, text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise PermanentError(f"{option} takes a date as YYYY-MM-DD, not {text!r}.") from None


@contextmanager
def _reserve_stdout() -> Iterator[TextIO]:
    """Yield the original stdout, and redirect its file descriptor to stderr for the tasks' subprocesses."""
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        try:
            yield stdout
        finally:
            os.dup2(stdout.fileno(), 1)
