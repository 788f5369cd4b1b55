"""Rules that apply to every DAG of the project."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("pipelines")


@pytest.fixture
def dags(dag_bag):
    assert dag_bag.dags, "dags/ contains no DAG"
    return dag_bag.dags.values()


def test_every_file_imports(dag_bag):
    assert dag_bag.import_errors == {}


def test_each_dag_id_matches_its_file_name(dag_bag, dags):
    file_names = [path.stem for path in Path(dag_bag.dag_folder).rglob("[!_]*.py")]
    assert sorted(dag.dag_id for dag in dags) == sorted(file_names)
    assert [dag.dag_id for dag in dags if Path(dag.fileloc).stem != dag.dag_id] == []


def test_each_dag_has_documentation_tags_and_an_owner(dags):
    for dag in dags:
        assert dag.description, f"{dag.dag_id} needs a description"
        assert dag.tags, f"{dag.dag_id} needs tags"
        assert dag.doc_md, f"{dag.dag_id} needs doc_md=__doc__"
        assert dag.tasks, f"{dag.dag_id} has no task"
        assert "airflow" not in {task.owner for task in dag.tasks}, f"{dag.dag_id} needs an owner"


def test_every_task_has_a_failure_callback(dags):
    tasks = [task for dag in dags for task in dag.tasks if not task.on_failure_callback]
    assert [f"{task.dag_id}.{task.task_id}" for task in tasks] == [], "set the DAG's default_args=defaults()"


def test_catchup_is_bounded(dags):
    for dag in dags:
        limit = dag.end_date or getattr(dag.timetable, "catch_up_days", None)
        assert limit or not dag.catchup, f"{dag.dag_id} needs daily(catch_up_days=...) or an end_date"
