"""`podsteps show`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from podsteps.cli.display import AsJson, DagId, OnCluster
from podsteps.errors import PermanentError
from podsteps.formatting import format_count


def show(
    dag_id: DagId,
    task_id: Annotated[str, Argument(help="The task's id, as `podsteps run` prints it.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Save the output; a table as .csv, .parquet or .json."),
    ] = None,
    key: Annotated[str | None, Option(help="Select one of several outputs by name.")] = None,
    index: Annotated[int | None, Option(min=0, help="Select one task instance of a fan-out.")] = None,
    limit: Annotated[int, Option(min=0, help="The maximum number of rows to print.")] = 20,
    escape_formulas: Annotated[
        bool,
        Option(help="In a .csv, put an apostrophe before text that a spreadsheet would run as a formula."),
    ] = True,
    cluster: OnCluster = False,
    as_json: AsJson = False,
) -> None:
    """Print a task's latest output: a table, a file or a value."""
    from podsteps.cli.outputs import print_output, save_output
    from podsteps.local.instances import describe_missing_outputs, select_values
    from podsteps.local.outputs import download_to_temporary_store, open_local_store, select_output

    if cluster:
        from podsteps.deploy.access import download_reference, get_latest_outputs
    else:
        from podsteps.local.commands import get_latest_outputs

    instances = get_latest_outputs(dag_id, task_id)
    if not instances or not (values := select_values(instances, index)):
        raise PermanentError(f"{dag_id}.{task_id} has no output. It has not succeeded, or it returns None.")
    if index is None and (warning := describe_missing_outputs(instances)):
        print(warning, file=sys.stderr)
    value = select_output(values, key)
    with download_to_temporary_store(value, download_reference) if cluster else open_local_store() as store:
        if not output:
            print_output(value, store, limit, as_json)
        elif escaped_count := save_output(value, store, output, escape_formulas):
            print(
                f"Escaped {format_count(escaped_count, 'cell')} that a spreadsheet would run as a formula, "
                "with a leading apostrophe. --no-escape-formulas writes the text unchanged.",
                file=sys.stderr,
            )
