"""Fixtures for podsteps' own tests. Those that every project has are in `podsteps.testing`."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from podsteps.errors import PermanentError
from podsteps.sources.files import read_file
from podsteps.testing.mariadb import MySQLDatabase, run_mariadb_server

ROOT = Path(__file__).parent
RELEASED_COMMIT = "f0c2e94"


@pytest.fixture(scope="session")
def shared():
    """The directory of real data, which is stored outside the repository."""
    directory = ROOT.parent / "shared"
    if not (directory / "data").is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def mysql_server_url(tmp_path_factory):
    """The URL of a private MariaDB server, whose time zone is New York's."""
    with run_mariadb_server(tmp_path_factory.mktemp("mariadb")) as url:
        yield url


@pytest.fixture(scope="session")
def mysql_database(mysql_server_url):
    """`mysql_database()` creates an empty MariaDB database, with `.url`, `.query` and `.connect`."""
    return MySQLDatabase(mysql_server_url).create_database


@pytest.fixture(scope="session")
def reset_database():
    """`reset_database(url)` empties a database and returns `url`. Creating one is many times slower."""

    def drop_schemas(url):
        with psycopg.connect(url) as connection:
            schemas = "select nspname from pg_namespace where nspname !~ '^(pg_|information_schema)'"
            for (name,) in connection.execute(schemas).fetchall():
                connection.execute(f'drop schema "{name}" cascade')
            connection.execute("create schema public")
        return url

    return drop_schemas


@pytest.fixture
def read(tmp_path):
    """`read(content, name, **options)` writes a file, and returns the result of `read_file` by column."""

    def read_content(content, name="a.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(tmp_path / name, **options).read_all().to_pydict()

    return read_content


@pytest.fixture
def read_error(read):
    """Like `read`, but expects a PermanentError and returns its message."""

    def get_error_message(*arguments, **options):
        with pytest.raises(PermanentError) as failure:
            read(*arguments, **options)
        return str(failure.value)

    return get_error_message


@pytest.fixture
def release():
    """This repository, and the commit of the last release in it."""
    if subprocess.run(["git", "cat-file", "-e", RELEASED_COMMIT], cwd=ROOT).returncode:
        pytest.skip(f"this clone's history lacks the released commit {RELEASED_COMMIT}")
    return SimpleNamespace(clone=str(ROOT), commit=RELEASED_COMMIT)
