"""Detects the dialect of a CSV file: its separator, its quoting and the position of its header."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from typing import NamedTuple

from podsteps.sources.files.chunks import InvalidInputError
from podsteps.sources.files.formats.csv_syntax import CsvSyntax
from podsteps.sources.files.formats.decoding import format_encoding_hint
from podsteps.sources.files.formats.header import (
    Row,
    check_header,
    describe_skipped_lines,
    find_header,
    get_nonblank_cells,
    is_blank,
)
from podsteps.sources.files.options import ReadOptions

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
SAMPLE_CHARACTERS = 1 << 20
EXCEL_HINT = re.compile(r'"?sep=([ ,;:|~^\t])"?[,;]*\r?(?:\n|(?<=\r))', re.IGNORECASE)
COMMA_NUMBER = re.compile(r"-?[0-9][0-9.]*(,[0-9]+)?")


@dataclass(frozen=True)
class Dialect:
    syntax: CsvSyntax
    names: list[str]
    header_line: int  # The last line before the data rows, or 0.
    has_spacing: bool  # A space follows every separator.
    all_quoted: bool
    notes: tuple[str, ...]


class _Candidate(NamedTuple):
    """The result of parsing the sample with one separator."""

    score: tuple[float, ...]
    dialect: Dialect
    rows: list[Row]  # The header and the rows after it.
    lines: list[int]  # The first line number of each row.


def detect_dialect(first_block: str, options: ReadOptions, *, prefer_tabs: bool) -> Dialect | None:
    """Return the dialect of the file that begins with `first_block`, or None if that block is blank."""
    hint = EXCEL_HINT.match(first_block)
    separators = options.separator or (hint[1] if hint else "\t,;|" if prefer_tabs else SEPARATORS)
    sample = "\n" + first_block[hint.end() :] if hint else first_block
    # A separator that does not occur gives one column, which loses to any candidate with more.
    present = [separator for separator in separators if sample.find(separator, 0, SAMPLE_CHARACTERS) >= 0]
    candidates = _evaluate_separators(sample, present, options)
    if not any(len(candidate.dialect.names) > 1 for candidate in candidates):
        candidates = _evaluate_separators(sample, separators, options)
    if not candidates:
        return None
    _, dialect, rows, lines = max(candidates, key=lambda candidate: candidate.score)
    if "\0" in "".join(dialect.names):
        raise InvalidInputError(
            f"the header contains a NUL character, so the file is not text. {format_encoding_hint()}",
            lines[0],
        )
    if options.header_line is None:
        check_header(rows, lines, options.null)
    if len(dialect.names) == 1 and not options.separator and _is_decimal_comma_column(rows[1:]):
        dialect = replace(dialect, syntax=replace(dialect.syntax, separator=";"))
    return replace(dialect, header_line=dialect.header_line or int(bool(hint)))


def _evaluate_separators(sample: str, separators: Iterable[str], options: ReadOptions) -> list[_Candidate]:
    return list(filter(None, (_evaluate_separator(sample, separator, options) for separator in separators)))


def _evaluate_separator(sample: str, separator: str, options: ReadOptions) -> _Candidate | None:
    """Parse `sample` with `separator` and score the result. Return None if the sample is blank."""
    syntax = CsvSyntax(separator, options.quote, options.escape or "")
    rows, lines = _parse_sample(sample, syntax, options.header_line or 0)
    header_index, header = find_header(rows, lines[:-1], options.header_line)
    if not header:
        return None
    body = [row for row in rows[header_index + 1 :] if not is_blank(row)]
    has_spacing = len(get_nonblank_cells(header)) > 1 and all(
        name.startswith(" ") for name in get_nonblank_cells(header[1:])
    )
    if options.short_rows and options.header_line == 0:
        _, header = find_header([max(body, key=len)], [1], 0)
    names = [name.strip() for name in _fit_trailing_separators(header, body)]
    header_line = lines[header_index + 1] - 1
    all_quoted = _is_fully_quoted(sample, range(header_line, lines[-1] - 1), syntax)
    dialect = Dialect(
        syntax, names, header_line, has_spacing, all_quoted, describe_skipped_lines(rows, lines, header_index)
    )

    min_width = min(2, len(names)) if options.short_rows else len(names)
    consistency = sum(min_width <= len(row) <= len(names) for row in body) / len(body) if body else 1
    if len(names) == 1 and _has_split_tail(body):
        # Prefer this separator, which rejects the file, to one that loads a single text column.
        consistency = 2
    splits_quotes = bool(options.quote) and any(name.count(options.quote) % 2 for name in names)
    # If two separators fit every row, avoid the comma: it also occurs in names and numbers.
    is_preferred = bool(body) and len(names) > 1 and separator != ","
    score = (
        len(names) > 1,
        round(consistency, 1),
        -header_index,
        not splits_quotes,
        is_preferred,
        len(names),
    )
    return _Candidate(score, dialect, rows[max(header_index, 0) :], lines[max(header_index, 0) :])


def _parse_sample(sample: str, syntax: CsvSyntax, header_line: int) -> tuple[list[Row], list[int]]:
    """Return the first rows of `sample`, and the first line number of each and of the next row."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * SAMPLE_CHARACTERS))
    text = sample[:SAMPLE_CHARACTERS]
    if syntax.escape:
        text = syntax.protect_escapes(text.encode()).decode()
    reader = csv.reader(
        io.StringIO(syntax.move_spacing_into_quotes(text), newline=""),
        delimiter=syntax.separator,
        quotechar=syntax.quote or None,
        escapechar=syntax.escape or None,
        quoting=csv.QUOTE_MINIMAL if syntax.quote else csv.QUOTE_NONE,
    )
    rows: list[Row] = []
    lines, remaining = [1], SAMPLE_ROWS + header_line
    for row in reader:
        rows.append(row)
        lines.append(reader.line_num + 1)
        if not (remaining := remaining - (not is_blank(row))):
            break
    if len(sample) > SAMPLE_CHARACTERS and len(rows) > 1:
        return rows[:-1], lines[:-1]  # The last row may be truncated.
    return rows, lines


def _has_split_tail(body: list[Row]) -> bool:
    """Return True if the separator splits every row, or most rows from some row on, as under a title."""
    tail = list(dropwhile(lambda row: len(row) == 1, body))
    split_count = sum(len(row) > 1 for row in tail)
    return split_count >= max(min(2, len(body)), 1, 0.75 * len(tail))


def _fit_trailing_separators(header: Row, body: list[Row]) -> Row:
    """Fit `header` to `body`, since some programs write a trailing separator on only one of them."""
    widths = {len(row) for row in body}
    if widths == {len(header) - 1} and not header[-1]:
        return header[:-1]
    if widths == {len(header) + 1} and len(header) > 1 and not any(row[-1] for row in body):
        return [*header, ""]
    return header


def _is_fully_quoted(sample: str, lines: range, syntax: CsvSyntax) -> bool:
    text = "".join(islice(io.StringIO(sample[:SAMPLE_CHARACTERS], newline=""), lines.start, lines.stop))
    delimiters = f"{syntax.separator} \r\n"
    return (
        bool(syntax.quote)
        and text.lstrip(delimiters)[:1] in ("", syntax.quote)
        and not re.sub(syntax.quoted_field, "", text).strip(delimiters)
    )


def _is_decimal_comma_column(rows: list[Row]) -> bool:
    """Return True if `rows`, split at commas, are in fact one column of numbers with decimal commas."""
    nonblank_rows = [row for row in rows if not is_blank(row)]
    return any(row[1:] for row in nonblank_rows) and all(
        COMMA_NUMBER.fullmatch(",".join(row)) for row in nonblank_rows
    )
