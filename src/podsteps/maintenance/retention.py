"""Deletes outputs, pods, logs and run history after their retention. The CronJob `retention` runs this."""

import traceback
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from podsteps.maintenance import databases, directories, history
from podsteps.maintenance.databases import Connection
from podsteps.maintenance.pods import StepPods
from podsteps.runtime.store import get_run_directory

Days = Annotated[float | None, typer.Option(min=0, help="Retention in days. If unset, none is deleted.")]


def find_retained_outputs(airflow: Connection, cutoff: datetime) -> set[str]:
    """Return the run directories in the store that must be kept even if they are older than `cutoff`."""
    referenced = {"/".join(path.split("/")[:3]) for path in history.find_referenced_outputs(airflow)}
    return referenced | {get_run_directory(*run) for run in history.find_retained_runs(airflow, cutoff)}


def main(
    namespace: Annotated[str, typer.Option(help="The steps' namespace.")] = "steps",
    log_location: Annotated[str, typer.Option(help="The task logs' directory or URL.")] = "/logs",
    outputs_days: Days = None,
    pods_days: Days = None,
    logs_days: Days = None,
    history_days: Days = None,
) -> None:
    def delete_outputs(airflow: Connection, cutoff: datetime) -> str:
        retained = find_retained_outputs(airflow, cutoff)
        return StepPods(namespace).run_command(
            "python", "-m", directories.__name__, cutoff.isoformat(), *retained
        )

    def delete_pods(airflow: Connection, cutoff: datetime) -> str:
        return StepPods(namespace).delete_expired(cutoff, history.find_retained_runs(airflow, cutoff))

    def delete_logs(airflow: Connection, cutoff: datetime) -> str:
        retained = {
            directories.get_log_directory(*run) for run in history.find_retained_runs(airflow, cutoff)
        }
        return directories.delete_expired(log_location, directories.LOG_PATTERNS, cutoff, retained)

    cleanups = [
        ("outputs", outputs_days, delete_outputs),
        ("pods", pods_days, delete_pods),
        ("logs", logs_days, delete_logs),
        ("history", history_days, history.delete_expired),
    ]
    results = [_run_cleanup(name, days, delete) for name, days, delete in cleanups if days is not None]
    raise typer.Exit(0 if all(results) else 1)


def _run_cleanup(name: str, days: float, delete: Callable[[Connection, datetime], str]) -> bool:
    """Return True if `delete` succeeds. An error is only printed, so that the other cleanups still run."""
    print(f"{name} older than {days:g} days:", end=" ", flush=True)
    try:
        with databases.connect(databases.AIRFLOW_URL_VARIABLE) as airflow:
            print(delete(airflow, datetime.now(UTC) - timedelta(days=days)), flush=True)
    except Exception:
        print(f"failed\n{traceback.format_exc()}", flush=True)
        return False
    return True


if __name__ == "__main__":
    typer.run(main)
