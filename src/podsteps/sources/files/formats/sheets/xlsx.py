"""Reads xlsx workbooks. calamine parses the values, after a scan of the XML for what it does not report.

calamine reads an uncalculated formula as an empty cell, and allocates the entire bounding box of a sheet's
values. The scan uses regular expressions because an XML parser would take several times as long as calamine.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from itertools import groupby
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZipFile

from python_calamine import CalamineWorkbook

from podsteps.sources.files.chunks import check_column_count
from podsteps.sources.files.formats.sheets.sheet import (
    CellRange,
    Position,
    Sheet,
    SheetEntry,
    format_column,
    format_position,
    list_calamine_sheets,
)

BLOCK_BYTES = 1 << 20
# A sheet is compacted if its bounding box exceeds both limits. calamine uses 32 bytes per cell of the box.
MAX_DENSE_CELLS = 1 << 20
MAX_CELLS_PER_VALUE = 8

ROOT_PREFIX = re.compile(rb"<([\w.-]+:)?worksheet\b")
REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,3})([0-9]+)["']""")
ELEMENT = re.compile(rb"<row\b([^>]*)>|<c\b([^>]*?)(?:/>|>(.*?)</c>)", re.DOTALL)
MERGED_RANGE = re.compile(rb"""<mergeCell\s[^>]*?ref=["']([A-Z]{1,3})([0-9]+):([A-Z]{1,3})([0-9]+)""")
FORMULA = re.compile(rb"<f[\s/>]")
FORMULA_WITHOUT_VALUE = re.compile(rb"<f(?:\s[^>]*?)?(?:/>|>[^<]*</f>)\s*+(?!<v>[^<])")
VALUE = re.compile(rb"<v(?:\s[^>]*?)?(?:/>|>([^<]*))")
STRING_TYPE = re.compile(rb"""\st\s*=\s*["'](str|inlineStr)["']""")


class Cell(NamedTuple):
    row: int
    column: int
    attributes: bytes
    content: bytes


@dataclass
class SheetSummary:
    row_count: int = 0
    column_count: int = 0
    cell_count: int = 0
    has_formulas: bool = False
    has_uncalculated_formulas: bool = False
    merged_ranges: list[CellRange] = field(default_factory=list)


def list_sheets(stream: IO[bytes], archive: ZipFile) -> list[SheetEntry]:
    stream.seek(0)
    workbook = CalamineWorkbook.from_filelike(stream)
    targets = _read_relationships(archive, "")
    workbook_part = next(
        (part for relation_type, part in targets.values() if relation_type.endswith("/officeDocument")), ""
    )
    root = ElementTree.fromstring(archive.read(workbook_part))
    targets = _read_relationships(archive, workbook_part)
    sheet_parts = {
        element.get("name"): targets[value][1]
        for element in root.iterfind("{*}sheets/{*}sheet")
        for attribute, value in element.items()
        if attribute.endswith("}id") and value
    }
    recalculates_on_load = any(
        item.get("fullCalcOnLoad") in ("1", "true") for item in root.iterfind("{*}calcPr")
    )

    def read_sheet(name: str) -> Sheet:
        part = sheet_parts[name]
        summary = _summarize_sheet(archive, part)
        source, indexes = workbook, None
        area = summary.row_count * summary.column_count
        if area > max(MAX_DENSE_CELLS, MAX_CELLS_PER_VALUE * summary.cell_count):
            source, indexes = _compact_sheet(archive, part)
        sheet = Sheet.from_calamine(source.get_sheet_by_name(name, load_merged_cells=False), indexes)
        sheet.merged_ranges = summary.merged_ranges
        if summary.has_uncalculated_formulas or (summary.has_formulas and recalculates_on_load):
            sheet.uncalculated_cell = _find_uncalculated_cell(
                _iter_cells(archive, part), recalculates_on_load
            )
        return sheet

    return list_calamine_sheets(workbook, read_sheet)


def _read_relationships(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """Map the id of each relationship of `part` to its type and to the archive member that it targets."""
    members = {member.replace("\\", "/").lower(): member for member in archive.namelist()}
    directory, name = posixpath.split(part.replace("\\", "/"))
    relationships = {}
    content = archive.read(members[posixpath.join(directory, "_rels", f"{name}.rels").lower()])
    for element in ElementTree.fromstring(content):
        target = posixpath.normpath(posixpath.join("/", directory, element.attrib["Target"])).lstrip("/")
        relationships[element.attrib["Id"]] = element.attrib["Type"], members.get(target.lower(), target)
    return relationships


def _iter_blocks(archive: ZipFile, part: str) -> Iterator[bytes]:
    """Yield the XML of `part` without its namespace prefix, in blocks that end between rows."""
    with archive.open(part) as stream:
        data = stream.read(BLOCK_BYTES)
        prefix = (root := ROOT_PREFIX.search(data)) and root[1]
        row_end = b"</%brow>" % (prefix or b"")
        pending: list[bytes] = []
        while True:
            head, separator, tail = data.rpartition(row_end)
            if separator or not data:
                block, pending = b"".join([*pending, head, separator]), []
                yield block.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</") if prefix else block
            if not data:
                return
            pending.append(tail)
            data = stream.read(BLOCK_BYTES)


def _summarize_sheet(archive: ZipFile, part: str) -> SheetSummary:
    summary = SheetSummary()
    for block in _iter_blocks(archive, part):
        summary.cell_count += block.count(b"</c>")
        for letters in set(_compile_column_pattern(summary.column_count).findall(block)):
            summary.column_count = max(summary.column_count, _parse_column(letters) + 1)
        # Rows are stored in order.
        last_row = max(block.rfind(b"<row "), 0)
        for _, number in REFERENCE.findall(block, max(block.rfind(b"<row>", last_row), last_row)):
            summary.row_count = max(summary.row_count, int(number))
        if FORMULA.search(block):
            summary.has_formulas = True
            summary.has_uncalculated_formulas |= any(map(_is_result_missing, _find_formula_cells(block)))
        summary.merged_ranges += (
            ((int(top) - 1, _parse_column(left)), (int(bottom) - 1, _parse_column(right)))
            for left, top, right, bottom in MERGED_RANGE.findall(block)
        )
    return summary


def _compile_column_pattern(column_count: int) -> re.Pattern[bytes]:
    """Match the references beyond `column_count` columns, so that few cells become Python objects."""
    last = format_column(column_count - 1) if column_count else ""
    longer = f"[A-Z]{{{len(last) + 1},}}"
    greater = (
        f"{last[:index]}[{chr(ord(letter) + 1)}-Z][A-Z]{{{len(last) - index - 1}}}"
        for index, letter in enumerate(last)
        if letter != "Z"
    )
    return re.compile(f"""r=["']({"|".join([longer, *greater])})[0-9]""".encode())


@cache
def _parse_column(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number - 1


def _find_formula_cells(block: bytes) -> Iterator[bytes]:
    """Yield the XML of each cell in which no value follows the formula."""
    for match in FORMULA_WITHOUT_VALUE.finditer(block):
        yield block[block.rfind(b"<c", 0, match.start()) : block.find(b"</c>", match.start())]


def _is_result_missing(cell_xml: bytes) -> bool:
    """Return True unless the formula has a stored result. Only a string result may be empty."""
    if value := VALUE.search(cell_xml):
        return not value[1] and not STRING_TYPE.search(cell_xml)
    return b"<is" not in cell_xml


def _iter_cells(archive: ZipFile, part: str) -> Iterator[Cell]:
    """Yield each cell that has content. An element without a reference follows the previous one."""
    row = column = -1
    for block in _iter_blocks(archive, part):
        for match in ELEMENT.finditer(block):
            row_attributes, attributes, content = match.groups()
            if row_attributes is not None:
                reference = REFERENCE.search(row_attributes)
                row, column = int(reference[2]) - 1 if reference else row + 1, -1
                continue
            if reference := REFERENCE.search(attributes):
                row, column = int(reference[2]) - 1, _parse_column(reference[1])
            else:
                column += 1
            if content:
                yield Cell(row, column, attributes, content)


def _find_uncalculated_cell(cells: Iterator[Cell], recalculates_on_load: bool) -> Position | None:
    """Return the position of a formula without a result.

    `recalculates_on_load` is the workbook's `fullCalcOnLoad` flag.
    """
    first_rows: dict[int, int] = {}
    calculated_columns = set()
    for cell in cells:
        if FORMULA.search(cell.content):
            if _is_result_missing(cell.attributes + cell.content):
                return cell.row, cell.column
            first_rows.setdefault(cell.column, cell.row)
            if not recalculates_on_load or b"<v>0</v>" not in cell.content:
                calculated_columns.add(cell.column)
    # XlsxWriter stores 0 as the result of every formula, and sets fullCalcOnLoad.
    placeholders = ((row, column) for column, row in first_rows.items() if column not in calculated_columns)
    return min(placeholders, default=None)


def _compact_sheet(archive: ZipFile, part: str) -> tuple[CalamineWorkbook, tuple[list[int], list[int]]]:
    """Return a copy of the workbook in which `part` has no empty row or column, and the original indexes."""
    columns = sorted({cell.column for cell in _iter_cells(archive, part)})
    check_column_count(len(columns))
    offsets = {column: offset for offset, column in enumerate(columns)}
    rows: list[int] = []
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as compacted:
        for member in archive.namelist():
            if member != part and member.lower().endswith((".xml", ".rels")):
                compacted.writestr(member, archive.read(member))
        with compacted.open(part, "w", force_zip64=True) as output:
            output.write(b"<worksheet><sheetData>")
            for row, cells in groupby(_iter_cells(archive, part), lambda cell: cell.row):
                elements = (_format_cell(cell, len(rows), offsets[cell.column]) for cell in cells)
                output.write(b"<row>%b</row>" % b"".join(elements))
                rows.append(row)
            output.write(b"</sheetData></worksheet>")
    content.seek(0)
    return CalamineWorkbook.from_filelike(content), (rows, columns)


def _format_cell(cell: Cell, row: int, column: int) -> bytes:
    reference = format_position(row, column).encode()
    return b'<c r="%b"%b>%b</c>' % (reference, REFERENCE.sub(b"", cell.attributes), cell.content)
