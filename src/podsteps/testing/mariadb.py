"""A private MariaDB server, for podsteps' own tests and benchmarks. Projects get no fixture for it."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import pymysql
from pymysql.constants import CLIENT

from podsteps.credentials import Connection
from podsteps.local.postgres import find_free_port
from podsteps.testing.polling import wait_until

# Not UTC, and with daylight saving time. The POSIX form needs no time zone database.
TIME_ZONE = "EST5EDT,M3.2.0,M11.1.0"
STORAGE_OPTIONS = ("--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--debug-no-sync")


class MySQLDatabase:
    """A database of a MySQL or MariaDB server.

    Attributes:
        url: Its URL. Without a path, it stands for the server.
        connection: The argument for a step's `Connection` parameter.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self.connection = Connection("mysql", url)

    def connect(self) -> pymysql.Connection[Any]:
        """Return a new session with autocommit, which accepts several statements in one call."""
        parts = urlsplit(self.url)
        return pymysql.connect(
            host=parts.hostname,
            port=parts.port or 0,
            user=parts.username,
            password=parts.password or "",
            database=parts.path.lstrip("/") or None,
            autocommit=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            ssl_disabled=True,
        )

    def query(self, statement: str, parameters: Any = None) -> Any:
        """Execute SQL in a new session, with autocommit.

        Args:
            statement: One or more statements.
            parameters: The values of the `%s` or `%(name)s` placeholders.

        Returns:
            The rows of the last statement as a list of tuples, or None if it has no result set.

        Raises:
            pymysql.Error: The server rejected a statement.
        """
        with closing(self.connect()) as session, session.cursor() as cursor:
            cursor.execute(statement, parameters)
            while True:
                rows = list(cursor.fetchall()) if cursor.description else None
                if not cursor.nextset():
                    return rows

    def create_database(self) -> MySQLDatabase:
        """Create an empty database on the same server, and return it."""
        name = f"test_{secrets.token_hex(8)}"
        self.query(f"create database {name}")
        return MySQLDatabase(urlsplit(self.url)._replace(path=name).geturl())


@contextmanager
def run_mariadb_server(directory: Path, *options: str) -> Iterator[str]:
    """Run a server on loopback until the block exits.

    Args:
        directory: Holds the data and the log. The data of an earlier run is kept.
        options: Further arguments of `mariadbd`.

    Yields:
        The administrator's URL, without a database.

    Raises:
        RuntimeError: MariaDB is not installed, or did not start.
    """
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    data_directory, log_file, init_file = directory / "data", directory / "server.log", directory / "init.sql"
    arguments = ["--no-defaults", f"--datadir={data_directory.resolve()}", *STORAGE_OPTIONS]
    port, password = find_free_port(), secrets.token_hex(24)
    init_file.write_text(
        f"create or replace user podsteps@'127.0.0.1' identified by '{password}';\n"
        "grant all on *.* to podsteps@'127.0.0.1' with grant option;\n"
    )
    # The length of a socket's path is limited, so it cannot be in `directory`.
    with log_file.open("w") as log, TemporaryDirectory(dir="/tmp") as temporary_directory:
        # Servers that share a directory delete each other's temporary tables as they start.
        arguments.append(f"--tmpdir={temporary_directory}")
        if not data_directory.exists():
            command = [_find_program("mariadb-install-db"), *arguments, "--skip-test-db"]
            subprocess.run(command, stdout=log, stderr=log, check=False)
        arguments += [
            *(["--user=root"] if os.geteuid() == 0 else []),
            *("--bind-address=127.0.0.1", f"--port={port}", f"--socket={temporary_directory}/socket"),
            *("--skip-name-resolve", "--character-set-server=utf8mb4", "--max-allowed-packet=64M"),
            f"--init-file={init_file.resolve()}",
        ]
        command = [_find_program("mariadbd"), *arguments, *options]
        with subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | {"TZ": TIME_ZONE}) as process:
            try:
                url = f"mysql://podsteps:{password}@127.0.0.1:{port}"
                wait_until(lambda: process.poll() is not None or _is_ready(url), timeout=120, interval=0.05)
                if process.returncode is not None:
                    raise RuntimeError(f"MariaDB did not start:\n{log_file.read_text()[-2000:]}")
                yield url
            finally:
                process.terminate()


def _find_program(name: str) -> str:
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    raise RuntimeError(f"{name} is not installed. `make test` installs MariaDB.")


def _is_ready(url: str) -> bool:
    with suppress(pymysql.OperationalError):
        MySQLDatabase(url).connect().close()
        return True
    return False
