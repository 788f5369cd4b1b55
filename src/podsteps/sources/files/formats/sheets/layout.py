"""Finds the extent of the table on a sheet, and fills its merged cells."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from podsteps.sources.files.chunks import InvalidInputError, check_column_count
from podsteps.sources.files.formats.sheets.sheet import CellRange, Sheet, format_position, has_value

MAX_EMPTY_ROWS = 1000
MAX_EMPTY_COLUMNS = 100

type NumberedRow = tuple[int, list[Any]]  # The row number, which starts at 1, and the cells.


def find_table_columns(sheet: Sheet) -> range:
    """Return the column indexes from the first value to the last."""
    if not (first_rows := sheet.find_used_columns()):
        return range(0)
    first = previous = min(first_rows)
    for column, row in first_rows.items():
        if column - previous > MAX_EMPTY_COLUMNS + 1:
            raise _create_outlier_error(row, column, f"{column - previous - 1:,} empty columns")
        previous = column
    check_column_count(previous + 1 - first)
    return range(first, previous + 1)


def iter_rows(sheet: Sheet, columns: range) -> Iterator[NumberedRow]:
    """Yield the cells in `columns` of each row that has a value."""
    offsets = {column: offset for offset, column in enumerate(sheet.column_indexes)}
    needs_selection = list(offsets) != list(columns)
    previous = None
    for index, row in zip(sheet.row_indexes, sheet.read_rows(), strict=True):
        if not has_value(row[0]) and not any(map(has_value, row)):
            continue
        if needs_selection:
            row = [row[offsets[column]] if column in offsets else "" for column in columns]
        if previous is not None and index - previous > MAX_EMPTY_ROWS + 1:
            column = next(column for column, cell in zip(columns, row, strict=True) if has_value(cell))
            raise _create_outlier_error(index, column, f"{index - previous - 1:,} empty rows")
        previous = index
        yield index + 1, row


def fill_merged_cells(
    rows: Iterable[NumberedRow], merged_ranges: Sequence[CellRange], columns: range
) -> Iterator[NumberedRow]:
    """Give each cell of a merged range the value of its top left cell."""
    pending = sorted(merged_ranges, reverse=True)
    active: list[tuple[int, range, Any]] = []  # The last row number, offsets and value of each range.
    for number, row in rows:
        while pending and pending[-1][0][0] < number:
            (top, left), (bottom, right) = pending.pop()
            value = row[left - columns.start] if top + 1 == number and left in columns else ""
            offsets = range(max(left - columns.start, 0), min(right + 1 - columns.start, len(columns)))
            active.append((bottom + 1, offsets, value))
        if active := [merged for merged in active if merged[0] >= number]:
            row = row.copy()
            for _, offsets, value in active:
                # A range without a value overwrites nothing.
                for offset in offsets if value != "" else ():
                    row[offset] = value
        yield number, row


def _create_outlier_error(row_index: int, column_index: int, gap: str) -> InvalidInputError:
    return InvalidInputError(
        f"cell {format_position(row_index, column_index)} has a value after {gap}. "
        "Clear the cell, or delete the gap if the value belongs to the table.",
        row_index + 1,
    )
