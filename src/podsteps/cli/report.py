"""Prints the result of a run."""

from podsteps.cli.display import print_table
from podsteps.formatting import format_task_name
from podsteps.local.report import RunReport


def print_report(report: RunReport, title: str) -> None:
    rows = [
        (
            format_task_name(task.task_id, task.map_index),
            task.state,
            task.tries or None,
            None if task.rows is None else f"{task.rows:,}",
            None if task.seconds is None else f"{task.seconds:.1f}",
        )
        for task in report.tasks
    ]
    print()
    print_table(["task", "state", "tries", "rows", "seconds"], rows, numeric_indexes=[2, 3, 4])
    print()
    for task in report.tasks:
        if task.error:
            print(f"{format_task_name(task.task_id, task.map_index)} failed: {task.error}")
    print(f"{title}: {report.state}", flush=True)
