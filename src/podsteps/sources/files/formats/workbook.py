"""Reads the table on one sheet of an xlsx, xls or ods workbook."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain, dropwhile, islice
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from podsteps.option_syntax import format_option
from podsteps.schema.arrays import (
    from_numpy,
    set_null_where,
    to_binary_array,
    to_string_array,
    to_string_scalar,
)
from podsteps.schema.source_values import CELL, LITERAL, Values
from podsteps.schema.values.nulls import has_only_marker_strings
from podsteps.sources.files.chunks import Chunk, InvalidInputError, JsonColumnPredicate, create_headers
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats.header import check_header, describe_skipped_lines, find_header
from podsteps.sources.files.formats.sheets import read_sheet
from podsteps.sources.files.formats.sheets.layout import (
    NumberedRow,
    fill_merged_cells,
    find_table_columns,
    iter_rows,
)
from podsteps.sources.files.formats.sheets.sheet import Sheet, format_position
from podsteps.sources.files.formats.totals import filter_footer
from podsteps.sources.files.options import ReadOptions

SAMPLE_ROWS = 100
CHUNK_CELLS = 1 << 17


def read_chunks(file: File, options: ReadOptions, _: JsonColumnPredicate) -> Iterator[Chunk]:
    return filter_footer(_read_chunks(file, options), options.totals)


def _read_chunks(file: File, options: ReadOptions) -> Iterator[Chunk]:
    with file.open(seekable=True) as stream:
        sheet, notes = read_sheet(stream, options.sheet)
    if not sheet:
        return
    if sheet.uncalculated_cell:
        raise InvalidInputError(
            f"the formula in cell {format_position(*sheet.uncalculated_cell)} has no calculated result. "
            "Recalculate and save the workbook in a spreadsheet application, or export values.",
            sheet.uncalculated_cell[0] + 1,
        )
    if not (columns := find_table_columns(sheet)):
        return
    rows = iter_rows(sheet, columns)
    sample = list(islice(rows, SAMPLE_ROWS + (options.header_line or 0)))
    # Merged cells are filled afterwards: a title across all columns would look like a header.
    lines, sample_text = _format_sample(sample)
    header_index, names = find_header(sample_text, lines, options.header_line)
    header_line = lines[header_index] if header_index >= 0 else 0
    if options.header_line is None:
        check_header(sample_text[header_index:], lines[header_index:], options.null)
        _check_merged_header(sheet, header_line, sample)
    rows = chain(sample, rows)
    if sheet.merged_ranges:
        rows = fill_merged_cells(rows, sheet.merged_ranges, columns)
    rows = dropwhile(lambda row: row[0] < header_line, rows)
    if header_line:
        names = [_format_cell(cell) or "" for cell in next(rows)[1]]
    headers = create_headers(name.strip() for name in names)
    notes += describe_skipped_lines(sample_text, lines, header_index)
    yield Chunk(dict.fromkeys(headers, Values(None, pa.nulls(0))), np.arange(0), notes=notes)
    while batch := list(islice(rows, CHUNK_CELLS // len(headers))):
        cells = list(chain.from_iterable(map(itemgetter(1), batch)))
        values = {
            header: _convert_cells(cells[index :: len(headers)], options.null)
            for index, header in enumerate(headers)
        }
        yield Chunk(values, np.array([line for line, _ in batch]))


def _format_sample(sample: list[NumberedRow]) -> tuple[list[int], list[list[str]]]:
    """Return the row numbers and the rows as text. One blank row represents each gap between rows."""
    rows: dict[int, list[str]] = {}
    for line, row in sample:
        rows[line] = [_format_cell(cell) or "" for cell in row]
        rows[line + 1] = [""] * len(row)
    return list(rows), list(rows.values())


def _check_merged_header(sheet: Sheet, header_line: int, sample: list[NumberedRow]) -> None:
    """Raise if a header cell is merged into the next non-blank row, which is then a header row too."""
    next_line = next((line for line, _ in sample if line > header_line), 0)
    if any(top < header_line < next_line <= bottom + 1 for (top, _), (bottom, _) in sheet.merged_ranges):
        raise InvalidInputError(
            f"a merged cell spans the header and line {next_line}. "
            f"Set {format_option('header_line', next_line)} if that line has the column names.",
            header_line,
        )


def _convert_cells(cells: Sequence[Any], extra_markers: Sequence[str]) -> Values:
    """Convert the `cells` of one column to an Arrow array."""
    cell_types = set(map(type, cells))
    if cell_types == {str}:
        return Values(CELL, to_string_array([cell or None for cell in cells]))
    if (has_strings := str in cell_types) and not any(cell for cell in cells if type(cell) is str):
        cell_types.remove(str)  # Every string is an empty cell.
    if cell_types <= {date, datetime} or cell_types == {bool}:
        return Values(CELL, _format_dates_or_booleans(cells))
    if not cell_types <= {int, float}:
        # Next to null markers, numeric cells stay literals: `decimal` must not apply to them.
        others = (_format_cell(cell) for cell in cells if type(cell) not in (int, float))
        if float in cell_types and has_only_marker_strings(others, extra_markers):
            return Values(LITERAL, to_string_array(list(map(_format_cell, cells))))
        # Next to the text 2,5 the number 1.234 would be parsed as 1234.
        has_commas = str in cell_types and any(type(cell) is str and "," in cell for cell in cells)
        is_ambiguous = has_commas and any(type(cell) is float and not cell.is_integer() for cell in cells)
        return Values("text" if is_ambiguous else CELL, to_string_array(list(map(_format_cell, cells))))
    numbers = np.array(
        [np.nan if cell == "" else cell for cell in cells] if has_strings else cells, np.float64
    )
    is_empty = np.isnan(numbers)
    numbers[is_empty] = 0
    if (numbers == np.trunc(numbers)).all() and np.abs(numbers).max() <= 2**53:
        return Values("bigint", set_null_where(from_numpy(is_empty), from_numpy(numbers.astype(np.int64))))
    # Arrow formats a number as `repr` does, unless one of them uses an exponent.
    is_irregular = (np.abs(numbers) < 1e-4) | (np.abs(numbers) >= 1e10)
    others = to_string_array([_format_cell(cells[index]) for index in np.flatnonzero(is_irregular).tolist()])
    strings = from_numpy(numbers).cast(pa.string())
    return Values("numeric", pc.replace_with_mask(strings, from_numpy(is_irregular), others))


def _format_dates_or_booleans(cells: Sequence[Any]) -> pa.Array:
    """Apply `_format_cell` to all `cells` at once. None of their texts contains a comma or a quote."""
    encoded = msgspec.json.encode(cells).translate(bytes.maketrans(b"T", b" "), b'[]"')
    strings = pc.split_pattern(to_binary_array([encoded]).view(pa.string()), ",").flatten()
    return set_null_where(pc.equal(strings, to_string_scalar("")), strings)


def _format_cell(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(abs(cell), timedelta(minutes=1))
        seconds_text = (datetime.min + seconds).time().isoformat()[len("00:00") :]
        return f"{'-' if cell.days < 0 else ''}{minutes // 60}:{minutes % 60:02}{seconds_text}"
    return str(cell) if isinstance(cell, date | time) else str(cell).lower()
