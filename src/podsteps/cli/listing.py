"""`podsteps list`."""

import sys

import typer

from podsteps.cli.display import AsJson, print_json, print_table
from podsteps.formatting import format_import_error


def list_dags(as_json: AsJson = False) -> None:
    """List the DAGs with their schedules, and the files that fail to import."""
    from podsteps.local.commands import describe_dags

    dags, import_errors = describe_dags()
    if as_json:
        print_json({"dags": dags, "import_errors": import_errors})
    else:
        rows = [(dag["dag_id"], dag["schedule"], dag["description"]) for dag in dags]
        print_table(["DAG", "schedule", "description"], rows)
        for file_name, error in import_errors.items():
            print(f"\n{format_import_error(file_name, error)}", file=sys.stderr)
    if import_errors:
        raise typer.Exit(1)
