"""Parses JSON text incrementally, so that a file can be larger than memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec
import numpy as np

from podsteps.sources.files.chunks import (
    MAX_DEPTH,
    MAX_FIELD_BYTES,
    SIZE_LIMIT_MESSAGE,
    InvalidInputError,
    create_depth_error,
)
from podsteps.sources.files.formats.json_envelope import iter_records
from podsteps.sources.files.formats.json_index import JsonIndex, find_containers
from podsteps.sources.files.formats.lookahead import LookaheadBuffer

WHITESPACE = re.compile(r"[ \t\r\n]*")
CHUNK_CHARACTERS = 1 << 20
MIN_SPLIT_CHARACTERS = 1 << 13
WINDOW_GROWTH = 4
SPLIT_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeEncodeError)
ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")


class Records(NamedTuple):
    """Consecutive records, whose syntax is valid."""

    texts: list[Any]  # Each is bytes or a `msgspec.Raw`.
    lines: list[int]


@dataclass
class Batch:
    """The records of one chunk."""

    texts: list[Any] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    error: InvalidInputError | None = None  # What ended the scan after these records.

    @property
    def has_large_record(self) -> bool:
        """Return True if a record is longer than a usual batch. Such a record is always the last."""
        return bool(self.texts) and len(self.texts[-1]) > CHUNK_CHARACTERS

    def create_index(self) -> JsonIndex:
        """Index the records, or raise the first error. A non-object is wrapped under the key "value"."""
        data = b"".join(self.texts)
        ends = np.cumsum(np.fromiter(map(len, self.texts), np.int64, len(self.texts)))
        if (np.frombuffer(data, np.uint8).take(ends - 1) != ord("}")).any():
            texts = map(bytes, self.texts)
            data = b"".join(text if text.endswith(b"}") else b'{"value":%b}' % text for text in texts)
        index = JsonIndex(data)
        # msgspec has checked only the syntax. `read_value` raises the other errors.
        for row in index.find_irregular_objects(MAX_DEPTH):
            scanner = JsonScanner(iter([bytes(self.texts[row]).decode()]), self.lines[row])
            scanner.peek()
            scanner.read_value()
        if self.error:
            raise self.error
        return index


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {name!r} twice")
    return members


class JsonScanner:
    """Iterates over a sequence of JSON values, or over the items of arrays."""

    decoder = json.JSONDecoder(
        object_pairs_hook=_build_object, parse_float=msgspec.Raw, parse_constant=msgspec.Raw
    )
    skipping_decoder = json.JSONDecoder()
    line_splitter = msgspec.json.Decoder(msgspec.Raw)
    item_splitter = msgspec.json.Decoder(list[msgspec.Raw])

    def __init__(self, blocks: Iterator[str], line: int = 1) -> None:
        self.buffer = LookaheadBuffer(blocks)
        self.blocks: Iterator[str] = self.buffer
        self.text = ""
        self.position = self.value_start = 0
        self.line = line
        self.batch_characters = 0

    def iter_batches(
        self, *, is_jsonl: bool, at: str | None = None, is_response: bool = False
    ) -> Iterator[Batch]:
        """Yield batches of the records at the path `at`, or else of the top-level records.

        With `is_jsonl`, an array is one record, unless the file starts with an array of objects.
        """
        batch = Batch()
        try:
            if at:
                items = iter_records(self, at, is_jsonl=is_jsonl, is_response=is_response)
            elif self.peek() and is_jsonl and not ARRAY_OF_OBJECTS.match(self.text, self.position):
                items = self._iter_lines()
            else:
                items = self._iter_items()
            for texts, lines in items:
                batch.texts += texts
                batch.lines += lines
                if self.batch_characters > CHUNK_CHARACTERS:
                    yield batch
                    batch, self.batch_characters = Batch(), 0
        except InvalidInputError as error:
            batch.error = error  # An earlier record may have an error that only its index shows.
        finally:
            self.buffer.close()
        if batch.lines or batch.error:
            yield batch

    def _split_lines(self) -> Records | None:
        """Consume many JSON lines at once. Return None if they need the slower `read_record`."""
        if len(self.text) - self.position < CHUNK_CHARACTERS:
            self._read_block()
        end = self.text.rfind("\n", self.position, self.position + CHUNK_CHARACTERS)
        try:
            data = self.text[self.position : max(end, self.position)].encode()
            texts = self.line_splitter.decode_lines(data)
        except SPLIT_ERRORS:
            return None
        if len(texts) != np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1:
            return None
        lines = list(range(self.line, self.line + len(texts)))
        self.position, self.line = end, lines[-1]
        return Records(texts, lines)

    def _split_items(self, max_characters: int) -> Records | None:
        """Consume many objects or arrays of the current array at once, or return None and consume none."""
        try:
            data = self.text[self.position : self.position + max_characters].encode()
            starts, end = find_containers(data)
            texts = self.item_splitter.decode(b"[%b]" % data[:end])
        except SPLIT_ERRORS:
            return None
        if not texts or len(texts) != len(starts):
            return None
        line_ends = np.flatnonzero(np.frombuffer(data, np.uint8, end) == ord("\n"))
        lines = (self.line + line_ends.searchsorted(starts)).tolist()
        character_count = end if data.isascii() else len(data[:end].decode())
        self.batch_characters += sum(map(len, texts)) - (end - character_count)
        self.position += character_count
        self.line += len(line_ends)
        return Records(texts, lines)

    def _iter_lines(self) -> Iterator[Records]:
        while self.peek():
            if not self.batch_characters and (records := self._split_lines()):
                self.batch_characters = CHUNK_CHARACTERS + 1  # These lines are an entire batch.
                yield records
            else:
                yield self.read_record()

    def _iter_items(self) -> Iterator[Records]:
        while first_character := self.peek():
            yield from self.iter_array() if first_character == "[" else [self.read_record()]

    def iter_array(self) -> Iterator[Records]:
        """Yield the items of the next array."""
        # The window grows with the text consumed, which bounds the cost of a split that fails or ends early.
        window = 0
        for _ in self.iter_container():
            previous_characters, records = self.batch_characters, None
            max_characters = min(window, CHUNK_CHARACTERS - previous_characters)
            if max_characters >= MIN_SPLIT_CHARACTERS and not (records := self._split_items(max_characters)):
                window = 0
            records = records or self.read_record()
            window += WINDOW_GROWTH * (self.batch_characters - previous_characters)
            yield records

    def read_record(self) -> Records:
        """Consume the next value, and return its text."""
        line = self.line
        self.read_value()
        return Records(
            [self.text[self.value_start : self.position].encode(errors="backslashreplace")], [line]
        )

    def iter_container(self) -> Iterator[str | int]:
        """Yield each key of the next object, or each index of the next array. The caller reads its value."""
        closing_bracket = "}" if self.peek() == "{" else "]"
        self.position += 1
        if self.peek() == closing_bracket:
            self.position += 1
            return
        for index in count():
            key = self._read_key() if closing_bracket == "}" else index
            self.peek()
            yield key
            if self._read_delimiter(",", closing_bracket) == closing_bracket:
                return

    def skip_value(self, depth: int = 0) -> None:
        """Advance past the next value, which may be larger than memory."""
        if self.peek() not in ("[", "{"):
            self.read_value()
            return
        with suppress(ValueError, RecursionError):
            self._advance(self.skipping_decoder.raw_decode(self.text, self.position)[1])
            return
        # The container continues in the next block, or has an error that is raised for one of its members.
        if depth >= MAX_DEPTH:
            raise create_depth_error(self.line)
        for _ in self.iter_container():
            self.skip_value(depth + 1)

    def count_items(self) -> int:
        """Return the length of the next array, without advancing."""
        lookahead = copy(self)
        lookahead.blocks = self.buffer.read_ahead()
        item_count = 0
        for _ in lookahead.iter_container():
            lookahead.skip_value()
            item_count += 1
        return item_count

    def _read_key(self) -> str:
        if self.peek() != '"':
            raise InvalidInputError("this is not valid JSON: expected a key in double quotes.", self.line)
        key: str = self.read_value()
        self._read_delimiter(":")
        return key

    def _read_delimiter(self, *expected: str) -> str:
        if (delimiter := self.peek()) not in expected:
            raise InvalidInputError(
                f"this is not valid JSON: expected {' or '.join(map(repr, expected))}.", self.line
            )
        self.position += 1
        return delimiter

    def peek(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the input."""
        while True:
            self._advance(WHITESPACE.match(self.text, self.position).end())  # type: ignore[union-attr]
            if self.position < len(self.text) or not self._read_block():
                return self.text[self.position : self.position + 1]

    def read_value(self) -> Any:
        """Consume and return the next value. A fraction is a `msgspec.Raw`, which preserves its digits."""
        while True:
            try:
                value, end = self.decoder.raw_decode(self.text, self.position)
            except json.JSONDecodeError as error:
                # More text can only fix an error at the end of the buffer, or an unterminated string.
                is_truncated = error.pos + 16 > len(self.text) or error.msg.startswith("Unterminated")
                if is_truncated and self._read_rest_of_value():
                    continue
                line = self.line + self.text.count("\n", self.position, error.pos)
                raise InvalidInputError(
                    f"this is not valid JSON: {error.msg.removesuffix(' at')}.", line
                ) from None
            except RecursionError:
                raise create_depth_error(self.line) from None
            except ValueError as error:
                raise InvalidInputError(f"{error}.", self.line) from None
            if end + 16 < len(self.text) or not self._read_block():  # A number may continue.
                break
        if (
            end - self.position > 2 * MAX_DEPTH
            and self._count_brackets(end) > MAX_DEPTH
            and _is_too_deep(value)
        ):
            raise create_depth_error(self.line)
        self.batch_characters += end - self.position
        self.value_start = self.position
        self._advance(end)
        return value

    def _count_brackets(self, end: int) -> int:
        return self.text.count("[", self.position, end) + self.text.count("{", self.position, end)

    def _advance(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _read_rest_of_value(self) -> bool:
        """Read blocks until the value is complete. Return False if the input has no more blocks.

        msgspec checks a long record many times faster than it could be decoded after each block.
        """
        if not self._read_block():
            return False
        while _is_truncated(self.text) and self._read_block():
            pass
        return True

    def _read_block(self) -> bool:
        if len(self.text) - self.position > MAX_FIELD_BYTES:
            raise InvalidInputError(
                f"the record is {SIZE_LIMIT_MESSAGE}. Save its rows as an array or as JSON Lines.", self.line
            )
        if (block := next(self.blocks, None)) is None:
            return False
        self.text, self.position = self.text[self.position :] + block, 0
        return True


def _is_truncated(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError) as error:
        return "truncated" in str(error)
    return False


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = chain.from_iterable(item.values() if type(item) is dict else item for item in level)
        if not (level := [item for item in children if type(item) in (dict, list)]):
            return False
    return True
