"""Text formats of typed values. A column has a format if every one of its values matches it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import (
    contains_any,
    from_numpy,
    get_data_buffer,
    get_offsets,
    set_null_where,
    to_string_scalar,
)


@dataclass(frozen=True, eq=False)
class ValueFormat:
    type: str
    pattern: str  # Must be valid in both Python and RE2. Matched case-insensitively.
    convention: str = ""  # The decimal mark or the date order, if the format depends on one.
    subsets: tuple[ValueFormat, ...] = ()  # Formats whose values all match this one too.
    prefilter: str = ""  # Matches the start of every value, and compiles much faster than `pattern`.
    # A fast test for the most common columns. True implies that every cell matches `pattern`.
    shortcut: Callable[[pa.Array], bool] | None = None

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.IGNORECASE | re.ASCII)


BOOLEAN = ValueFormat("boolean", "true|false")
ANY_BOOLEAN = ValueFormat("boolean", "true|false|t|f|yes|no|y|n|on|off|1|0")


def trim_cells(cells: pa.Array) -> pa.Array:
    """Strip the whitespace around each of `cells`, and replace empty strings with null."""
    if _is_trimmed(cells):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return set_null_where(pc.equal(cells, to_string_scalar("")), cells)


def _is_trimmed(cells: pa.Array) -> bool:
    """Return True if each of `cells` is null, or starts and ends with a visible ASCII character."""
    offsets, data = get_offsets(cells), np.frombuffer(get_data_buffer(cells), np.int8)
    if np.count_nonzero(offsets[1:] != offsets[:-1]) != len(cells) - cells.null_count:
        return False
    if data.min(initial=127) > ord(" "):
        return True
    starts = offsets - np.intp(offsets[0])
    return all(data.take(edges, mode="clip").min() > ord(" ") for edges in (starts[:-1], starts[1:] - 1))


def filter_formats(formats: Sequence[ValueFormat], cells: pa.Array) -> list[ValueFormat]:
    """Return the `formats` that match all `cells`, which must be trimmed and not null."""
    first_cell = cells[0].as_py()
    candidates: list[ValueFormat] = []
    for value_format in formats:
        is_covered = any(map(candidates.__contains__, value_format.subsets))
        if is_covered or (
            re.match(value_format.prefilter, first_cell) and value_format.regex.fullmatch(first_cell)
        ):
            candidates.append(value_format)
    if len(cells) == 1 or not candidates:
        return candidates
    matching: list[ValueFormat] = []
    for value_format in candidates:
        if any(map(matching.__contains__, value_format.subsets)) or _match_cells(value_format, cells):
            matching.append(value_format)
    return matching


def _match_cells(value_format: ValueFormat, cells: pa.Array) -> bool:
    if value_format.shortcut and value_format.shortcut(cells):
        return True
    if contains_any(cells, "\n"):
        return False
    # One match over the joined column is several times faster than one match per value.
    column = pa.ListArray.from_arrays(from_numpy(np.array([0, len(cells)], np.int32)), cells)
    pattern = rf"(?i)\A(?:{value_format.pattern})(?:\n(?:{value_format.pattern}))*\z"
    return bool(pc.match_substring_regex(pc.binary_join(column, to_string_scalar("\n")), pattern)[0].as_py())


def parse_booleans(cells: pa.Array) -> pa.Array:
    """Parse `cells` in any spelling of `ANY_BOOLEAN`."""
    try:
        return cells.cast(pa.bool_())
    except pa.ArrowInvalid:
        if not pc.all(pc.match_substring_regex(cells, f"(?i)^({ANY_BOOLEAN.pattern})$")).as_py():
            raise
        return pc.match_substring_regex(cells, "(?i)^(t|y|on|1)")
