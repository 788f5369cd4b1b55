"""A private PostgreSQL server, which runs while any command uses it."""

import fcntl
import os
import pwd
import re
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from typing import IO

from podsteps.errors import PermanentError
from podsteps.local.locks import acquire_file_lock

PG_CTL_PATTERNS = (
    "/usr/lib/postgresql/*/bin/pg_ctl",
    "/usr/pgsql-*/bin/pg_ctl",
    "/opt/homebrew/opt/postgresql*/bin/pg_ctl",
    "/usr/local/opt/postgresql*/bin/pg_ctl",
)


@contextmanager
def run_private_server(directory: Path) -> Iterator[str]:
    """Yield the URL of the server whose data is in `directory`. The last process to exit stops it."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    server = _PostgresServer(directory)
    with (directory / "users.lock").open("w") as shared_lock:
        with acquire_file_lock(directory / "control.lock"):
            fcntl.flock(shared_lock, fcntl.LOCK_SH)
            url = server.start()
        try:
            yield url
        finally:
            with acquire_file_lock(directory / "control.lock"), suppress(BlockingIOError):
                fcntl.flock(shared_lock, fcntl.LOCK_UN)
                fcntl.flock(shared_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                server.stop()
                fcntl.flock(shared_lock, fcntl.LOCK_UN)


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def find_bin_directory(major_version: str | None = None) -> Path:
    """Return the bin directory of the server with `major_version`, or of the newest installed one."""
    pg_ctl_paths = [path for pattern in PG_CTL_PATTERNS for path in glob(pattern)]  # noqa: PTH207
    bin_directories = {
        _get_major_version(path): Path(path).resolve().parent
        for path in {*pg_ctl_paths, shutil.which("pg_ctl")}
        if path
    }
    selected_version = int(major_version) if major_version else max(bin_directories, default=0)
    if selected_version not in bin_directories:
        raise PermanentError(
            f"No PostgreSQL {f'{major_version} ' if major_version else ''}server is installed. "
            "Install it (`make setup` does), or set PODSTEPS_WAREHOUSE_URL to a server of your own."
        )
    return bin_directories[selected_version]


def _get_major_version(pg_ctl: str) -> int:
    return int(re.findall(r"\d+", subprocess.check_output([pg_ctl, "--version"], text=True))[0])


class _PostgresServer:
    def __init__(self, directory: Path) -> None:
        self.data_directory = directory / "data"
        self.password_file = directory / "password"
        self.log_file = directory / "server.log"
        version_file = self.data_directory / "PG_VERSION"
        self.bin_directory = find_bin_directory(version_file.read_text() if version_file.exists() else None)
        self.account = _get_unprivileged_account() if os.geteuid() == 0 else None

    def start(self) -> str:
        if not self.data_directory.exists():
            self._initialize_data_directory()
        if self._run_program(self.data_directory, "pg_ctl", "status"):
            self.log_file.unlink(missing_ok=True)
            # Only loopback with a password: other users could connect to a Unix socket.
            options = f"-c listen_addresses=127.0.0.1 -c unix_socket_directories= -p {find_free_port()}"
            # A replication locks all its tables in one transaction. The default of 64 is too few for 2,000.
            options += " -c max_locks_per_transaction=256"
            self._check_exit_code(
                self._run_program(self.data_directory, "pg_ctl", "start", "--wait", "--options", options)
            )
        port = (self.data_directory / "postmaster.pid").read_text().splitlines()[3]
        return f"postgresql://podsteps:{self.password_file.read_text()}@127.0.0.1:{port}/postgres"

    def stop(self) -> None:
        self._run_program(self.data_directory, "pg_ctl", "stop", "--wait", "--mode=fast")

    def _initialize_data_directory(self) -> None:
        temporary_directory = self.data_directory.with_name("draft")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(mode=0o700)
        self.password_file.touch(mode=0o600)
        self.password_file.write_text(secrets.token_hex(24))
        if self.account:
            for path in (temporary_directory, self.password_file):
                os.chown(path, self.account.pw_uid, self.account.pw_gid)
        options = ("--username=podsteps", "--auth=scram-sha-256", "--pwfile=/dev/stdin", "--encoding=UTF8")
        with self.password_file.open() as password:
            self._check_exit_code(
                self._run_program(temporary_directory, "initdb", *options, "--no-locale", stdin=password)
            )
        temporary_directory.rename(self.data_directory)

    def _run_program(
        self, data_directory: Path, program: str, *arguments: str, stdin: IO[str] | None = None
    ) -> int:
        # The server's account may be unable to traverse root's directories, so it gets a file descriptor.
        descriptor = os.open(data_directory, os.O_RDONLY)
        environment = {
            "PGDATA": f"/proc/self/fd/{descriptor}" if self.account else str(data_directory),
            "LC_ALL": "C",
        }
        try:
            with self.log_file.open("a") as log:
                return subprocess.call(
                    [self.bin_directory / program, *arguments],
                    env=environment,
                    cwd="/",
                    pass_fds=[descriptor],
                    stdin=stdin or subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    user=self.account.pw_uid if self.account else None,
                    group=self.account.pw_gid if self.account else None,
                    extra_groups=[] if self.account else None,
                )
        finally:
            os.close(descriptor)

    def _check_exit_code(self, exit_code: int) -> None:
        if exit_code:
            raise PermanentError(
                f"The private PostgreSQL server did not start:\n{self.log_file.read_text()[-2000:]}"
            )


def _get_unprivileged_account() -> pwd.struct_passwd:
    """Return the account for the server, which refuses to run as root."""
    with suppress(KeyError):
        return pwd.getpwnam("postgres")
    return pwd.getpwnam("nobody")
