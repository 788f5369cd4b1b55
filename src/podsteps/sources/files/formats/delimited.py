"""Reads CSV and other delimited text. pyarrow parses one block of complete rows at a time."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import batched, chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from podsteps.option_syntax import format_option
from podsteps.schema.arrays import (
    NumpyArray,
    from_numpy,
    get_data_buffer,
    get_offsets,
    split_buffer,
    to_numpy,
)
from podsteps.schema.source_values import CELL, Values
from podsteps.sources.files.chunks import (
    CHUNK_CELLS,
    MAX_FIELD_BYTES,
    SIZE_LIMIT_MESSAGE,
    Chunk,
    InvalidInputError,
    JsonColumnPredicate,
    create_headers,
)
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats.byte_masks import find_standard_rows_end
from podsteps.sources.files.formats.csv_syntax import LINE_END
from podsteps.sources.files.formats.decoding import iter_utf8_blocks
from podsteps.sources.files.formats.dialect import SEPARATORS, Dialect, detect_dialect
from podsteps.sources.files.formats.totals import filter_footer
from podsteps.sources.files.options import ReadOptions

DOS_EOF = "\x1a"
WIDE_COLUMN_COUNT = 64
SAMPLE_STRIDE = 1009  # A prime, so that a sample of fixed-width rows covers every offset.


def read_chunks(file: File, options: ReadOptions, _: JsonColumnPredicate) -> Iterator[Chunk]:
    return filter_footer(_read_chunks(file, options), options.totals)


def _read_chunks(file: File, options: ReadOptions) -> Iterator[Chunk]:
    with closing(iter_utf8_blocks(file, options.encoding)) as blocks:
        first_block = next(blocks, b"")
        dialect = detect_dialect(
            first_block.decode(), options, prefer_tabs=(options.format or file.suffix) in ("tsv", "tab")
        )
        if not dialect:
            if any(block.strip(f'{SEPARATORS} "\r\n'.encode()) for block in blocks):
                raise InvalidInputError("the file starts with more than 1 MiB of blank lines. Delete them.")
            return
        parser = _BlockParser(dialect, options)
        body, header_line = [first_block], dialect.header_line
        if header_line:
            body = re.split(LINE_END.encode(), first_block, maxsplit=header_line)[header_line:]
        partial_row = b""
        for block in _resize_blocks(chain(body, blocks), dialect):
            data = partial_row + block
            # A final CR may be the first half of a line end.
            last_line = data.rfind(b"\n") + 1
            if end := parser.find_rows_end(data, data.rfind(b"\r", last_line, -1) + 1 or last_line):
                yield parser.parse_block(data, end)
            partial_row = data[end:]
            if len(partial_row) > MAX_FIELD_BYTES:
                raise InvalidInputError(
                    f"the row is {SIZE_LIMIT_MESSAGE}. Check for a missing closing quote.", parser.line
                )
        if not partial_row and parser.line > header_line + 1:
            return  # An empty last chunk would keep this file's rows from being joined with the next file's.
        partial_row += b"\n"
        if end := parser.find_rows_end(partial_row, len(partial_row)):
            yield parser.parse_block(partial_row, end)
        if end < len(partial_row):
            raise parser.create_quote_error()


def _resize_blocks(blocks: Iterable[bytes], dialect: Dialect) -> Iterator[bytes]:
    """Join the blocks of a wide file, since much of the cost is per column and chunk. Split dense blocks."""
    delimiters = (dialect.syntax.separator.encode(), b"\n")
    for group in batched(blocks, 2 if len(dialect.names) >= WIDE_COLUMN_COUNT else 1, strict=False):
        data = b"".join(group)
        cell_count = SAMPLE_STRIDE * sum(map(data[::SAMPLE_STRIDE].count, delimiters))
        size = len(data) // max(round(cell_count / CHUNK_CELLS), 1) + 1
        yield from (data[start : start + size] for start in range(0, len(data), size))


class _BlockParser:
    """Parses the blocks of one file in order. `line` is the line number of the next row."""

    def __init__(self, dialect: Dialect, options: ReadOptions) -> None:
        self.dialect = dialect
        self.syntax = syntax = dialect.syntax
        self.headers = create_headers(dialect.names)
        self.line = dialect.header_line + 1
        self.notes = dialect.notes
        self.pads_short_rows = options.short_rows == "pad"
        # Files of one column have no separator, so they are a dialect of their own.
        self.chunk_separator = syntax.separator if len(self.headers) > 1 or options.separator else "\n"
        field = syntax.build_field_pattern(has_spacing=dialect.has_spacing)
        separator = rf"\x{ord(syntax.separator):02x}"
        self.rows_pattern = f"(?:{field}(?:{separator}{field})*+(?:{LINE_END}))*+"
        self.misquoted_pattern = rf"(?:{field}{separator})*+ *+{syntax.quoted_field} *+[^{separator}\r\n]"

    def find_rows_end(self, data: bytes, end: int) -> int:
        """Return the length of the complete rows in `data[:end]`.

        pyarrow alone would merge the rows after an unbalanced quote into one field.
        """
        syntax = self.syntax
        if not syntax.has_special_characters(data):
            return end
        if not syntax.escape and (
            rows_end := find_standard_rows_end(data, end, syntax.separator, syntax.quote)
        ):
            return rows_end
        # RE2 is much faster, but only Python's engine reports where a partial match ends.
        anchored_pattern = rf"\A{self.rows_pattern.replace('*+', '*')}\z"
        if pc.match_substring_regex(split_buffer(data, np.array([0, end])), anchored_pattern)[0].as_py():
            return end
        match = re.compile(self.rows_pattern.encode()).match(data, 0, end)
        assert match
        if not match.end() and re.match(self.misquoted_pattern.encode(), data):
            raise self.create_quote_error()
        return match.end()

    def create_quote_error(self) -> InvalidInputError:
        return InvalidInputError(
            "a quoted field is not closed, or continues after its closing quote. "
            f"If quotes are plain text in this file, set {format_option('quote', '')}; "
            f"if a backslash escapes them, set {format_option('escape', '\\')}.",
            self.line,
        )

    def parse_block(self, data: bytes, end: int) -> Chunk:
        if self.syntax.escape or self.dialect.has_spacing:
            data = self.syntax.protect_escapes(data[:end])
            data = self.syntax.remove_spacing(data) if self.dialect.has_spacing else data
            end = len(data)
        if data.startswith(BOM_UTF8):  # Arrow removes one from the start of its input, but this is a cell's.
            data, end = BOM_UTF8 + data, end + len(BOM_UTF8)
        columns, invalid_rows = self._read_columns(pa.py_buffer(data).slice(0, end))
        if self.pads_short_rows:
            columns, invalid_rows = self._pad_short_rows(columns, invalid_rows)
        lines = self._compute_line_numbers(columns, invalid_rows)
        cells = {header: Values(CELL, array) for header, array in zip(self.headers, columns, strict=True)}
        chunk = Chunk(cells, lines, self.chunk_separator, self.dialect.all_quoted, self.notes)
        self.notes = ()
        if all(column.null_count for column in columns):
            return chunk.filter_rows(np.logical_or.reduce([to_numpy(c.is_valid(), bool) for c in columns]))
        return chunk

    def _read_columns(self, data: pa.Buffer) -> tuple[list[pa.Array], list[csv.InvalidRow]]:
        """Return the columns, and separately the rows whose field count differs from the header's."""
        invalid_rows: list[csv.InvalidRow] = []

        def collect_row(row: csv.InvalidRow) -> str:
            invalid_rows.append(row)
            return "skip"

        names = [str(index) for index in range(len(self.headers))]
        table = csv.read_csv(
            data,
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self.syntax.separator,
                quote_char=self.syntax.quote or False,
                escape_char=self.syntax.escape or False,
                newlines_in_values=False,  # It only affects where Arrow splits blocks, and there is one.
                ignore_empty_lines=False,
                invalid_row_handler=collect_row,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table], invalid_rows

    def _pad_short_rows(
        self, columns: list[pa.Array], invalid_rows: list[csv.InvalidRow]
    ) -> tuple[list[pa.Array], list[csv.InvalidRow]]:
        """Parse the short rows again with their missing separators, and merge them in at their positions."""
        short_rows: list[csv.InvalidRow] = []
        other_rows: list[csv.InvalidRow] = []
        for row in invalid_rows:
            is_short = row.actual_columns < row.expected_columns and not self._is_blank(row)
            (short_rows if is_short else other_rows).append(row)
        if not short_rows:
            return columns, invalid_rows
        separator = self.syntax.separator
        text = "".join(
            f"{row.text}{separator * (row.expected_columns - row.actual_columns)}\n" for row in short_rows
        )
        padded, _ = self._read_columns(pa.py_buffer(text.encode()))
        positions = np.delete(
            np.arange(len(columns[0]) + len(invalid_rows)), [row.number - 1 for row in invalid_rows]
        )
        order = from_numpy(np.argsort(np.append(positions, [row.number - 1 for row in short_rows])))
        return [pa.concat_arrays(pair).take(order) for pair in zip(columns, padded, strict=True)], other_rows

    def _is_blank(self, row: csv.InvalidRow) -> bool:
        return not row.text.strip(f" \t\r\n{DOS_EOF}{self.syntax.separator}")

    def _compute_line_numbers(
        self, columns: list[pa.Array], invalid_rows: list[csv.InvalidRow]
    ) -> NumpyArray:
        """Return the first line number of each row. Raise for any of `invalid_rows` that is not blank."""
        is_parsed = np.ones(len(columns[0]) + len(invalid_rows), bool)
        is_parsed[[row.number - 1 for row in invalid_rows]] = False
        line_counts = np.ones(len(is_parsed), np.int64)
        for column in columns:
            if np.frombuffer(get_data_buffer(column), np.uint8).min(initial=255) <= ord("\r"):
                line_counts[is_parsed] += _count_line_ends(column)
        lines: NumpyArray = self.line + np.cumsum(line_counts) - line_counts
        for row in invalid_rows:
            if not self._is_blank(row):
                raise self._create_field_count_error(row, int(lines[row.number - 1]))
        self.line += int(line_counts.sum())
        return lines[is_parsed]

    def _create_field_count_error(self, row: csv.InvalidRow, line: int) -> InvalidInputError:
        header_line = self.dialect.header_line
        reference = f"the header on line {header_line}" if header_line else "the first row"
        hints = [
            f"If the header is on another line, set {format_option('header_line')}",
            f"if {self.syntax.separator!r} is not the separator, set {format_option('separator')}",
        ]
        if row.actual_columns < row.expected_columns:
            hints.append(f"if rows omit their empty last fields, set {format_option('short_rows', 'pad')}")
        return InvalidInputError(
            f"the row has {row.actual_columns} fields, but {reference} has {row.expected_columns}. "
            f"{'; '.join(hints)}.",
            line,
        )


def _count_line_ends(cells: pa.Array) -> NumpyArray:
    """Return the number of line endings in each of `cells`."""
    data = np.frombuffer(get_data_buffer(cells), np.uint8)
    is_line_end = data == ord("\n")
    is_line_end |= (data == ord("\r")) & ~np.append(is_line_end[1:], False)
    offsets = get_offsets(cells)
    cumulative_counts: NumpyArray = np.searchsorted(np.flatnonzero(is_line_end), offsets - offsets[0])
    return np.diff(cumulative_counts)
