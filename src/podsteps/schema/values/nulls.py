"""Null markers: strings that represent a missing value in a column of numbers, dates or booleans."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import to_string_array

NULL_MARKERS = ("NA", "N/A", "#N/A", "NULL", "\\N")


def has_only_marker_strings(cells: Iterable[object], extra_markers: Sequence[str]) -> bool:
    """Return True if every string among `cells` is a null marker."""
    markers = {*NULL_MARKERS, *extra_markers}
    return all(cell.strip() in markers for cell in cells if type(cell) is str)


def find_markers(cells: pa.Array, extra_markers: Sequence[str]) -> pa.Array:
    """Return a mask of the `cells` that are a default marker or one of `extra_markers`."""
    return pc.is_in(cells, to_string_array([*NULL_MARKERS, *extra_markers]))
