"""What connections to a source and to the warehouse share: URLs, the classes of errors, and flushing."""

import re
from contextlib import suppress
from selectors import EVENT_WRITE, DefaultSelector
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from podsteps.errors import PermanentError

# These detect an unreachable server within about a minute. The URL can override them.
DEFAULT_OPTIONS: dict[str, Any] = {
    "application_name": "podsteps",
    "connect_timeout": 30,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
}
# SQLSTATEs: connection, rollback, resources, operator intervention, system, locks, and an idle timeout.
TRANSIENT_SQLSTATES = ("08", "40", "53", "57", "58", "55P03", "55006", "25P03")
PROTOCOL_VIOLATION = "08P01"
# A rejected login has no SQLSTATE, so it is recognized by its message.
LOGIN_REJECTED = re.compile(
    "authentication failed|no password supplied|does not exist|pg_hba.conf|permission denied|not permitted"
)


def get_connection_options(url: str, name: str) -> dict[str, Any]:
    """Return psycopg's connection arguments for `url`. An error shows `name`, and no part of `url`.

    libpq quotes a URL that it cannot parse, and parses the rest of a password after @ or / as the host.
    """
    with suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(url)
        host_and_database = f"{options.get('host')}{options.get('dbname')}"
        if options and "@" not in host_and_database and re.fullmatch(r"[\d,]*", str(options.get("port", ""))):
            return DEFAULT_OPTIONS | options | {"client_encoding": "utf8"}
    raise PermanentError(
        f"The URL of {name} is not a valid PostgreSQL URL. Percent-encode any @, / or % in its password."
    )


def is_transient(error: psycopg.Error) -> bool:
    """Return True if a retry can succeed after `error`."""
    if error.sqlstate:
        return error.sqlstate.startswith(TRANSIENT_SQLSTATES) and error.sqlstate != PROTOCOL_VIOLATION
    return isinstance(error, psycopg.OperationalError) and not LOGIN_REJECTED.search(str(error))


def flush_output(connection: psycopg.Connection[Any]) -> None:
    """Wait until libpq's output is sent. During COPY its buffer would otherwise grow without limit."""
    with DefaultSelector() as selector:
        selector.register(connection.fileno(), EVENT_WRITE)
        while connection.pgconn.flush():
            selector.select(1)
