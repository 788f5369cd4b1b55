"""One column of the input: inferring its type, choosing the format of its text, and converting its values."""

from collections.abc import Callable, Collection, Iterator
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.arrays import NumpyArray, set_null_where, to_numpy
from podsteps.schema.conventions import UNKNOWN_DIALECT, Conventions
from podsteps.schema.database_types import DatabaseType
from podsteps.schema.inference import INFERRED_FORMATS, PARSED_TYPES, TypeInference
from podsteps.schema.options import ConversionOptions
from podsteps.schema.source_values import CELL, LITERAL, STRING, Values
from podsteps.schema.types import ARROW_TYPES, DATETIME_TYPES, INTEGER_TYPES, NUMBER_TYPES
from podsteps.schema.validation import is_valid_array
from podsteps.schema.values import currencies, datetimes, numbers
from podsteps.schema.values.documents import check_json, to_json
from podsteps.schema.values.nulls import find_markers
from podsteps.schema.values.value_formats import (
    ANY_BOOLEAN,
    ValueFormat,
    filter_formats,
    parse_booleans,
    trim_cells,
)

DECLARED_FORMATS = (ANY_BOOLEAN, *numbers.DECLARED_FORMATS, *datetimes.DECLARED_FORMATS)
TEXT_TYPES = (CELL, LITERAL, STRING, "text")
JSONB = DatabaseType("jsonb")


class ConversionError(PermanentError):
    """A value cannot be converted to the target type unchanged."""


class ColumnConverter:
    """Infers a column's type from every chunk that is added, then converts the chunks to a target type.

    A location is an integer that identifies a row's file and line.
    """

    def __init__(
        self,
        name: str,
        options: ConversionOptions,
        scan_column: Callable[[str], Iterator[tuple[Values, NumpyArray]]],
        format_location: Callable[[int], str],
        get_separator: Callable[[int], str],
    ) -> None:
        self.name = name
        self.declared_type: str | None = None  # The type that the option `types` sets.
        self.conventions = Conventions()  # Those of earlier loads, updated by this one.
        self.comma_dialects: Collection[str] = ()  # Those in which the point of 1.234 may separate thousands.
        self.first_year = options.first_year
        self.extra_markers = options.null
        self.all_quoted = False
        self.may_become_text = True
        self.may_be_infinite = True
        self._options = options
        self._scan_values = scan_values = partial(scan_column, name)
        self._format_location = format_location
        self._get_separator = get_separator
        self._inference = TypeInference(options.null, lambda: (values for values, _ in scan_values()))
        self._formats_by_dialect: dict[str, ValueFormat] = {}
        self._currency = ""
        self._marker_counts: list[int] = []  # A list, since several threads add to it.
        self._validation_results: dict[DatabaseType, bool] = {}

    @property
    def encoded_conventions(self) -> str:
        """The encoded conventions, which the loader stores and sets again before the next load."""
        return self.conventions.encode()

    @encoded_conventions.setter
    def encoded_conventions(self, encoded: str) -> None:
        self.conventions = Conventions.decode(encoded)

    def add_values(self, values: Values, separator: str, *, all_quoted: bool) -> None:
        self.all_quoted |= all_quoted
        self._inference.add_values(values, separator or values.type or "", all_quoted=all_quoted)

    def is_consistent_with(self, values: Values, separator: str, *, all_quoted: bool) -> bool:
        """Return True if `add_values` would change nothing."""
        return all_quoted <= self.all_quoted and self._inference.is_consistent_with(
            values, separator or values.type or "", all_quoted=all_quoted
        )

    @property
    def null_marker_count(self) -> int:
        """How many null markers were converted to null since the last `prepare_conversion`."""
        return sum(self._marker_counts)

    @property
    def is_empty(self) -> bool:
        return not self._inference.types and not self._inference.markers

    @property
    def has_values(self) -> bool:
        """False if there are only nulls, blank cells and null markers, none of which determines a type."""
        return bool(self._inference.types)

    @property
    def decimal_comma_dialects(self) -> set[str]:
        return {name for name, formats in self._inference.formats.items() if list(formats) == [numbers.COMMA]}

    def infer_type(self, *, is_key: bool = False) -> str | None:
        """Infer the type that holds every value, ignoring annotations. None if there are no values."""
        return self._inference.infer_type(is_key=is_key)

    @cached_property
    def source_type(self) -> DatabaseType | None:
        """The type that the source declares. The values fit it if `can_validate_locally` is true of it."""
        return self._inference.infer_database_type()

    def has_annotation(self, database_type: DatabaseType) -> bool:
        """Return True if any part declares `database_type`, whether or not its values fit."""
        return database_type in self._inference.database_types

    def can_convert(self, target_type: str, predicate: Callable[[pa.Array], bool] = lambda _: True) -> bool:
        """Return True if every chunk converts to `target_type`, and then satisfies `predicate`."""
        try:
            self.prepare_conversion(target_type)
            return all(predicate(self.convert_values(*chunk, target_type)) for chunk in self._scan_values())
        except ConversionError:
            return False

    def can_store_as(self, database_type: DatabaseType) -> bool:
        """Return True if every value fits `database_type`, of which `can_validate_locally` must be true."""
        if database_type.contains(self.source_type):
            return True
        if database_type not in self._validation_results:
            predicate = partial(is_valid_array, database_type, ignore_case=True)
            self._validation_results[database_type] = self.can_convert(database_type.value_type, predicate)
        return self._validation_results[database_type]

    def prepare_conversion(self, target_type: str) -> None:
        """Choose, for each dialect, the format in which text is parsed as `target_type`."""
        self._marker_counts = []
        if target_type in ("text", "jsonb") or not (inferred_formats := self._inference.formats):
            return
        family = next(
            (types for types in (NUMBER_TYPES, DATETIME_TYPES) if target_type in types), (target_type,)
        )
        is_number = target_type in NUMBER_TYPES
        self._formats_by_dialect, self._currency = {}, ""
        if (
            is_number
            and (self.declared_type or self.conventions.currency)
            and not all(inferred_formats.values())
        ):
            self._find_currency()
        # A decimal mark applies within one dialect, and a date order across all of them.
        for dialects in [[name] for name in inferred_formats] if is_number else [list(inferred_formats)]:
            formats = [item for item in self._inference.get_shared_formats(dialects) if item.type in family]
            if not formats:
                # A code such as 007 is parsed as a number only if the user declares the type.
                allowed = INFERRED_FORMATS if is_number and not self.declared_type else DECLARED_FORMATS
                candidates = [item for item in allowed if item.type in family]
                formats = self._find_matching_formats(candidates, target_type, dialects)
            if formats:
                self._formats_by_dialect |= dict.fromkeys(dialects, self._choose_format(formats, dialects))

    def _scan_cells(self, dialects: Collection[str], data_type: str) -> Iterator[tuple[pa.Array, NumpyArray]]:
        """Yield the text of `dialects`, without the cells that are null or infinite in `data_type`."""
        for values, locations in self._scan_values():
            if values.type in TEXT_TYPES and self._get_dialect(values, locations) in dialects:
                cells = self._replace_markers(trim_cells(values.array))
                yield self._mask_infinities(cells, data_type), locations

    def _get_dialect(self, values: Values, locations: NumpyArray) -> str:
        return self._get_separator(int(locations[0])) or values.type or ""

    def _replace_markers(self, array: pa.Array) -> pa.Array:
        return set_null_where(find_markers(array.cast(pa.string()), self._options.null), array)

    def _mask_infinities(self, cells: pa.Array, data_type: str) -> pa.Array:
        is_allowed = data_type in DATETIME_TYPES and self.may_be_infinite
        return set_null_where(datetimes.find_infinities(cells), cells) if is_allowed else cells

    def _strip_cells(self, cells: pa.Array) -> pa.Array:
        """Remove white space and the column's currency."""
        cells = trim_cells(cells)
        return currencies.strip_currency(cells, self._currency) if self._currency else cells

    def _find_currency(self) -> None:
        def check_currency(cells: pa.Array) -> None:
            for currency in currencies.find_currencies(cells):
                if currency != self._currency:
                    raise ValueError(
                        f"is in {currency}, but the column's other amounts are in {self._currency}"
                    )

        self._currency = self.conventions.currency
        for cells, locations in self._scan_cells(self._inference.formats, "numeric"):
            self._currency = self._currency or next(iter(currencies.find_currencies(cells)), "")
            self._apply_or_locate_error(check_currency, cells, locations, "numeric")
        self.conventions.currency = self._currency

    def _find_matching_formats(
        self, formats: list[ValueFormat], target_type: str, dialects: list[str]
    ) -> list[ValueFormat]:
        def filter_candidates(cells: pa.Array) -> list[ValueFormat]:
            if not len(cells := self._strip_cells(cells).drop_null()):
                return formats
            if not (matching := filter_formats(formats, cells)):
                raise ValueError
            return matching

        for cells, locations in self._scan_cells(dialects, target_type):
            formats = self._apply_or_locate_error(filter_candidates, cells, locations, target_type)
        return formats

    def _choose_format(self, formats: list[ValueFormat], dialects: list[str]) -> ValueFormat:
        """Resolve the decimal mark or the date order, and record it in `conventions`."""
        chosen, marks = formats[0], self.conventions.decimal_marks
        if not chosen.convention:
            return chosen
        alternative = next((item for item in formats if item.convention not in ("", chosen.convention)), None)
        is_number = chosen.type in NUMBER_TYPES
        option = self._options.decimal if is_number else self._options.date_order
        preferred = option or (marks.get(dialects[0]) if is_number else self.conventions.date_order)
        may_have_commas = dialects[0] in self.comma_dialects or UNKNOWN_DIALECT in marks or self._currency
        if alternative and preferred in (chosen.convention, alternative.convention):
            chosen = chosen if preferred == chosen.convention else alternative
        elif alternative and (chosen is not numbers.PLAIN or may_have_commas):
            self._check_unambiguous(chosen, alternative, dialects)
            return chosen
        elif not is_number and preferred in {"dmy", "mdy"} - {chosen.convention}:
            origin = f"{format_option('date_order')} is" if option else "earlier loads had"
            raise PermanentError(
                f"{self._format_location(-1)}, column {self.name}: its dates can only be in the order "
                f"{chosen.convention}, but {origin} {preferred}. "
                f"If the file is correct, set {format_option('date_order', chosen.convention)}."
            )
        if is_number:
            marks[dialects[0]] = chosen.convention
        else:
            self.conventions.date_order = chosen.convention
        return chosen

    def _check_unambiguous(self, first: ValueFormat, second: ValueFormat, dialects: list[str]) -> None:
        """Raise PermanentError for a cell that the two formats parse to different values."""
        problem, option, choices = (
            ("could have a decimal mark or a thousands separator", "decimal", (".", ","))
            if first.type in NUMBER_TYPES
            else ("could be day first or month first", "date_order", ("dmy", "mdy"))
        )

        def compare_formats(cells: pa.Array) -> None:
            cells = self._strip_cells(cells)
            if not self._parse_cells(cells, first).equals(self._parse_cells(cells, second)):
                settings = " or ".join(format_option(option, choice) for choice in choices)
                raise ValueError(f"{problem}. Set {settings}")

        for cells, locations in self._scan_cells(dialects, first.type):
            self._apply_or_locate_error(compare_formats, cells, locations, first.type, PermanentError)

    def convert_values(self, values: Values, locations: NumpyArray, target_type: str) -> pa.Array:
        """Convert one chunk. `prepare_conversion` must have been called with the same `target_type`."""
        dialect, array = self._get_dialect(values, locations), values.array
        if target_type == "jsonb" and values.database_type == JSONB and values.type == "text":
            return trim_cells(array)  # PostgreSQL printed these documents, and validates them again in COPY.
        convert = partial(
            self._convert_array, values.type, target_type, self._formats_by_dialect.get(dialect)
        )
        if target_type not in PARSED_TYPES or not self._may_have_markers(values, dialect):
            return self._apply_or_locate_error(convert, array, locations, target_type)
        is_text = values.type in TEXT_TYPES
        cells = self._replace_markers(array := trim_cells(array) if is_text else array)
        self._marker_counts.append(cells.null_count - array.null_count)
        finite = self._mask_infinities(cells, target_type) if is_text else cells
        converted = self._apply_or_locate_error(convert, finite, locations, target_type)
        return converted if finite is cells else datetimes.restore_infinities(converted, cells)

    def _may_have_markers(self, values: Values, dialect: str) -> bool:
        """Return False if `values` can hold neither a null marker nor an infinite date."""
        if values.type in TEXT_TYPES:
            return bool(self._inference.markers) or not self._inference.formats.get(dialect)
        return bool(self._options.null) and values.type in NUMBER_TYPES  # A marker such as -999.

    def _parse_cells(self, cells: pa.Array, value_format: ValueFormat) -> pa.Array:
        if value_format.type in NUMBER_TYPES:
            return numbers.normalize_literals(cells, value_format)
        if value_format.type == "boolean":
            return parse_booleans(cells)
        return datetimes.parse_datetimes(cells, value_format, self.first_year)

    def _convert_array(
        self, value_type: str | None, target_type: str, value_format: ValueFormat | None, array: pa.Array
    ) -> pa.Array:
        if value_type in TEXT_TYPES and target_type not in ("text", "jsonb"):
            array = self._strip_cells(array)
            if value_format and array.null_count < len(array):
                value_type, array = value_format.type, self._parse_cells(array, value_format)
        if array.null_count == len(array):
            return pa.nulls(len(array), ARROW_TYPES[target_type])
        if value_type in NUMBER_TYPES and target_type in NUMBER_TYPES:
            return numbers.convert_numbers(array, target_type, may_round=bool(self.declared_type))
        if value_type in DATETIME_TYPES and target_type in DATETIME_TYPES:
            return datetimes.convert_datetimes(array, target_type, self._options.time_zone)
        if value_type in INTEGER_TYPES and target_type == "boolean":
            return parse_booleans(array.cast(pa.string()))
        if target_type == "jsonb" and value_type != "jsonb":
            if value_type in (CELL, "text"):
                return check_json(trim_cells(array))
            return array.cast(pa.string()) if value_type == "numeric" else to_json(array)
        if pa.types.is_duration(array.type) and target_type == "interval":
            return array.cast(pa.duration("us"))
        if pa.types.is_interval(array.type) and (to_numpy(array.drop_null(), "i8,i8")["f1"] % 1000).any():
            raise ValueError("is finer than a microsecond, which PostgreSQL cannot store")
        if value_type == target_type or (target_type == "text" and value_type != "interval"):
            return array.cast(ARROW_TYPES[target_type])
        raise ValueError

    def _apply_or_locate_error[Result](
        self,
        function: Callable[[pa.Array], Result],
        array: pa.Array,
        locations: NumpyArray,
        target_type: str,
        error_type: type[PermanentError] = ConversionError,
    ) -> Result:
        """Return `function(array)`. If it fails, bisect `array` and report the first invalid value."""
        try:
            return function(array)
        except (ValueError, pa.ArrowNotImplementedError) as error:
            cause = error
        valid_length, invalid_length = 0, len(array)
        while invalid_length - valid_length > 1:
            middle = (valid_length + invalid_length) // 2
            try:
                function(array.slice(0, middle))
                valid_length = middle
            except (ValueError, pa.ArrowNotImplementedError) as error:
                invalid_length, cause = middle, error
        has_reason = type(cause) is ValueError and cause.args
        reason = str(cause) if has_reason else f"does not fit the type {target_type}"
        reason += "" if reason.endswith(",") else "."
        if self.may_become_text and target_type != "text":
            reason += f" ({format_option('types', {self.name: 'text'})} loads the column unchanged.)"
        location = self._format_location(int(locations[valid_length]))
        raise error_type(f"{location}, column {self.name}: {_format_value(array, valid_length)} {reason}")


def _format_value(array: pa.Array, index: int) -> str:
    try:
        value = str(pc.cast(array.slice(index, 1), pa.string())[0].as_py())
    except pa.ArrowException:
        return "the value"
    return repr(value if len(value) <= 60 else f"{value[:57]}...")
