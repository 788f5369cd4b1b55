"""Reads the records at a path inside JSON documents, without keeping an entire document in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from podsteps.option_syntax import format_option
from podsteps.sources.files.chunks import MAX_DEPTH, EmptyFileError, InvalidInputError
from podsteps.sources.json_paths import describe_value, parse_index, parse_path

if TYPE_CHECKING:
    from podsteps.sources.files.formats.json_scanner import JsonScanner, Records

MAX_SUMMARY_MEMBERS = 100
SUMMARY_DEPTH = 4

type Summary = dict[str, Any]  # The members of an envelope other than its records.


def iter_records(scanner: JsonScanner, path: str, *, is_jsonl: bool, is_response: bool) -> Iterator[Records]:
    """Yield the items of the array at `path` in each envelope.

    With `is_jsonl`, an object at `path` is one record. With `is_response`, the text came from a URL, and a
    single envelope must not report further pages.
    """
    try:
        scanner.peek()
    except EmptyFileError:
        raise InvalidInputError(f"{format_option('at', path)} was not found: the file is empty.") from None
    if not 0 < len(keys := parse_path(path)) <= MAX_DEPTH:
        raise InvalidInputError(f"{format_option('at', path)} must have between 1 and {MAX_DEPTH} keys.")
    reader = _EnvelopeReader(scanner, path, is_jsonl, SUMMARY_DEPTH if is_response else 0)
    envelope_count = record_count = 0
    summary: Summary = {}
    while first_character := scanner.peek():
        # As without a path, the items of a top-level array are the documents, unless the path indexes it.
        is_envelope_list = first_character == "[" and parse_index(keys[0]) is None
        for _ in scanner.iter_container() if is_envelope_list else [0]:
            envelope_count += 1
            for records in reader.follow_keys(keys, summary := {}):
                record_count += len(records.lines)
                yield records
    if not envelope_count:
        raise InvalidInputError(f"{format_option('at', path)} was not found: the file contains no envelope.")
    if is_response and envelope_count == 1:
        from podsteps.sources.http.completeness import describe_incompleteness  # httpx is slow to import.

        if reason := describe_incompleteness(summary, keys, record_count):
            raise InvalidInputError(reason)


@dataclass
class _EnvelopeReader:
    scanner: JsonScanner
    path: str
    accepts_object: bool
    summary_depth: int

    def follow_keys(self, keys: tuple[str, ...], summary: Summary) -> Iterator[Records]:
        """Consume the next value, yield the records at `keys` inside it, and fill in `summary`."""
        first_character, line = self.scanner.peek(), self.scanner.line
        if not keys:
            yield from self._read_records()
            return
        if first_character not in ("{", "["):
            raise self._create_missing_key_error(keys[0], describe_value(self.scanner.read_value()), line)
        target = keys[0] if first_character == "{" else parse_index(keys[0])
        if isinstance(target, int) and target < 0:
            target += self.scanner.count_items()
        member_count = 0
        for key in self.scanner.iter_container():
            member_count += 1
            if key != target:
                self._summarize_member(summary, key, self.summary_depth)
            elif keys[0] in summary:
                raise InvalidInputError(f"an object has the key {key!r} twice.", self.scanner.line)
            else:
                yield from self.follow_keys(keys[1:], summary.setdefault(keys[0], {}))
        if keys[0] not in summary:
            container = (
                describe_value(summary) if first_character == "{" else f"a list of length {member_count}"
            )
            raise self._create_missing_key_error(keys[0], container, line)

    def _read_records(self) -> Iterator[Records]:
        first_character, line = self.scanner.peek(), self.scanner.line
        if first_character == "[":
            yield from self.scanner.iter_array()
        elif first_character == "{" and self.accepts_object:
            yield self.scanner.read_record()
        elif (value := self._read_summary(1)) is not None:
            raise InvalidInputError(
                f"{format_option('at', self.path)} is {describe_value(value)}, and not a list of records.",
                line,
            )

    def _read_summary(self, depth: int) -> Any:
        """Consume the next value, and return its first members down to `depth` levels."""
        if (first_character := self.scanner.peek()) not in ("{", "["):
            return self.scanner.read_value()
        members: Summary = {}
        for key in self.scanner.iter_container():
            self._summarize_member(members, key, depth - 1)
        return members if first_character == "{" else list(members.values())

    def _summarize_member(self, summary: Summary, key: str | int, depth: int) -> None:
        value = None
        has_capacity = len(summary) < MAX_SUMMARY_MEMBERS
        if has_capacity and depth > 0:
            value = self._read_summary(depth)
        else:
            self.scanner.skip_value()
        if has_capacity:
            summary[f"[{key}]" if isinstance(key, int) else key] = value

    def _create_missing_key_error(self, key: str, container: str, line: int) -> InvalidInputError:
        return InvalidInputError(
            f"{format_option('at', self.path)} was not found: {key!r} is not in {container}.", line
        )
