"""Reads OpenDocument spreadsheets.

calamine is not used: for this format it reports neither merged ranges nor uncalculated formulas, and it
allocates the entire bounding box of the values of every sheet.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from python_calamine import PasswordError

from podsteps.sources.files.chunks import MAX_FIELD_BYTES
from podsteps.sources.files.formats.sheets.sheet import CellRange, Position, Sheet, SheetEntry, has_value

CONTENT_PART = "content.xml"
MANIFEST_PART = "META-INF/manifest.xml"
MAX_ROW_COUNT, MAX_COLUMN_COUNT = 1 << 24, 1 << 14  # LibreOffice's largest sheet.
OFFICE, STYLE, TABLE, TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
CELL_TAGS = (f"{TABLE}table-cell", f"{TABLE}covered-table-cell")
ROW_TAG, TABLE_TAG, STYLE_TAG, PARAGRAPH_TAG = (
    f"{TABLE}table-row",
    f"{TABLE}table",
    f"{STYLE}style",
    f"{TEXT}p",
)
WHITESPACE = {f"{TEXT}tab": "\t", f"{TEXT}line-break": "\n"}
DURATION = re.compile(r"(-?)P(?:([0-9]+)D)?T?(?:([0-9]+)H)?(?:([0-9]+)M)?(?:([0-9.]+)S)?")


@dataclass
class _SheetBuilder:
    row_count: int = 0
    row_indexes: list[int] = field(default_factory=list)
    rows: list[dict[int, Any]] = field(default_factory=list)
    column_indexes: set[int] = field(default_factory=set)
    merged_ranges: list[CellRange] = field(default_factory=list)
    uncalculated_cell: Position | None = None

    def add_row(self, element: Element) -> None:
        rows = range(self.row_count, self.row_count + int(element.get(f"{TABLE}number-rows-repeated", 1)))
        values: dict[int, Any] = {}
        columns = range(0)
        for cell in element:
            if cell.tag not in CELL_TAGS:
                continue
            columns = range(columns.stop, columns.stop + int(cell.get(f"{TABLE}number-columns-repeated", 1)))
            if (value := _read_value(cell)) is None and cell.get(f"{TABLE}formula"):
                self.uncalculated_cell = self.uncalculated_cell or (rows.start, columns.start)
            if value is None or value == "":
                continue
            if rows.stop > MAX_ROW_COUNT or columns.stop > MAX_COLUMN_COUNT:
                raise ValueError("a cell is outside the maximum sheet size")
            values.update(dict.fromkeys(columns, value))
            height = int(cell.get(f"{TABLE}number-rows-spanned", 1))
            width = int(cell.get(f"{TABLE}number-columns-spanned", 1))
            if height > 1 or width > 1:
                left, right = columns.start, columns.start + width - 1
                self.merged_ranges += (((row, left), (row + height - 1, right)) for row in rows)
        if any(map(has_value, values.values())):
            self.row_indexes += rows
            self.rows += [values] * len(rows)
            self.column_indexes.update(values)
        self.row_count = rows.stop

    def build_sheet(self) -> Sheet:
        columns = sorted(self.column_indexes)

        def read_rows() -> Iterator[list[Any]]:
            return ([values.get(column, "") for column in columns] for values in self.rows)

        return Sheet(read_rows, self.row_indexes, columns, self.merged_ranges, self.uncalculated_cell)


def list_sheets(archive: ZipFile) -> list[SheetEntry]:
    if MANIFEST_PART in archive.namelist() and b"encryption-data" in archive.read(MANIFEST_PART):
        raise PasswordError
    entries, hidden_styles, builder = [], set(), _SheetBuilder()
    with archive.open(CONTENT_PART) as stream:
        for _, element in iterparse(stream):
            tag = element.tag
            if tag == ROW_TAG:
                builder.add_row(element)
                element.clear()
            elif tag == TABLE_TAG:
                # A table without a name caches an external link, and is not a sheet.
                if name := element.get(f"{TABLE}name"):
                    is_visible = element.get(f"{TABLE}style-name") not in hidden_styles
                    entries.append(SheetEntry(name, is_visible, builder.build_sheet))
                builder = _SheetBuilder()
            elif tag == STYLE_TAG and element.find(f"*[@{TABLE}display='false']") is not None:
                hidden_styles.add(element.get(f"{STYLE}name"))
    if element.find(f"{OFFICE}body/{OFFICE}spreadsheet") is None:
        raise ValueError("the document is not a spreadsheet")
    return entries


def _read_value(cell: Element) -> Any:
    """Return the value as calamine returns it for xlsx, or None if the cell stores none."""
    match cell.get(f"{OFFICE}value-type"):
        case "float" | "percentage" | "currency" if number := cell.get(f"{OFFICE}value"):
            return float(number)
        case "boolean" if flag := cell.get(f"{OFFICE}boolean-value"):
            return flag.lower() in ("true", "1")
        case "date" if text := cell.get(f"{OFFICE}date-value"):
            return _parse_date(text)
        case "time" if text := cell.get(f"{OFFICE}time-value"):
            return _parse_time(text)
    # An error, such as #DIV/0!, has an empty string value, and its name as text.
    if text := cell.get(f"{OFFICE}string-value"):
        return text
    paragraphs = [_read_text(child) for child in cell if child.tag == PARAGRAPH_TAG]
    return "\n".join(paragraphs) if paragraphs else text


def _read_text(element: Element) -> str:
    if element.tag == f"{TEXT}s":
        return " " * min(int(element.get(f"{TEXT}c", 1)), MAX_FIELD_BYTES)
    if element.tag in WHITESPACE:
        return WHITESPACE[element.tag]
    if not element.tag.startswith(TEXT):
        return ""
    return (element.text or "") + "".join(_read_text(child) + (child.tail or "") for child in element)


def _parse_date(text: str) -> date:
    value = datetime.fromisoformat(text)
    return value if value.tzinfo or value.time() != time() else value.date()


def _parse_time(text: str) -> time | timedelta:
    if not (match := DURATION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a duration")
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
    duration = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds) * (-1 if match[1] else 1)
    return duration if duration.days else (datetime.min + duration).time()
