"""The fixtures of a project's tests. Each imports its slow dependencies only when a test requests it."""

import json
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from podsteps.demo.mail import read_mail
from podsteps.testing.commands import CommandRunner, RunResult
from podsteps.testing.database import Database
from podsteps.testing.plugin import PROJECT_ROOT

if TYPE_CHECKING:
    from airflow.dag_processing.dagbag import DagBag

    from podsteps.testing.cluster import Cluster, DataDirectory


@pytest.fixture(scope="session")
def project_root(pytestconfig: pytest.Config) -> Path:
    """The project's directory, which contains `dags/` and `images/`."""
    return pytestconfig.stash[PROJECT_ROOT]


@pytest.fixture(scope="session")
def server_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The URL of a private PostgreSQL server, which is deleted after the tests."""
    from podsteps.local.postgres import run_private_server

    with run_private_server(tmp_path_factory.mktemp("postgres")) as url:
        # The data is disposable, and syncing hundreds of databases to disk takes half a minute.
        Database(url).query("alter system set fsync = off")
        Database(url).query("select pg_reload_conf()")
        yield url


@pytest.fixture(scope="session")
def new_database(server_url: str) -> Callable[[], str]:
    """`new_database()` creates an empty database and returns its URL."""

    def create_database() -> str:
        name = f"test_{uuid.uuid4().hex}"
        Database(server_url).query(f"create database {name}")
        return f"{server_url.rpartition('/')[0]}/{name}"

    return create_database


@pytest.fixture
def empty_database(new_database: Callable[[], str]) -> Callable[[], Database]:
    """`empty_database()` creates an empty `Database`, for example as a DAG's source."""
    return lambda: Database(new_database())


@pytest.fixture
def warehouse_url(new_database: Callable[[], str]) -> str:
    """The URL of the test's warehouse, which starts empty."""
    return new_database()


@pytest.fixture
def warehouse(warehouse_url: str) -> Database:
    """The test's warehouse, which `run` loads into."""
    return Database(warehouse_url)


@pytest.fixture
def query(warehouse_url: str) -> Callable[..., Any]:
    """`query(statement, parameters=None)` executes SQL in the test's warehouse and returns the rows."""
    return Database(warehouse_url).query


@pytest.fixture(scope="session")
def podsteps_in(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., CommandRunner]]:
    """`podsteps_in(root, **environment)` is like `podsteps`, for the project in `root`."""
    with ExitStack() as stack:

        def create_runner(root: Path, **environment: object) -> CommandRunner:
            runner = CommandRunner(root, tmp_path_factory.mktemp("home"), environment)
            stack.callback(runner.stop)
            return runner

        yield create_runner


@pytest.fixture(scope="session")
def podsteps(podsteps_in: Callable[..., CommandRunner], project_root: Path) -> CommandRunner:
    """`podsteps(*arguments, **environment)` runs the command, with a temporary state directory."""
    return podsteps_in(project_root)


@pytest.fixture
def run(podsteps: CommandRunner, warehouse_url: str) -> Callable[..., RunResult]:
    """`run("some_dag", "2024-03-01", name="value")` is `podsteps run` with that date and those params.

    `environment={"SHOP_KEY": "test-key", "AIRFLOW_CONN_SHOP": url}` supplies a secret and a connection.
    """

    def run_dag(
        dag_id: str,
        day: object = None,
        *options: str,
        environment: Mapping[str, object] | None = None,
        **params: object,
    ) -> RunResult:
        flags = [*options, *(f"--param={name}={value}" for name, value in params.items())]
        flags += [f"--date={day}"] if day else []
        mail_directory = podsteps.home / "mail"
        shutil.rmtree(mail_directory, ignore_errors=True)
        command = podsteps(
            "run", dag_id, "--json", *flags, PODSTEPS_WAREHOUSE_URL=warehouse_url, **environment or {}
        )
        assert command.stdout, command.stderr
        report = json.loads(command.stdout)
        return RunResult(report["state"], report["tasks"], command.stderr, read_mail(mail_directory))

    return run_dag


@pytest.fixture(scope="session")
def steps(project_root: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], Any]]:
    """`steps("sales").extract(...)` calls a function of images/sales/steps.py in that image's environment."""
    from podsteps.testing.steps.process import StepModules

    with closing(StepModules(project_root, tmp_path_factory.mktemp("steps"))) as modules:
        yield modules


@pytest.fixture(scope="session")
def dag_bag(project_root: Path) -> DagBag:
    """The project's DAGs, parsed by Airflow in the test's process."""
    from airflow.dag_processing.dagbag import DagBag

    return DagBag(project_root / "dags")


@pytest.fixture(scope="session")
def edges(dag_bag: DagBag) -> Callable[[str], set[tuple[str, str]]]:
    """`edges(dag_id)` returns the DAG's dependencies as pairs of upstream and downstream task ids."""
    return lambda dag_id: {
        (task.task_id, downstream_id)
        for task in dag_bag.dags[dag_id].tasks
        for downstream_id in task.downstream_task_ids
    }


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    """The project's kind cluster, as it is deployed."""
    from podsteps.testing.cluster import Cluster

    with closing(Cluster()) as kind_cluster:
        yield kind_cluster


@pytest.fixture(scope="session")
def data(project_root: Path) -> Iterator[DataDirectory]:
    """The directory `data/tests`, which pods on kind can read. It is deleted after the tests."""
    from podsteps.testing.cluster import DataDirectory

    directory = DataDirectory(project_root, "data/tests")
    yield directory
    shutil.rmtree(directory.path)
