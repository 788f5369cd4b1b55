"""Parses and converts dates, times and timestamps."""

import re
from collections.abc import Callable
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.option_syntax import format_option
from podsteps.schema.arrays import from_numpy, to_numpy, to_string_array
from podsteps.schema.types import ARROW_TYPES
from podsteps.schema.values.value_formats import ValueFormat

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY, MONTH, YEAR = r"(?:0?[1-9]|[12]\d|3[01])", "(?:0?[1-9]|1[0-2])", r"(?:[12]\d{3}|9999)"
DD, MM, HH = r"(?:0[1-9]|[12]\d|3[01])", "(?:0[1-9]|1[0-2])", r"(?:[01]\d|2[0-3])"
ORDINAL_DAY = f"{DAY}(?:st|nd|rd|th)?"

ISO_DATE = rf"\d{{4}}-{MM}-{DD}"
ISO_TIME = rf"{HH}:[0-5]\d(?::[0-5]\d(?:\.\d{{1,6}})?)?"
UNAMBIGUOUS_DATE = (
    rf"{ISO_DATE}|{YEAR}(?:[/-]{MONTH}[/-]{DAY}|\.{MM}\.{DD}|[年년] ?{MONTH}[月월] ?{DAY}[日일])"
    rf"|{WEEKDAY}(?:{ORDINAL_DAY}\.?[ /-]?{MONTH_NAME},?[ /-]?|{MONTH_NAME}[ -]{ORDINAL_DAY},?[ -])"
    rf"(?:{YEAR}|\d\d)"
)
# A fraction finer than a microsecond matches nothing, so its column stays text.
MINUTES = r":[0-5]\d(?::[0-5]\d(?:[.,]\d{1,6}0*)?)?"
TIME = f"(?:(?:0?[1-9]|1[0-2]){MINUTES}[ \u202f]?[ap]m|(?:\\d|{HH}){MINUTES})"
ZONE = rf" ?(?:z|utc|gmt|(?:utc|gmt)?[-+]{HH}(?::?[0-5]\d)?)"
TIME_SEPARATOR = "(?:t|,? +)"
# Every date has two groups of digits, and is not a decimal number.
TWO_GROUPS = r"(?!-?\d*[.,]\d+$)\D*\d+\D+\d"
PREFILTERS = {"date": f"(?!.*:){TWO_GROUPS}", "timestamp": TWO_GROUPS, "timestamptz": r"(?i)[^:]*:.*[-+zt]"}


def _build_date_pattern(first: str, second: str, first_padded: str, second_padded: str) -> str:
    """Return a pattern for dates whose day and month are in the order `first`, `second`."""
    # Dots and dashes need zero padding with a two-digit year: 1.2.10 is more likely a version.
    two_digit_year = rf"(?:{first}/{second}/|{first_padded}[.-]{second_padded}[.-])\d\d"
    return rf"{UNAMBIGUOUS_DATE}|{first}(?:[/.-]{second}[/.-]|\. {second}\. ){YEAR}|{two_digit_year}"


def _build_formats() -> list[ValueFormat]:
    date_patterns = [
        ("", UNAMBIGUOUS_DATE),
        ("dmy", _build_date_pattern(DAY, MONTH, DD, MM)),
        ("mdy", _build_date_pattern(MONTH, DAY, MM, DD)),
    ]
    formats: list[ValueFormat] = []
    for data_type, iso_suffix, suffix in (
        ("date", "", ""),
        ("timestamp", f"(?:[T ]{ISO_TIME})?", f"(?:{TIME_SEPARATOR}{TIME})?"),
        ("timestamptz", rf"[T ]{ISO_TIME}(?:Z|[-+]{HH}(?::?[0-5]\d)?)", f"{TIME_SEPARATOR}{TIME}{ZONE}"),
    ):
        date_formats = formats[:4] if data_type == "timestamp" else []
        family = [ValueFormat(data_type, ISO_DATE + iso_suffix, subsets=tuple(date_formats[:1]))]
        for order, date_pattern in date_patterns:
            subsets = (
                *family[:2],
                *(value_format for value_format in date_formats if value_format.convention in ("", order)),
            )
            family.append(
                ValueFormat(data_type, f"(?:{date_pattern}){suffix}", order, subsets, PREFILTERS[data_type])
            )
        formats += family
    return formats


FORMATS = (*_build_formats(), ValueFormat("time", rf"{HH}:[0-5]\d:[0-5]\d(?:\.\d{{1,6}})?"))
DECLARED_FORMATS = (*FORMATS, ValueFormat("date", f"{YEAR}{MM}{DD}"), ValueFormat("time", TIME))

COMPONENTS = rf"(?i)^(?P<date>.*?)(?:(?:^|{TIME_SEPARATOR})(?P<time>{TIME})(?P<zone>{ZONE})?)?$"
EPOCH = date(1970, 1, 1).toordinal()
MICROS_PER_MINUTE = 60_000_000


def parse_datetimes(cells: pa.Array, value_format: ValueFormat, first_year: int | None) -> pa.Array:
    """Parse `cells`. `first_year` is the earliest year that a two-digit year can mean."""
    if ISO_DATE in value_format.pattern and UNAMBIGUOUS_DATE not in value_format.pattern:
        try:
            return cells.cast(ARROW_TYPES[value_format.type])
        except pa.ArrowInvalid:
            pass
    dates, times, zones = pc.extract_regex(cells, COMPONENTS).flatten()
    micros = _map_distinct(times, _parse_time)
    if value_format.type == "time":
        return micros.view(ARROW_TYPES["time"])
    midnights = _map_distinct(
        dates, lambda text: _parse_date(text, value_format.convention, first_year) * 1440 * MICROS_PER_MINUTE
    )
    return pc.subtract(pc.add(midnights, micros), _map_distinct(zones, _parse_offset)).view(
        ARROW_TYPES["timestamptz" if value_format.type == "timestamptz" else "timestamp"]
    )


def _map_distinct(strings: pa.Array, parse: Callable[[str], int]) -> pa.Array:
    """Apply `parse` once to each distinct value of `strings`, since dates and times repeat often."""
    encoded = strings.dictionary_encode()
    parsed = np.array(list(map(parse, encoded.dictionary.to_pylist())), np.int64)
    return from_numpy(parsed).take(encoded.indices)


def _parse_date(text: str, order: str, first_year: int | None) -> int:
    """Return the days since the epoch. `order` is "dmy" or "mdy" if the format depends on it."""
    numbers = re.findall(r"\d+", text)
    month_names = [word[:3] for word in re.findall("[a-z]+", text.lower()) if word[:3] in MONTHS]
    if month_names:
        (day, year), month = numbers, str(MONTHS.index(month_names[0]) + 1)
    elif len(numbers) == 1:
        year, month, day = text[:4], text[4:6], text[6:]
    elif len(numbers[0]) == 4:
        year, month, day = numbers
    else:
        day, month, year = numbers if order == "dmy" else (numbers[1], numbers[0], numbers[2])
    full_year = int(year)
    if len(year) == 2:
        if first_year is None:
            example = format_option("first_year", 1950)
            raise ValueError(f"has a two-digit year. Set the earliest possible year, for example {example}")
        full_year = first_year + (full_year - first_year) % 100
    try:
        return date(full_year, int(month), int(day)).toordinal() - EPOCH
    except ValueError:
        raise ValueError("is not a valid date") from None


def _parse_time(text: str) -> int:
    """Return the microseconds since midnight."""
    hour, minute, second, fraction = [*re.findall(r"\d+", text), "0", "0", "0", "0"][:4]
    meridiem = text[-2:].lower()
    hours = int(hour) % 12 + 12 * (meridiem == "pm") if meridiem in ("am", "pm") else int(hour)
    return (hours * 60 + int(minute)) * MICROS_PER_MINUTE + int(second + fraction.ljust(6, "0")[:6])


def _parse_offset(text: str) -> int:
    """Return the UTC offset in microseconds."""
    digits = re.sub(r"\D", "", text).ljust(4, "0")
    return (int(digits[:2]) * 60 + int(digits[2:])) * MICROS_PER_MINUTE * (-1 if "-" in text else 1)


def find_infinities(cells: pa.Array) -> pa.Array:
    """Return a mask of the trimmed `cells` that are PostgreSQL's infinite dates."""
    return pc.is_in(
        cells, to_string_array([sign + word for sign in ("", "+", "-") for word in ("infinity", "Infinity")])
    )


def restore_infinities(converted: pa.Array, cells: pa.Array) -> pa.Array:
    """Set `converted` to the maximum integer of its type, or its negative, where `cells` are infinite."""
    if not (is_infinite := find_infinities(cells)).true_count:
        return converted
    integer_info = np.iinfo(f"i{converted.type.byte_width}")
    is_negative = to_numpy(pc.starts_with(cells.filter(is_infinite), "-"), bool)
    limits = np.where(is_negative, -integer_info.max, integer_info.max).astype(integer_info.dtype)
    return pc.replace_with_mask(converted, is_infinite, from_numpy(limits).view(converted.type))


def convert_datetimes(array: pa.Array, target_type: str, time_zone: str | None) -> pa.Array:
    """Convert dates or timestamps to `target_type`. `time_zone` is that of values without a UTC offset."""
    if array.type == ARROW_TYPES[target_type]:
        return array
    has_offset = bool(getattr(array.type, "tz", None))
    if has_offset and target_type != "timestamptz":
        raise ValueError(f"has a UTC offset, which the type {target_type} would lose")
    try:
        micros = array.cast(ARROW_TYPES["timestamptz" if has_offset else "timestamp"])
    except pa.ArrowInvalid:
        raise ValueError(
            "is out of range or finer than a microsecond, which PostgreSQL cannot store"
        ) from None
    if target_type == "date":
        days = micros.cast(pa.date32())
        if not days.cast(micros.type).equals(micros):
            raise ValueError("has a time of day, which the type date would lose")
        return days
    if has_offset or target_type == "timestamp":
        return micros
    if not time_zone:
        example = format_option("time_zone", "Europe/Oslo")
        raise ValueError(f"has no UTC offset. Set its time zone, for example {example}")
    try:
        return pc.assume_timezone(micros, time_zone).cast(ARROW_TYPES[target_type])
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"cannot be localized with {format_option('time_zone', time_zone)}: {error}"
        ) from None
