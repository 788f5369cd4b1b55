import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    directory = shutil.copytree(
        Path(__file__).with_name("project"), tmp_path_factory.mktemp("dags") / "project"
    )
    shutil.copytree(ROOT / "images/warehouse", directory / "images/warehouse")
    # With the same requirements, the image shares the environment that `make setup` has built.
    for requirements in ROOT.glob("images/warehouse/requirements.*"):
        shutil.copy(requirements, directory / "images/trial")
    shutil.copy(ROOT / "connections.yaml", directory)
    return directory


@pytest.fixture(scope="session")
def podsteps(podsteps_in, project):
    return podsteps_in(project)


@pytest.fixture
def get_regions(query):
    """Return the `region` column of each table that has one, by table."""

    def query_regions():
        tables = query("select table_name from information_schema.columns where column_name = 'region'")
        return {
            table: [region for (region,) in query(f"select region from {table} order by 1")]
            for (table,) in tables
        }

    return query_regions
