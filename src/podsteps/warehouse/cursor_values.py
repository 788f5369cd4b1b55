"""The formats of cursor values, and the subtraction of a lookback from them."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

type Lookback = timedelta | int | float | Decimal
# How the values of a cursor compare: by the column's type, or as text that is parsed first.
type CursorOrder = Literal["native", "number", "timestamp"]

# Both patterns are valid in Python and in PostgreSQL.
NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?$"
ISO_TIMESTAMP = (
    r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    r"([Tt ][0-2][0-9]:[0-5][0-9](:[0-6][0-9]([.,][0-9]+)?)?( ?([Zz]|UTC|[-+][0-9]{2}(:?[0-9]{2})?))?)?$"
)
# The prefix of an ISO timestamp that a lookback changes. The fraction and the offset stay verbatim.
DATE_AND_TIME = r".{10}(?:(.)..:..(?::..)?)?"


def is_valid_lookback(lookback: Any) -> bool:
    if isinstance(lookback, timedelta):
        return lookback >= timedelta(0)
    return isinstance(lookback, int | float | Decimal) and math.isfinite(lookback) and lookback >= 0


def is_timestamp(value: Any) -> bool:
    if isinstance(value, str):
        return ":" in value and bool(re.match(ISO_TIMESTAMP, value))
    return isinstance(value, datetime)


def subtract_lookback(value: Any, lookback: Lookback) -> Any:
    """Return `value - lookback` in the type and format of `value`, rounded down. None if the types differ."""
    if isinstance(value, str) and re.match(NUMBER, value):
        number = subtract_lookback(int(value) if value.isdecimal() else Decimal(value), lookback)
        return None if number is None else str(number).zfill(len(value) * bool(re.match(r"0\d", value)))
    if not isinstance(lookback, timedelta):
        if type(value) is int:
            return value - math.ceil(lookback)
        if isinstance(value, float):
            return value - float(lookback)
        return value - Decimal(str(lookback)) if isinstance(value, Decimal) else None
    if isinstance(value, datetime):
        # In a time zone with daylight saving time, Python would subtract from the local time.
        time_zone = value.tzinfo
        return (value.astimezone(UTC) - lookback).astimezone(time_zone) if time_zone else value - lookback
    if isinstance(value, date):
        return (datetime.combine(value, datetime.min.time()) - lookback).date()
    if (
        isinstance(value, str)
        and re.match(ISO_TIMESTAMP, value)
        and (match := re.match(DATE_AND_TIME, value))
    ):
        prefix = (datetime.fromisoformat(match[0]) - lookback).isoformat(match[1] or "T")
        return prefix[: match.end()] + value[match.end() :]
    return None
