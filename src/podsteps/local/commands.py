"""The operations behind `run`, `list`, `show`, `ui` and `prepare`.

Airflow reads its settings at import, so each function configures it before importing the modules that use it.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

from podsteps.local import airflow, environments
from podsteps.local.instances import InstanceOutput
from podsteps.local.locks import acquire_file_lock
from podsteps.local.report import RunReport
from podsteps.local.warehouse import open_warehouse
from podsteps.project import workspace
from podsteps.protocol import DEBUG_VARIABLE

if TYPE_CHECKING:
    from podsteps.local.server import AirflowServer


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    first_day: date | None  # None is the last complete day.
    last_day: date | None  # None limits the command to the first run for `first_day`.
    param_assignments: list[str]  # Each is KEY=VALUE.
    task_id: str | None  # If set, only this task runs, on the outputs of an earlier run.
    debug: bool  # Opens the debugger in a failing step, and disables retries.
    sensor_timeout: float


def run_dag(dag_id: str, options: RunOptions, on_report: Callable[[RunReport, str], None]) -> list[RunReport]:
    """Execute each run that `options` select, and call `on_report` with its report and title as it ends."""
    from podsteps.local.services import run_services

    workspace.get_root()  # Fails outside a project, before the state directory is created.
    if options.debug:
        os.environ[DEBUG_VARIABLE] = "1"
    lock_file = workspace.get_state_directory() / "run.lock"
    with ExitStack() as stack:
        stack.enter_context(acquire_file_lock(lock_file, "Waiting for another `podsteps run` to end."))
        terminal = stack.enter_context(airflow.redirect_output_to_log())

        from podsteps.local import dags, runner
        from podsteps.local.execution_api import skip_version_generation
        from podsteps.local.params import parse_params
        from podsteps.local.progress import ProgressReporter
        from podsteps.local.run_planning import format_run, plan_runs
        from podsteps.local.standby import prestart_steps
        from podsteps.local.templates import TemplateResetListener

        dag = dags.load_dag(dag_id)
        params = parse_params(dag, options.param_assignments)
        planned_runs = plan_runs(dag, options.first_day, options.last_day)
        with redirect_stderr(terminal):
            environments.prepare_environments(dags.list_image_directories(dag))
        if not options.debug:  # The debugger needs the terminal, which a waiting process lacks.
            tasks = [task for task in dag.topological_sort() if options.task_id in (None, task.task_id)]
            stack.enter_context(prestart_steps(tasks * len(planned_runs)))
        # PostgreSQL starts during the API's imports. After an interrupt, `stack` awaits it and stops it.
        executor = stack.enter_context(ThreadPoolExecutor(1))
        warehouse_url = executor.submit(stack.enter_context, open_warehouse())
        skip_version_generation()
        with redirect_stderr(terminal):
            stack.enter_context(run_services(warehouse_url.result()))
        runner.shorten_delays(dag, options.sensor_timeout, allow_retries=not options.debug)
        progress = ProgressReporter(terminal)
        stack.enter_context(dags.exclude_other_dags(dag))
        stack.enter_context(runner.register_listeners(TemplateResetListener(dag), progress))

        reports = []
        reuses_latest_run = options.task_id and not options.first_day
        for planned_run in planned_runs:
            title = dag_id if reuses_latest_run else f"{dag_id} for {format_run(dag, planned_run)}"
            with progress.capture_task_output(title):
                if options.task_id:
                    logical_date = None if reuses_latest_run else planned_run.logical_date
                    report = runner.run_task(dag, options.task_id, logical_date, params, progress)
                else:
                    report = runner.run_dag(dag, planned_run, params, progress)
            reports.append(report)
            on_report(report, title)
        return reports


def describe_dags() -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return a description of each DAG, and the import errors by file name."""
    with airflow.redirect_output_to_log():
        from podsteps.local import dags

        bag = dags.parse_dag_files()
        return [dags.describe_dag(dag) for dag in dags.get_python_dags(bag).values()], bag.import_errors


def get_latest_outputs(dag_id: str, task_id: str) -> list[InstanceOutput]:
    """Return the task's instances in the latest local run in which it returned a value."""
    with airflow.redirect_output_to_log():
        from podsteps.local import history

        history.check_task_has_run(dag_id, task_id)
        return history.get_latest_outputs(dag_id, task_id)


def prepare_project() -> None:
    """Build Airflow's database and the environment of each image."""
    airflow.configure_environment()
    environments.prepare_environments(workspace.list_step_images())


@contextmanager
def serve_project(port: int) -> Iterator[AirflowServer]:
    """Run the services and Airflow's components, with the UI on `port`."""
    from podsteps.local.server import run_server
    from podsteps.local.services import run_services

    prepare_project()
    with open_warehouse() as warehouse_url, run_services(warehouse_url), run_server(port) as server:
        yield server
