"""Reads xls workbooks. calamine parses the values, after a pass over the records (MS-XLS) of each sheet.

calamine allocates the entire bounding box of the values of every sheet as it opens the file, so the pass
renumbers the cells to leave no row or column empty. It also finds formulas that were never calculated.
"""

import struct
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from python_calamine import CalamineWorkbook, PasswordError

from podsteps.sources.files.formats.sheets.compound_file import CompoundFile
from podsteps.sources.files.formats.sheets.sheet import Position, Sheet, SheetEntry, list_calamine_sheets

PAIR = struct.Struct("<HH")  # A record's type and size, or a cell's row and column.
END_OF_SUBSTREAM, FILE_PASSWORD, BOUND_SHEET, RECALCULATION_ID = 0x000A, 0x002F, 0x0085, 0x01C1
FORMULA, MULTIPLE_NUMBERS = 0x0006, 0x00BD
CELL_RECORDS = {FORMULA, MULTIPLE_NUMBERS, 0x00D6, 0x00FD, 0x0203, 0x0204, 0x0205, 0x027E}
EMPTY_STRING_RESULT = b"\x03\x00\x00\x00\x00\x00\xff\xff"

type Record = tuple[int, int, int]  # The type, and the start and end of the data.


def list_sheets(stream: IO[bytes]) -> list[SheetEntry]:
    container = CompoundFile(stream.read())
    if container.locate_stream("encryptedpackage") is not None:
        raise PasswordError
    if (units := container.locate_stream("workbook", "book")) is None:
        raise ValueError("it has no Workbook stream")
    data = container.read_units(units)
    global_records = list(_iter_records(data, 0))
    record_types = {record_type for record_type, _, _ in global_records}
    if FILE_PASSWORD in record_types:
        raise PasswordError
    uncalculated_cells, indexes = [], []
    for record_type, start, _ in global_records:
        if record_type == BOUND_SHEET:
            [offset] = struct.unpack_from("<I", data, start)
            cells = [record for record in _iter_records(data, offset) if record[0] in CELL_RECORDS]
            # xlwt stores "" as the result of every formula. A program that calculates records its version.
            is_calculated = RECALCULATION_ID in record_types
            uncalculated_cells.append(None if is_calculated else _find_empty_formula(data, cells))
            indexes.append(_compact_cells(data, cells))
    container.write_units(units, data)
    workbook = CalamineWorkbook.from_filelike(BytesIO(container.to_bytes()))

    def read_sheet(name: str) -> Sheet:
        index = workbook.sheet_names.index(name)
        source = workbook.get_sheet_by_name(name, load_merged_cells=True)
        sheet = Sheet.from_calamine(source, indexes[index])
        sheet.merged_ranges, sheet.uncalculated_cell = source.merged_cell_ranges, uncalculated_cells[index]
        return sheet

    return list_calamine_sheets(workbook, read_sheet)


def _iter_records(data: bytearray, offset: int) -> Iterator[Record]:
    """Yield the records of the substream that starts at `offset`."""
    while True:
        record_type, size = PAIR.unpack_from(data, offset)
        if record_type == END_OF_SUBSTREAM:
            return
        start = offset + PAIR.size
        offset = start + size
        yield record_type, start, offset


def _find_empty_formula(data: bytearray, cells: list[Record]) -> Position | None:
    for record_type, start, _ in cells:
        if record_type == FORMULA and data[start + 6 : start + 14] == EMPTY_STRING_RESULT:
            row, column = PAIR.unpack_from(data, start)
            return row, column
    return None


def _compact_cells(data: bytearray, cells: list[Record]) -> tuple[list[int], list[int]]:
    """Renumber `cells` in `data`, and return the original indexes of the rows and columns."""
    used_rows, used_columns = set(), set()
    for record_type, start, end in cells:
        row, column = PAIR.unpack_from(data, start)
        used_rows.add(row)
        used_columns.add(column)
        if record_type == MULTIPLE_NUMBERS:
            used_columns.update(range(column, struct.unpack_from("<H", data, end - 2)[0] + 1))
    rows, columns = sorted(used_rows), sorted(used_columns)
    row_offsets = {row: offset for offset, row in enumerate(rows)}
    column_offsets = {column: offset for offset, column in enumerate(columns)}
    for record_type, start, end in cells:
        row, column = PAIR.unpack_from(data, start)
        PAIR.pack_into(data, start, row_offsets[row], column_offsets[column])
        if record_type == MULTIPLE_NUMBERS:
            [last_column] = struct.unpack_from("<H", data, end - 2)
            struct.pack_into("<H", data, end - 2, column_offsets[last_column])
    return rows, columns
