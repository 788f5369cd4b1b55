"""A read-only snapshot, whose errors are classified as transient or permanent and hold no password."""

import math
import ssl
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pymysql
from pymysql.constants import CR, ER

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.sql.mysql.options import get_connection_options
from podsteps.sources.sql.mysql.protocol import Protocol

NO_LIMIT = 2**64 - 1
# The server waits this long for the client, which may itself be waiting for the warehouse.
IDLE_TIMEOUT = 24 * 3600
SETTINGS = f"""
    set session sql_select_limit = {NO_LIMIT}, sql_big_selects = 1, character_set_results = utf8mb4,
        net_write_timeout = {IDLE_TIMEOUT}, wait_timeout = {IDLE_TIMEOUT}
"""
PADDING_MODE = "PAD_CHAR_TO_FULL_LENGTH"
TRANSIENT_CODES = frozenset(
    {
        *(1053, 1152, 1158, 1159, 1160, 1161, 1184, 1927, 4031),  # Shutdown, or a lost connection.
        *(3, 1021, 1030, 1037, 1040, 1041, 1114, 1135, 1203, 1226, 1461),  # Resources.
        *(1028, 1205, 1213, 1317, 1969, 3024, 3572),  # Locks, timeouts and KILL QUERY.
        *(1412, 1615),  # The table's definition changed.
        *(1047, 3032),  # A Galera node is not ready, or the server is in offline mode.
    }
)


class Session:
    """A transaction that is never committed.

    Attributes:
        name: The database in error messages.
        database: The URL's database, if it has one.
        is_utc: True if the session's time zone is known to be UTC.
    """

    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self.name, self.database = name, options["database"]
        address = options["unix_socket"] or f"{options['host']}:{options['port']}"
        self.location = f"{address}/{self.database or ''}"
        self._protocol = Protocol(options)
        self.is_mariadb = self.is_utc = False

    @property
    def protocol(self) -> Protocol:
        if self._protocol.has_unread_rows:
            raise PodstepsError(
                f"Could not read from {self.name}: the previous result was not read to its end."
            )
        return self._protocol

    def fetch_rows(self, statement: str, parameters: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        """Run a statement whose result is small."""
        with self.protocol.connection.cursor() as cursor:
            cursor.execute(statement, parameters)
            return list(cursor.fetchall())

    def start_snapshot(self, timeout: float | None) -> None:
        self.fetch_rows(SETTINGS)
        [(version, sql_mode, time_zone, system_time_zone)] = self.fetch_rows(
            "select version(), @@sql_mode, @@time_zone, @@system_time_zone"
        )
        self.is_mariadb = "mariadb" in version.lower()
        self.is_utc = (system_time_zone if time_zone == "SYSTEM" else time_zone) in ("UTC", "+00:00")
        # The other modes and the time zone stay, since queries and views are written for them.
        if PADDING_MODE in (modes := sql_mode.split(",")):
            modes.remove(PADDING_MODE)
            self.fetch_rows("set session sql_mode = %s", [",".join(modes)])
        # For the session, since a DDL statement would commit a read-only transaction and then run.
        self.fetch_rows("set session transaction isolation level repeatable read, read only")
        self.fetch_rows("start transaction with consistent snapshot")
        if timeout and self.is_mariadb:
            self.fetch_rows("set session max_statement_time = %s", [timeout])
        elif timeout:
            self.fetch_rows("set session max_execution_time = %s", [math.ceil(timeout * 1000)])

    def close(self) -> None:
        """Disconnect without reading the rest of a result."""
        self._protocol.connection.close()


@contextmanager
def open_read_only_session(url: str, name: str, timeout: float | None) -> Iterator[Session]:
    with translate_errors(name):
        session = Session(name, get_connection_options(url, name))
    with closing(session):
        with translate_errors(name):
            session.start_snapshot(timeout)
        yield session


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (pymysql.Error, OSError, UnicodeError) as error:
        problem = error.args[-1] if isinstance(error, pymysql.Error) and error.args else error
        message = f"Could not read from {name}: {str(problem).rstrip('.') or 'the connection is closed'}."
        raise _classify_error(error)(message) from None


def _classify_error(error: Exception) -> type[PodstepsError]:
    cause = getattr(error, "original_exception", None)
    if isinstance(error, UnicodeError) or isinstance(cause, ssl.SSLCertVerificationError):
        return PermanentError
    code = error.args[0] if isinstance(error, pymysql.Error) and error.args else None
    if code == ER.NO_SUCH_TABLE:
        return NotFoundError
    is_connection_error = code in (0, CR.CR_CONN_HOST_ERROR, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST)
    is_transient = is_connection_error or not isinstance(code, int) or code in TRANSIENT_CODES
    return PodstepsError if is_transient else PermanentError
