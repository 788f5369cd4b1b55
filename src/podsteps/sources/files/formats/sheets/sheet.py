"""A sheet of any workbook format. Row and column indexes start at zero."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_uppercase
from typing import Any, NamedTuple, Self

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

type Position = tuple[int, int]  # Row index and column index.
type CellRange = tuple[Position, Position]  # The top left and bottom right cells.


@dataclass
class Sheet:
    """A grid in which an empty cell is "". The indexes map its rows and columns to those of the file."""

    read_rows: Callable[[], Iterable[list[Any]]]
    row_indexes: Sequence[int]
    column_indexes: Sequence[int]
    merged_ranges: Sequence[CellRange] = ()
    uncalculated_cell: Position | None = None

    @classmethod
    def from_calamine(
        cls, source: CalamineSheet, indexes: tuple[Sequence[int], Sequence[int]] | None = None
    ) -> Self:
        """Wrap `source`. `indexes` are the original row and column indexes if the sheet was compacted."""
        if not source.start or not source.end:
            return cls(list, (), ())
        rows, columns = indexes or (range(source.end[0] + 1), range(source.end[1] + 1))
        # iter_rows includes the empty rows above the first value, but not the empty columns before it.
        read_rows = partial(source.iter_rows, preserve_errors=True)
        return cls(read_rows, rows[: source.end[0] + 1], columns[source.start[1] : source.end[1] + 1])

    def find_used_columns(self) -> dict[int, int]:
        """Map the index of each column that has a value, in order, to the row index of its first value."""
        first_rows = {}
        unused = set(range(len(self.column_indexes)))
        for row_index, row in zip(self.row_indexes, self.read_rows(), strict=True):
            for offset in [offset for offset in unused if has_value(row[offset])]:
                first_rows[self.column_indexes[offset]] = row_index
                unused.remove(offset)
            if not unused:
                break
        return dict(sorted(first_rows.items()))


class SheetEntry(NamedTuple):
    name: str
    is_visible: bool
    read: Callable[[], Sheet]


def list_calamine_sheets(workbook: CalamineWorkbook, read: Callable[[str], Sheet]) -> list[SheetEntry]:
    return [
        SheetEntry(sheet.name, sheet.visible == SheetVisibleEnum.Visible, partial(read, sheet.name))
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
    ]


def has_value(cell: Any) -> bool:
    """Return False for an empty cell, and for one that contains only whitespace."""
    return type(cell) is not str or bool(cell.strip())


def format_column(column_index: int) -> str:
    quotient, remainder = divmod(column_index, 26)
    return (format_column(quotient - 1) if quotient else "") + ascii_uppercase[remainder]


def format_position(row_index: int, column_index: int) -> str:
    return f"{format_column(column_index)}{row_index + 1}"
