"""The connection and its transaction, SQL quoting, and the translation of PostgreSQL's errors."""

import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Thread
from typing import Any

import psycopg
from psycopg import sql

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.postgres import get_connection_options, is_transient

URL_VARIABLE = "PODSTEPS_WAREHOUSE_URL"
# With the year first, an option such as day=03/04/2024 is refused instead of guessed.
# ANALYZE samples 3,000 rows, which is enough to plan a join. Autovacuum replaces a table's statistics later.
SETTINGS = """
    set transaction isolation level read committed;
    set local datestyle = 'ISO, YMD';
    set local work_mem = '64MB';
    set local jit = off;
    set local default_statistics_target = 10;
    set local idle_in_transaction_session_timeout = 0;
    set constraints all deferred
"""
COPY_CONTEXT = re.compile(r"^COPY .*?, line (\d+)(?:, column (.+))?", re.MULTILINE)

# The connection that `connect_in_background` has started, and its URL.
_pending_connection: ContextVar[tuple[str | None, Future[psycopg.Connection[Any]]] | None] = ContextVar(
    "pending_connection", default=None
)


class LockTimeoutError(PodstepsError):
    """Another transaction blocks the load, which releases its locks and retries."""


def quote_identifier(*name: str) -> str:
    return sql.Identifier(*name).as_string()


def format_column_list(columns: Iterable[str], alias: str = "") -> str:
    """Return `columns` quoted and separated by commas, each qualified by `alias` if that is set."""
    return ", ".join(
        f"{alias}.{quote_identifier(name)}" if alias else quote_identifier(name) for name in columns
    )


def quote_literal(value: object) -> str:
    """Return `value` as an untyped SQL literal, whose type PostgreSQL infers from its context."""
    return sql.Literal(None if value is None else str(value)).as_string()


class Database:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def execute(self, statement: str, *parameters: Any) -> psycopg.Cursor[Any]:
        # With binary results the server accepts only one statement, whatever a user's condition contains.
        return self.connection.execute(statement.encode(), parameters or None, binary=True)

    def fetch_value(self, statement: str, *parameters: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        row = self.execute(statement, *parameters).fetchone()
        return row[0] if row else None

    def execute_combined(self, statements: list[str]) -> list[int]:
        """Run INSERT or DELETE statements as a single one, and return the row count of each."""
        if len(statements) < 2:
            return [self.execute(statement).rowcount for statement in statements]
        named = {f"statement_{index}": statement for index, statement in enumerate(statements)}
        definitions = ", ".join(f"{name} as ({statement} returning 1)" for name, statement in named.items())
        totals = ", ".join(f"(select count(*) from {name})" for name in named)
        counts: list[int] = self.fetch_value(f"with {definitions} select array[{totals}]")
        return counts

    def acquire_advisory_lock(self, name: str) -> None:
        """Wait for the advisory lock `name`, and hold it until the transaction ends."""
        self.execute("select pg_advisory_xact_lock(hashtextextended(%s, 0))::text", f"podsteps {name}")

    @contextmanager
    def override_setting(self, name: str, value: str) -> Iterator[None]:
        previous_value = self.fetch_value("select current_setting(%s)", name)
        self.execute("select set_config(%s, %s, true)", name, value)
        yield
        self.execute("select set_config(%s, %s, true)", name, previous_value)

    def try_execute(self, statement: str, *error_types: type[psycopg.Error]) -> psycopg.Error | None:
        """Run `statement` in a savepoint, and return its error if that is one of `error_types`."""
        try:
            with self.connection.transaction():
                self.execute(statement)
        except error_types as error:
            return error
        return None


@contextmanager
def open_transaction(url: str | None) -> Iterator[Database]:
    """Connect to `url`, by default PODSTEPS_WAREHOUSE_URL, and commit if the block raises no error."""
    with translate_errors("The warehouse"), _get_connection(url) as connection, connection.transaction():
        connection.execute(SETTINGS)
        # The server then releases its locks soon after a client is killed. Not every platform supports it.
        _set_if_supported(connection, "client_connection_check_interval = '2s'")
        # lz4 compresses long values several times faster. Not every server is built with it.
        _set_if_supported(connection, "default_toast_compression = lz4")
        yield Database(connection)


def _set_if_supported(connection: psycopg.Connection[Any], assignment: str) -> None:
    """Apply a setting in one round trip, where `try_execute` would take three."""
    try:
        connection.execute(f"savepoint setting; set local {assignment}; release setting".encode())
    except psycopg.DatabaseError:
        connection.execute("rollback to setting; release setting")


@contextmanager
def connect_in_background(url: str | None) -> Iterator[None]:
    """Start the connection for the block's first `open_transaction(url)`, which raises any error of it."""
    future = Future[psycopg.Connection[Any]]()

    def resolve_future() -> None:
        try:
            future.set_result(_connect(url))
        except BaseException as error:
            future.set_exception(error)

    # An executor's thread would delay the exit after Ctrl-C until the connection timed out.
    Thread(target=resolve_future, daemon=True).start()
    with _pending_connection.set((url, future)):
        yield


def _get_connection(url: str | None) -> psycopg.Connection[Any]:
    if (pending := _pending_connection.get()) and pending[0] == url:
        _pending_connection.set(None)
        return pending[1].result()
    return _connect(url)


def _connect(url: str | None) -> psycopg.Connection[Any]:
    if not (url := url or os.environ.get(URL_VARIABLE)):
        raise PermanentError(f"No warehouse is configured. Set {URL_VARIABLE}, or pass `url`.")
    options = get_connection_options(url, "the warehouse")
    with translate_errors("Cannot connect to the warehouse"):
        return psycopg.connect(autocommit=True, prepare_threshold=None, **options)


def translate_error(error: psycopg.Error, prefix: str) -> PodstepsError:
    """Return a transient or a permanent error for `error`, whose message starts with `prefix`."""
    message = error.diag.message_primary or str(error)
    if "0x00" in message or "\\u0000" in (error.diag.message_detail or ""):
        return PermanentError(f"{prefix}: the text contains a NUL character, which PostgreSQL cannot store.")
    # A read-only server is a standby, which a failover may soon replace.
    is_retryable = is_transient(error) or isinstance(error, psycopg.errors.ReadOnlySqlTransaction)
    detail = (error.diag.message_detail or "")[:500]
    if isinstance(error, psycopg.errors.OutOfMemory):  # The hint names max_locks_per_transaction.
        detail = error.diag.message_hint or detail
    error_type = PodstepsError if is_retryable else PermanentError
    if isinstance(error, psycopg.errors.LockNotAvailable):
        error_type = LockTimeoutError
    return error_type(f"{prefix}: {message}. {detail}".strip())


@contextmanager
def translate_errors(prefix: str) -> Iterator[None]:
    """Translate the psycopg errors of the block, and start their messages with `prefix`."""
    try:
        yield
    except psycopg.Error as error:
        raise translate_error(error, prefix) from None
