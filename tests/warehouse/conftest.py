import json
import os
import subprocess
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
import typer
from typer.testing import CliRunner

from podsteps import warehouse
from podsteps.cli.load import load as load_command
from podsteps.errors import PermanentError
from podsteps.task import TASK_VARIABLE
from podsteps.testing.file_servers import moto_server, s3_bucket, sftp_server  # noqa: F401


@pytest.fixture(scope="session")
def shared_database_url(new_database):
    return new_database()


@pytest.fixture
def warehouse_url(shared_database_url, reset_database):
    return reset_database(shared_database_url)


@pytest.fixture
def load(warehouse_url, tmp_path):
    """Loads `data`, by default into table t. A string that contains a newline is the content of a file."""

    def load_data(data, table="t", *, name="a.csv", **options):
        if isinstance(data, str) and "\n" in data:
            (tmp_path / name).write_bytes(data.encode())
            data = tmp_path / name
        return warehouse.load(data, table, **{"url": warehouse_url} | options)

    return load_data


class DropDirectory:
    """A directory whose files are old enough to load. Each has a later modification time than the last."""

    def __init__(self, path):
        self.path = path
        self.pattern = f"{path}/*"
        self._modified_at = time.time() - 100_000
        path.mkdir()

    def write_file(self, name, content, *, age=None):
        path = self.path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self._modified_at += 1
        os.utime(path, (0, self._modified_at if age is None else time.time() - age))
        return path


@pytest.fixture
def drop(tmp_path):
    return DropDirectory(tmp_path.resolve() / "drop")


@pytest.fixture
def load_new(load, drop):
    """Loads the new files of `drop`, by default in the mode append."""
    return lambda **options: load(drop.pattern, **{"mode": "append", "new_files": True} | options)


@pytest.fixture
def load_error(load):
    """Returns the message of a load that must raise PermanentError."""

    def get_error_message(*arguments, **options):
        with pytest.raises(PermanentError) as error:
            load(*arguments, **options)
        return str(error.value)

    return get_error_message


@pytest.fixture
def types(query):
    """Returns the type of each column of a table."""

    def get_column_types(table="t"):
        return dict(
            query(
                "select attname, atttypid::regtype::text from pg_attribute "
                "where attrelid = %s::regclass and attnum > 0 and not attisdropped",
                [table],
            )
        )

    return get_column_types


@pytest.fixture
def command(warehouse_url):
    """Runs `podsteps load` in this process."""
    app = typer.Typer()
    app.command()(load_command)
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), env={"PODSTEPS_WAREHOUSE_URL": warehouse_url}
    )


@pytest.fixture
def set_task(monkeypatch):
    """Sets the Airflow task that the following loads belong to."""

    def set_variable(**fields):
        task = {"dag_id": "d", "run_id": "r", "task_id": "t"} | fields
        monkeypatch.setenv(TASK_VARIABLE, json.dumps(task))

    return set_variable


@pytest.fixture
def open_snapshot(warehouse_url):
    """Opens a REPEATABLE READ transaction that has run `statement`."""
    with ExitStack() as stack:

        def open_transaction(statement="select 1"):
            connection = stack.enter_context(psycopg.connect(warehouse_url))
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            connection.execute(statement)
            return connection

        yield open_transaction


@pytest.fixture
def wait_for_row(query):
    """Waits until `statement` returns a row."""

    def poll_query(statement):
        deadline = time.monotonic() + 60
        while not query(statement):
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return poll_query


@pytest.fixture
def run_client(query):
    """Runs one of the server's own client programs, such as pg_dump, and returns its output."""
    [(directory,)] = query("select setting from pg_config where name = 'BINDIR'")

    def run_program(program, *arguments, stdin=None):
        command = [Path(directory, program), *arguments]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout

    return run_program


@pytest.fixture
def role_url(load, query, warehouse_url):
    """The URL of a role that is not a superuser, and may create tables and write the ledger."""
    role = f"role_{uuid.uuid4().hex}"
    load("a\n1\n", "seed")
    query(
        f"create role {role} login password 'x'; grant all on schema public, podsteps to {role};"
        f"grant all on all tables in schema podsteps to {role}"
    )
    return f"postgresql://{role}:x@{warehouse_url.partition('@')[2]}"
