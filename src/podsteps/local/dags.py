"""Parses the project's DAG files with Airflow."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk import DAG
from airflow.serialization.encoders import coerce_to_core_timetable

from podsteps.errors import PermanentError, unknown
from podsteps.formatting import format_import_error
from podsteps.project import workspace

if TYPE_CHECKING:
    from podsteps.authoring.plan import StepCode

FILTER_SETTING = "AIRFLOW__CORE__MIGHT_CONTAIN_DAG_CALLABLE"
SELECTED_FILE_VARIABLE = "PODSTEPS_ONLY_DAG_FILE"


def parse_dag_files() -> BundleDagBag:
    directory = workspace.get_root() / "dags"
    return BundleDagBag(dag_folder=directory, bundle_path=directory, bundle_name="dags-folder")


def load_dag(dag_id: str) -> DAG:
    """Return the DAG `dag_id`. Parse the other files only if `<dag_id>.py` does not define it."""
    file_name = f"{dag_id}.py"
    with _restrict_parsing(file_name):
        bag = parse_dag_files()
    if dag_id not in bag.dags and not bag.import_errors:
        bag = parse_dag_files()
    dags = get_python_dags(bag)
    if dag_id in dags:
        return dags[dag_id]
    errors = {name: format_import_error(name, error) for name, error in bag.import_errors.items()}
    if file_name in errors:
        raise PermanentError(errors[file_name])
    raise PermanentError("\n\n".join([unknown("DAG", dag_id, dags), *errors.values()]))


def get_python_dags(bag: BundleDagBag) -> dict[str, DAG]:
    """Return the DAGs by id, without those in other languages, which have no steps."""
    return {dag_id: dag for dag_id, dag in sorted(bag.dags.items()) if isinstance(dag, DAG)}


def exclude_other_dags(dag: DAG) -> AbstractContextManager[None]:
    """Keep `dag.test()` from parsing and storing every DAG, unless `dag` triggers another one."""
    has_trigger_task = any("trigger_dag_id" in task.template_fields for task in dag.tasks)
    return nullcontext() if has_trigger_task else _restrict_parsing(Path(dag.fileloc).name)


def describe_dag(dag: DAG) -> dict[str, Any]:
    timetable = coerce_to_core_timetable(dag.timetable)
    return {
        "dag_id": dag.dag_id,
        "schedule": timetable.summary if timetable.can_be_scheduled else "manual",
        "description": dag.description,
        "file": dag.relative_fileloc,
        "tasks": [task.task_id for task in dag.topological_sort()],
    }


def list_image_directories(dag: DAG) -> list[Path]:
    """Return the directory of each image whose steps `dag` calls."""
    return sorted({code.image_directory for code in map(get_step_code, dag.tasks) if code})


def get_step_code(task: Any) -> StepCode | None:
    """Return None if `task` is not a step."""
    return getattr(getattr(task, "python_callable", None), "code", None)


def is_selected_file(file_path: str, zip_file: object = None) -> bool:
    """Return True if Airflow should parse `file_path`. Airflow calls this through FILTER_SETTING."""
    return Path(file_path).name == os.environ[SELECTED_FILE_VARIABLE]


@contextmanager
def _restrict_parsing(file_name: str) -> Iterator[None]:
    os.environ.update({FILTER_SETTING: f"{__name__}.is_selected_file", SELECTED_FILE_VARIABLE: file_name})
    try:
        yield
    finally:
        del os.environ[FILTER_SETTING], os.environ[SELECTED_FILE_VARIABLE]
