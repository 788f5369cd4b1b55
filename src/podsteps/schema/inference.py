"""Inferring the type of one column from all of its values."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import to_string_array, to_string_scalar
from podsteps.schema.database_types import DatabaseType, get_common_type
from podsteps.schema.source_values import CELL, LITERAL, STRING, Values
from podsteps.schema.types import DATETIME_TYPES, FLOAT_TYPES, NUMBER_TYPES
from podsteps.schema.validation import is_valid_array, needs_validation
from podsteps.schema.values import datetimes, numbers
from podsteps.schema.values.nulls import find_markers
from podsteps.schema.values.value_formats import BOOLEAN, ValueFormat, filter_formats, trim_cells

INFERRED_FORMATS = (BOOLEAN, *numbers.FORMATS, *datetimes.FORMATS)
PARSED_TYPES = (*NUMBER_TYPES, *DATETIME_TYPES, "time", "boolean")  # Those in which a null marker is null.
# A column with values of several types gets the first of these that holds them all.
COMMON_TYPES = (
    ("double precision", {*FLOAT_TYPES}),
    ("numeric", {*NUMBER_TYPES}),
    ("timestamp", {"date", "timestamp"}),
)


class TypeInference:
    def __init__(self, extra_markers: Sequence[str], scan_values: Callable[[], Iterable[Values]]) -> None:
        """`scan_values` reads the column again, which is needed only if its parts have different types."""
        self.types: set[str] = set()
        self.database_types: set[DatabaseType | None] = set()  # None stands for a part without annotation.
        # The formats that all text of a dialect matches. A dialect is a CSV separator, or the values' type.
        self.formats: dict[str, Sequence[ValueFormat]] = {}
        self.markers: set[str] = set()  # The null markers that occur.
        self._extra_markers = extra_markers
        self._scan_values = scan_values
        self._has_empty_text = False
        self._has_stale_annotation = False

    def add_values(self, values: Values, dialect: str, *, all_quoted: bool) -> None:
        if not values.type:
            return
        self.database_types.add(values.database_type)
        if values.database_type and not self._has_stale_annotation and needs_validation(values):
            self._has_stale_annotation = not is_valid_array(values.database_type, values.array)
        if values.type in (CELL, LITERAL):
            default_formats = numbers.LITERAL_FORMATS if values.type == LITERAL else INFERRED_FORMATS
            if candidates := self.formats.get(dialect, default_formats):
                self._add_cells(values.array, dialect, candidates, all_quoted=all_quoted)
        else:
            self.types.add(values.type)
            if values.type in (STRING, "text"):
                self.formats[dialect] = ()

    def is_consistent_with(self, values: Values, dialect: str, *, all_quoted: bool) -> bool:
        """Return True if `add_values` would change nothing."""
        trial = copy(self)
        for name in ("types", "database_types", "formats", "markers"):
            setattr(trial, name, getattr(self, name).copy())
        trial.add_values(values, dialect, all_quoted=all_quoted)
        return vars(trial) == vars(self)

    def _add_cells(
        self, array: pa.Array, dialect: str, candidates: Sequence[ValueFormat], *, all_quoted: bool
    ) -> None:
        cells = trim_cells(array).drop_null()
        if not all_quoted and len(cells) < len(array) - array.null_count and "" not in self._extra_markers:
            self._has_empty_text |= pc.any(pc.equal(array, to_string_scalar(""))).as_py()
        if not len(cells):
            return
        # No default marker matches a format, so most columns need no search for them.
        if self._extra_markers or not (formats := filter_formats(candidates, cells)):
            is_marker = find_markers(cells, self._extra_markers)
            self.markers.update(cells.filter(is_marker).unique().to_pylist())
            if not len(cells := cells.filter(pc.invert(is_marker))):
                return
            formats = filter_formats(candidates, cells)
        self.formats[dialect] = formats
        self.types.add(CELL)

    def get_shared_formats(self, dialects: Sequence[str]) -> list[ValueFormat]:
        first, *others = (self.formats[dialect] for dialect in dialects)
        return [candidate for candidate in first if all(candidate in formats for formats in others)]

    def infer_type(self, *, is_key: bool) -> str | None:
        """Return the type that holds every value, ignoring annotations. None if there are no values."""
        if self.markers and not self.types:
            # NA alone may be a country code, but a marker such as -999 shows the column's type.
            formats = filter_formats(INFERRED_FORMATS, to_string_array([*self.markers]))
            return formats[0].type if formats else "text"
        value_types = self.types
        if len(value_types) > 1:
            value_types = value_types & {CELL, *(values.type for values in self._scan_populated_values())}
        types = {
            self._infer_cell_type(is_key) if name == CELL else "text" if name == STRING else name
            for name in value_types
        }
        if len(types) <= 1:
            common = next(iter(types), "text" if self.types else None)
        else:
            candidates = (name for name, members in COMMON_TYPES if types <= members)
            common = "jsonb" if "jsonb" in types else next(candidates, "text")
        return "text" if self.markers and common not in (*PARSED_TYPES, "jsonb") else common

    def infer_database_type(self) -> DatabaseType | None:
        """Return the common type of the parts' annotations, or None if one is missing or found stale."""
        database_types = self.database_types
        if self._has_stale_annotation or not any(database_types):
            return None
        if len(database_types) > 1:
            populated_types = {values.database_type for values in self._scan_populated_values()}
            database_types = populated_types or database_types - {None}
        common = reduce(get_common_type, database_types)
        return common if common and common.inferred_type == self.infer_type(is_key=False) else None

    def _scan_populated_values(self) -> Iterable[Values]:
        """Skip the chunks that hold only nulls, whose type is arbitrary."""
        return (values for values in self._scan_values() if values.array.null_count < len(values.array))

    def _infer_cell_type(self, is_key: bool) -> str:
        dialects = [dialect for dialect in self.formats if dialect not in (STRING, "text")]
        if self._has_empty_text or not all(self.formats[dialect] for dialect in dialects):
            return "text"
        if not (shared := self.get_shared_formats(dialects)):
            # Each dialect has its own decimal mark.
            are_numbers = all(self.formats[dialect][0].type in NUMBER_TYPES for dialect in dialects)
            return "numeric" if are_numbers and not is_key else "text"
        # The keys 1.1 and 1.10 differ, and the second may only come with a later file.
        if is_key and shared[0].type == "numeric" and shared[0] is not numbers.POINT_ZERO:
            return "text"
        return shared[0].type
