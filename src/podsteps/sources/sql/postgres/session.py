"""A read-only session, whose errors are classified as transient or permanent and hold no password."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import psycopg

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.postgres import get_connection_options, is_transient

# Dates, intervals, floats and bytes are printed in one exact format, whatever the server's defaults.
SETTINGS = """
    set local datestyle = iso; set local intervalstyle = iso_8601;
    set local extra_float_digits = 3; set local bytea_output = hex
"""


@contextmanager
def open_read_only_session(url: str, name: str, timeout: float | None) -> Iterator[psycopg.Connection[Any]]:
    """Open a transaction that is never committed. `name` identifies the database in error messages."""
    options = get_connection_options(url, name)
    try:
        with closing(psycopg.connect(**options)) as session:
            session.read_only = True
            session.execute(SETTINGS)
            if timeout:
                session.execute("select set_config('statement_timeout', %s, true)", [f"{timeout:f}s"])
            yield session
        return
    except psycopg.Error as error:
        translated_error = _translate_error(error, name)
    # Raised outside the handler, so that psycopg's error, which holds the password, is not chained.
    raise translated_error


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    """Translate the errors of a session that is already open."""
    try:
        yield
    except psycopg.Error as error:
        raise _translate_error(error, name) from None


def _translate_error(error: psycopg.Error, name: str) -> PodstepsError:
    # The primary message omits the statement and its parameters.
    problem = error.diag.message_primary or str(error).strip()
    message = " ".join(filter(None, [f"Could not read from {name}: {problem}.", error.diag.message_hint]))
    # PostgreSQL also reports a misspelt table alias as an undefined table.
    if isinstance(error, psycopg.errors.UndefinedTable) and "FROM-clause" not in problem:
        return NotFoundError(message)
    return PodstepsError(message) if is_transient(error) else PermanentError(message)
