"""A SQLAlchemy session, whose errors are classified as transient or permanent and hold no password."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from podsteps.credentials import find_named_secrets
from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.redaction import Redactor
from podsteps.sources.sql.generic.backends import Backend, select_backend
from podsteps.sources.sql.python_rows import MAX_ROWS_PER_FETCH

# The drivers whose package is not named as their module.
PACKAGES = {
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
    "mssql_python": "mssql-python",
}
# The drivers do not agree on their exception classes, so errors are recognized by their messages.
LOGIN_REJECTED = re.compile(
    "authentication failed|login failed|access denied|logon denied|ORA-01017|ORA-2800[01]"
    "|no password supplied|does not exist|unknown database|cannot open database"
    "|can't open lib|data source name not found",
    re.IGNORECASE,
)
TRANSIENT_ERROR = re.compile(
    r"\b(time(d )?out|deadlock(ed)?|is locked|interrupted|could not serialize|conflict with recovery"
    r"|snapshot too old|definition has changed)\b",
    re.IGNORECASE,
)
QUOTED_NAME = re.compile(r"""(["'])\w+\1""")
MISSING_TABLE = re.compile(
    r"^relation .* does not exist|Table .* doesn't exist|no such table|Invalid object name|ORA-00942"
)


@dataclass
class Session:
    """A transaction that is never committed."""

    connection: sa.Connection
    backend: Backend
    url: sa.URL
    name: str
    timeout: float | None
    results: list[sa.CursorResult[Any]] = field(default_factory=list)

    @contextmanager
    def translate_errors(self, subject: str = "") -> Iterator[None]:
        """Raise only PodstepsError from the block, which reads `subject`. A driver may raise any class."""
        try:
            yield
        except PodstepsError:
            raise
        except Exception as error:
            raise _translate_error(error, self.url, f"{subject} from {self.name}".lstrip()) from None

    def stream_rows(self, statement: sa.Executable) -> tuple[Sequence[Any], Iterator[Sequence[Any]]]:
        """Run `statement`. Return the driver's description of each column, and the rows."""
        deadline = time.monotonic() + (self.timeout or math.inf)
        options = {"stream_results": True, "max_row_buffer": MAX_ROWS_PER_FETCH, "selects_rows": True}
        result = self.connection.execute(statement, execution_options=options)
        self.results.append(result)
        if not result.returns_rows:
            raise PermanentError("The query selects no column.")

        def generate_rows() -> Iterator[Sequence[Any]]:
            for row in result:
                if time.monotonic() > deadline:  # Not every database can enforce the limit itself.
                    raise PodstepsError(f"Could not read from {self.name}: the timeout expired.")
                yield row

        columns = zip(result.keys(), result.cursor.description, strict=True)
        return [(name, *column[1:]) for name, column in columns], generate_rows()


@contextmanager
def open_session(url_text: str, name: str, timeout: float | None) -> Iterator[Session]:
    """Connect to `url_text`. `name` identifies the database in error messages."""
    url = _parse_url(url_text, name)
    connection, backend = _connect(url, name, timeout)

    @sa.event.listens_for(connection, "before_cursor_execute")
    def prepare_cursor(_: Any, cursor: Any, *arguments: Any) -> None:
        if (context := arguments[2]) and context.execution_options.get("selects_rows"):
            backend.prepare_cursor(cursor)

    session = Session(connection, backend, url, name, timeout)
    try:
        yield session
    finally:
        for close in (*(result.close for result in session.results), connection.close):
            with suppress(sa.exc.SQLAlchemyError):  # A rollback fails if the connection was lost.
                close()


def _parse_url(url_text: str, name: str) -> sa.URL:
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(url_text)
        # The rest of a password after @ is parsed as the host, and would appear in messages.
        if url.password is None or not re.match(r"[^@]*@[^?]*@", url_text):
            return url
    raise PermanentError(
        f"The URL of {name} is not a valid SQLAlchemy URL. "
        "Percent-encode any @, /, ? or % in its login and password."
    )


def _connect(url: sa.URL, name: str, timeout: float | None) -> tuple[sa.Connection, Backend]:
    try:
        backend = select_backend(url.get_dialect())
        return backend.create_engine(url, timeout).connect(), backend
    except sa.exc.NoSuchModuleError:
        translated_error: PodstepsError = PermanentError(
            f"SQLAlchemy has no dialect {url.drivername!r}, which the URL of {name} names. "
            "Add the package that provides it to the image's requirements.in."
        )
    except ImportError as error:
        module = (error.name or url.get_driver_name()).partition(".")[0]
        translated_error = PermanentError(
            f"The driver for {name} cannot be imported: {error}. "
            f"Add {PACKAGES.get(module, module)} to the image's requirements.in."
        )
    except Exception as error:
        translated_error = _translate_error(error, url, f"from {name}", is_connecting=True)
    # Raised outside the handlers, so that the driver's error, which may hold the password, is not chained.
    raise translated_error


def _translate_error(
    error: Exception, url: sa.URL, subject: str, is_connecting: bool = False
) -> PodstepsError:
    # SQLAlchemy's own message has the statement and its parameters, and so may a driver's later lines.
    cause = getattr(error, "orig", None) or error
    problem = str(cause).strip().partition("\n")[0].rstrip(".") or type(cause).__name__
    options = dict(url.query) | dict(re.findall(r"(\w+)=\{?([^;}]*)", str(url.query.get("odbc_connect"))))
    secrets = [url.password or "", *find_named_secrets(options)]
    message = f"Could not read {subject}: {Redactor(secrets).redact_text(problem)}."
    if is_connecting:
        is_transient = isinstance(error, sa.exc.DBAPIError | OSError) and not LOGIN_REJECTED.search(problem)
    elif MISSING_TABLE.search(problem):
        return NotFoundError(message)
    else:
        is_transient = getattr(error, "connection_invalidated", False) or bool(
            TRANSIENT_ERROR.search(QUOTED_NAME.sub("", problem))
        )
    return PodstepsError(message) if is_transient else PermanentError(message)
