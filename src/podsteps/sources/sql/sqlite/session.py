"""A read-only session on a SQLite file, whose errors are classified as transient or permanent."""

import math
import re
import sqlite3
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.sql.adapter import SourceTable
from podsteps.sources.sql.python_rows import create_column_error

LOCK_TIMEOUT = 5.0
INSTRUCTIONS_PER_TIMEOUT_CHECK = 100_000
TRANSIENT_CODES = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL, sqlite3.SQLITE_INTERRUPT),
)
# SQLAlchemy's options, which a read-only session can ignore, and the limit for waiting for a lock.
URL_OPTIONS = ("uri", "mode", "check_same_thread", "timeout")

type FileState = list[tuple[int, int, int]]


@dataclass
class InvalidTextError(Exception):
    """A column has text that is not valid UTF-8."""

    column_name: str


@dataclass
class Session:
    """A transaction that reads the database, and writes only temporary tables."""

    connection: sqlite3.Connection
    path: Path
    name: str
    timeout: float | None
    unlocked_state: FileState | None = None  # The state of the files, if they were opened without locks.

    @contextmanager
    def run_operation(self, table: SourceTable | None = None) -> Iterator[None]:
        """Apply the timeout to the block, which reads `table` or a query, and translate its errors."""
        if self.timeout:
            deadline = time.monotonic() + self.timeout
            self.connection.set_progress_handler(
                lambda: time.monotonic() > deadline, INSTRUCTIONS_PER_TIMEOUT_CHECK
            )
        try:
            yield
        except (sqlite3.Error, UnicodeError) as error:
            self._check_files_unchanged()
            subject = f"the table {table.name!r} from" if table else "from"
            raise _translate_error(error, f"{subject} {self.name}") from None
        except InvalidTextError as error:
            raise create_column_error(error.column_name, table, "text that is not valid UTF-8") from None
        self._check_files_unchanged()

    def _check_files_unchanged(self) -> None:
        if self.unlocked_state is not None and self.unlocked_state != _get_file_state(self.path):
            raise PodstepsError(
                f"Could not read from {self.name}: {self.path} changed during the read, and it cannot be "
                "locked because its directory is read-only."
            )


@contextmanager
def open_read_only_session(url: str, name: str, timeout: float | None) -> Iterator[Session]:
    """Open a snapshot of the file at `url`. `name` identifies the database in error messages."""
    path, lock_timeout = _parse_url(url, name)
    lock_timeout = min(lock_timeout, timeout or math.inf)
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise PermanentError(f"The path of {name} is not a regular file: {path}")
        connection, state = _open_snapshot(path, lock_timeout)
    except FileNotFoundError, NotADirectoryError:
        raise NotFoundError(f"The SQLite file of {name} does not exist: {path}") from None
    except (sqlite3.Error, OSError) as error:
        raise _translate_error(error, f"{path}, the file of {name}") from None
    with closing(connection):
        yield Session(connection, path, name, timeout, state)


def quote_identifier(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def select_rows(
    connection: sqlite3.Connection,
    relation: str,
    names: Sequence[str],
    clause: str = "",
    parameters: Any = (),
) -> Iterator[tuple[Any, ...]]:
    """Yield the columns `names` of `relation`, a quoted name. `clause` follows it in the statement."""
    columns = ", ".join(f"{quote_identifier(name)} as c{index}" for index, name in enumerate(names))
    try:
        # Unlike `yield from`, a loop does not close the cursor, which fails once the connection is closed.
        for row in connection.execute(f"select {columns} from {relation} {clause}", parameters):  # noqa: UP028
            yield row
    except sqlite3.OperationalError as error:
        if match := re.match(r"Could not decode to UTF-8 column 'c(\d+)'", str(error)):
            raise InvalidTextError(names[int(match[1])]) from None
        raise


def _parse_url(url: str, name: str) -> tuple[Path, float]:
    """Return the absolute path of the file, and the timeout for a lock."""
    location, _, query = url.removeprefix("sqlite://").partition("?")
    options = dict(parse_qsl(query, keep_blank_values=True))
    if location.startswith("/") and options.keys() <= {*URL_OPTIONS}:
        path = unquote(location[1:], errors="surrogateescape")
        with suppress(ValueError):
            if (path := path.removeprefix("file:") if "uri" in options else path) not in ("", ":memory:"):
                return Path(path).resolve(), float(options.get("timeout", LOCK_TIMEOUT))
    raise PermanentError(
        f"The URL of {name} must name a file, as sqlite:///relative/path or sqlite:////absolute/path. "
        f"In the path, write ? as %3F and % as %25. Its options are {', '.join(URL_OPTIONS)}."
    )


def _open_snapshot(path: Path, lock_timeout: float) -> tuple[sqlite3.Connection, FileState | None]:
    try:
        return _begin_transaction(path, "", lock_timeout), None
    except sqlite3.OperationalError as error:
        is_access_error = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
        if not (is_access_error and _uses_wal(path)):
            raise
    # Locking a WAL database needs its -shm file, which cannot be created in a read-only directory.
    state = _get_file_state(path)
    if not Path(f"{path}-wal").exists():
        return _begin_transaction(path, "&immutable=1", lock_timeout), state
    # In exclusive mode SQLite indexes the log in its own memory.
    return _begin_transaction(path, "&vfs=unix-none", lock_timeout, locking_mode="exclusive"), state


def _begin_transaction(
    path: Path, uri_options: str, lock_timeout: float, locking_mode: str = "normal"
) -> sqlite3.Connection:
    with ExitStack() as stack:
        # Arrow may call a reader from another thread, though from only one at a time.
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=ro{uri_options}",
            timeout=lock_timeout,
            uri=True,
            autocommit=True,
            check_same_thread=False,
        )
        stack.callback(connection.close)
        connection.execute(f"pragma locking_mode = {locking_mode}")
        connection.execute("begin")
        connection.execute("select count(*) from sqlite_schema").fetchall()  # This starts the snapshot.
        stack.pop_all()
    return connection


def _uses_wal(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(20)[18:] == b"\2\2"  # The header's write and read versions.


def _get_file_state(path: Path) -> FileState:
    state = []
    for file in (path, Path(f"{path}-wal")):
        with suppress(OSError):
            status = file.stat()
            state.append((status.st_ino, status.st_size, status.st_mtime_ns))
    return state


def _translate_error(error: Exception, subject: str) -> PodstepsError:
    code = getattr(error, "sqlite_errorcode", 0)
    problem = "the timeout expired" if code == sqlite3.SQLITE_INTERRUPT else str(error).rstrip(".")
    if code == sqlite3.SQLITE_READONLY_ROLLBACK:
        problem = "it has an interrupted transaction. Open it once with write access to roll that back"
    message = f"Could not read {subject}: {problem}."
    if problem.startswith("no such table"):
        return NotFoundError(message)
    return PodstepsError(message) if code & 0xFF in TRANSIENT_CODES else PermanentError(message)
