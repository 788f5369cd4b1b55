"""Python values as the parameters of a prepared statement."""

import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

import numpy as np
from pymysql.constants import FIELD_TYPE

from podsteps.errors import PermanentError
from podsteps.sources.sql.adapter import Parameters
from podsteps.sources.sql.mysql.protocol import BoundValue
from podsteps.sources.sql.mysql.session import Session
from podsteps.sources.sql.placeholders import replace_placeholders

EMPTY_LIST = "(select null from dual where false)"
# The amounts by which clocks are set back.
CLOCK_CHANGES = (timedelta(minutes=30), timedelta(hours=1), timedelta(hours=2))


def bind_parameters(session: Session, query: str, parameters: Parameters) -> tuple[str, list[BoundValue]]:
    """Return `query` with the server's placeholders, and their values. A list becomes `(?, ?)`, for IN."""
    values: list[Any] = []

    def add_value(value: Any) -> str:
        if isinstance(value, list | tuple | set | frozenset):
            return f"({', '.join(map(add_value, value))})" if value else EMPTY_LIST
        is_instant = isinstance(value, datetime) and value.utcoffset() is not None
        values.append(_to_session_time(session, value) if is_instant else value)
        return "?"

    _, arguments = replace_placeholders(query, parameters, str)
    statement, _ = replace_placeholders(query, parameters, lambda index: add_value(arguments[index]))
    return statement, [*map(_encode_value, values)]


def _to_session_time(session: Session, instant: datetime) -> datetime:
    """Return the local time of the session, by which the server compares a parameter with a TIMESTAMP."""
    utc_time = instant.astimezone(UTC).replace(tzinfo=None)
    if session.is_utc:
        return utc_time
    conversion = "convert_tz(cast(%s as datetime(6)), '+00:00', @@time_zone)"
    changes = [timedelta(0), *CLOCK_CHANGES, *(-change for change in CLOCK_CHANGES)]
    times = [utc_time + change for change in changes] if 1 < utc_time.year < 9999 else [utc_time]
    [(local_time, *neighbors)] = session.fetch_rows(f"select {', '.join([conversion] * len(times))}", times)
    if local_time in neighbors:
        raise PermanentError(
            f"The parameter {instant} is {local_time} in the server's zone, where that time occurs twice. "
            "Compare `unix_timestamp(column)` with the parameter's `timestamp()` instead."
        )
    return datetime.fromisoformat(str(local_time))


def _encode_value(value: Any) -> BoundValue:
    match value:
        case None:
            return BoundValue(FIELD_TYPE.NULL, None)
        case np.integer() | np.floating() | np.bool_() if not isinstance(value, np.timedelta64):
            return _encode_value(value.item())
        case int() if -(2**63) <= value < 2**64:
            return BoundValue(FIELD_TYPE.LONGLONG, struct.pack("<Q", value % 2**64), value >= 2**63)
        case float() if isfinite(value):
            return BoundValue(FIELD_TYPE.DOUBLE, struct.pack("<d", value))
        case int() | Decimal() if Decimal(value).is_finite():
            return BoundValue(FIELD_TYPE.NEWDECIMAL, _prefix_length(f"{Decimal(value):f}".encode()))
        case str():
            return BoundValue(FIELD_TYPE.VAR_STRING, _prefix_length(value.encode()))
        case UUID():
            return _encode_value(str(value))
        case bytes() | bytearray() | memoryview():
            return BoundValue(FIELD_TYPE.BLOB, _prefix_length(bytes(value)))
        case datetime() if value == value:  # pandas' NaT is a datetime too.
            data = struct.pack("<HBBBBBI", *value.timetuple()[:6], value.microsecond)
            return BoundValue(FIELD_TYPE.DATETIME, _prefix_length(data))
        case date() if value == value:
            return BoundValue(FIELD_TYPE.DATE, _prefix_length(struct.pack("<HBB", *value.timetuple()[:3])))
        case time() if value.tzinfo is None:
            return _encode_value(datetime.combine(date.min, value) - datetime.min)
        case timedelta():
            magnitude = abs(value)
            clock = (magnitude.seconds // 3600, magnitude.seconds // 60 % 60, magnitude.seconds % 60)
            data = struct.pack("<?IBBBI", value.days < 0, magnitude.days, *clock, magnitude.microseconds)
            return BoundValue(FIELD_TYPE.TIME, _prefix_length(data))
    raise PermanentError(f"`parameters` has a value of type {type(value).__name__} that MySQL cannot hold.")


def _prefix_length(data: bytes) -> bytes:
    return (bytes([len(data)]) if len(data) <= 250 else struct.pack("<BQ", 254, len(data))) + data
