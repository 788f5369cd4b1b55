"""Converts the JSON values of one column to Arrow arrays."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema import source_values
from podsteps.schema.arrays import (
    NumpyArray,
    contains_any,
    from_numpy,
    get_data_buffer,
    to_string_array,
    to_string_scalar,
)
from podsteps.schema.source_values import LITERAL, Values
from podsteps.schema.values.nulls import has_only_marker_strings
from podsteps.sources.files.formats.json_index import ARRAY, BOOLEAN, NUMBER, STRING, JsonIndex, take_slices

DECODER = msgspec.json.Decoder(float_hook=msgspec.Raw)
ENCODER = msgspec.json.Encoder()


class SurrogateError(Exception):
    """The value in `row` contains an unpaired UTF-16 surrogate."""

    def __init__(self, row: int) -> None:
        self.row = row


class JsonColumn:
    """A column of `row_count` rows. The `rows` have the values of `members`, and all others are null."""

    def __init__(self, index: JsonIndex, members: NumpyArray, rows: NumpyArray, row_count: int) -> None:
        self._data, self._rows, self._row_count = index.data, rows, row_count
        self._starts, self._ends = index.starts.take(members), index.ends.take(members)
        self._types = index.types.take(members)
        self._type_flags = int(np.bitwise_or.reduce(self._types))

    @property
    def has_mixed_types(self) -> bool:
        return self._type_flags.bit_count() > 1

    def to_values(self, null_markers: Sequence[str]) -> Values:
        """Convert the values to the narrowest type that holds them all."""
        if not self._type_flags:
            return Values(None, pa.nulls(self._row_count))
        if self._type_flags & ARRAY:
            return self.to_documents()
        if self._type_flags == BOOLEAN:
            is_true = np.frombuffer(self._data, np.uint8).take(self._starts) == ord("t")
            return Values("boolean", self._insert_nulls(from_numpy(is_true)))
        if self._type_flags == NUMBER:
            return self._to_numbers()
        values = self.to_strings()
        if self._type_flags & BOOLEAN:
            return values
        strings = _iter_distinct(values.array, self._rows[self._types == STRING])
        return values._replace(type=LITERAL) if has_only_marker_strings(strings, null_markers) else values

    def to_documents(self) -> Values:
        """Return each value as JSON text without whitespace or needless escape sequences."""
        return Values("jsonb", self._insert_nulls(self._normalize_literals()))

    def to_strings(self) -> Values:
        """Return the content of each string, and the JSON text of each other value."""
        if self.has_mixed_types:
            literals, is_string = self._normalize_literals(), from_numpy(self._types == STRING)
            contents = pc.utf8_slice_codeunits(literals.filter(is_string), 1, -1)
            strings = pc.replace_with_mask(literals, is_string, _decode_escapes(contents))
        else:
            try:
                strings = _decode_escapes(take_slices(self._data, self._starts + 1, self._ends - 1))
            except msgspec.DecodeError:
                self._normalize_literals()  # Raises SurrogateError for the row.
                raise
        return Values(source_values.STRING, self._insert_nulls(strings))

    def _to_numbers(self) -> Values:
        literals = self._take_literals()
        if not contains_any(literals, "."):
            with suppress(pa.ArrowInvalid):
                return Values("bigint", self._insert_nulls(literals.cast(pa.int64())))
        if contains_any(literals, "-"):
            literals = pc.if_else(pc.equal(literals, to_string_scalar("-0")), to_string_scalar("0"), literals)
        return Values("numeric", self._insert_nulls(literals))

    def _take_literals(self) -> pa.Array:
        return take_slices(self._data, self._starts, self._ends)

    def _normalize_literals(self) -> pa.Array:
        literals = self._take_literals()
        try:
            data = ENCODER.encode_lines(DECODER.decode_lines(_join_lines(literals)))
        except msgspec.DecodeError:
            data = b"".join(map(_normalize_literal, literals.to_pylist(), self._rows.tolist(), strict=True))
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        return take_slices(data, np.append(0, ends + 1)[:-1], ends)

    def _insert_nulls(self, values: pa.Array) -> pa.Array:
        """Spread `values`, one for each member, over all rows."""
        if len(values) == self._row_count:
            return values
        indexes = np.full(self._row_count, len(values))
        indexes[self._rows] = np.arange(len(values))
        return pa.concat_arrays([values, pa.nulls(1, values.type)]).take(from_numpy(indexes))


def _normalize_literal(literal: str, row: int) -> bytes:
    """Return `literal` as a compact line. Unlike msgspec, `json` parses NaN and unpaired surrogates."""
    value = json.loads(literal, parse_float=msgspec.Raw, parse_constant=msgspec.Raw)
    try:
        return ENCODER.encode_lines([value])
    except UnicodeEncodeError:
        raise SurrogateError(row) from None


def _decode_escapes(strings: pa.Array) -> pa.Array:
    """Decode the escape sequences in `strings`, which are string literals without their quotes."""
    if not contains_any(strings, "\\"):
        return strings
    has_escapes = pc.match_substring(strings, "\\")
    decoded = DECODER.decode_lines(_join_lines(strings.filter(has_escapes), quote='"'))
    return pc.replace_with_mask(strings, has_escapes, to_string_array(decoded))


def _join_lines(literals: pa.Array, quote: str = "") -> pa.Buffer:
    prefix, suffix, separator = map(to_string_scalar, (quote, f"{quote}\n", ""))
    return get_data_buffer(pc.binary_join_element_wise(prefix, literals, suffix, separator))


def _iter_distinct(strings: pa.Array, rows: NumpyArray) -> Iterator[str]:
    """Yield the values in `rows`. The first is yielded alone, since most callers need no other."""
    yield strings[int(rows[0])].as_py()
    yield from strings.take(from_numpy(rows)).unique().to_pylist()
