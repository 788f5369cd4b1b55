"""Formulas, merged ranges, sheet selection and outlying cells, in every workbook format."""

import io
import re
import struct
import subprocess
import sys
from datetime import date, datetime, time
from decimal import Decimal
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries

from podsteps.sources.files.formats.sheets import xlsx

TABLE = {"A1": "id", "B1": "v", "A2": 1, "B2": 2}
EXPECTED = {"id": [1], "v": [2]}
SHEET_PART = "xl/worksheets/sheet1.xml"


# Each builder takes {sheet name: {reference: value}}. "=..." is an uncalculated formula.
def build_xlsx(sheets, merged=(), hidden=()):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, cells in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for reference, value in cells.items():
            sheet[reference] = value
        for cell_range in merged:
            sheet.merge_cells(cell_range)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def build_ods(sheets, merged=(), hidden=()):
    spans = {}
    for left, top, right, bottom in map(range_boundaries, merged):
        height, width = bottom - top + 1, right - left + 1
        spans[top, left] = f'table:number-rows-spanned="{height}" table:number-columns-spanned="{width}"'
    tables = ""
    for name, cells in sheets.items():
        rows = {}
        for (row, column), value in sorted((coordinate_to_tuple(key), value) for key, value in cells.items()):
            rows.setdefault(row, {})[column] = value
        tables += f'<table:table table:name="{name}" table:style-name="{"off" if name in hidden else "on"}">'
        for previous_row, (row, values) in zip([0, *rows], rows.items(), strict=False):
            if gap := row - previous_row - 1:
                tables += f'<table:table-row table:number-rows-repeated="{gap}"/>'
            tables += "<table:table-row>"
            for previous_column, (column, value) in zip([0, *values], values.items(), strict=False):
                if gap := column - previous_column - 1:
                    tables += f'<table:table-cell table:number-columns-repeated="{gap}"/>'
                tables += format_ods_cell(value, spans.get((row, column), ""))
            tables += "</table:table-row>"
        tables += "</table:table>"
    return package_ods(tables)


def format_ods_cell(value, attributes):
    if not isinstance(value, str):
        return f'<table:table-cell {attributes} office:value-type="float" office:value="{value}"/>'
    if value.startswith("="):
        return f'<table:table-cell table:formula="of:{value}"/>'
    return f"<table:table-cell {attributes}><text:p>{value}</text:p></table:table-cell>"


def package_ods(tables):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    style = '<style:style style:name="off"><style:table-properties table:display="false"/></style:style>'
    with ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}>"
            f"<office:automatic-styles>{style}</office:automatic-styles>"
            f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
            "</office:document-content>",
        )
    return content.getvalue()


def pack_record(record_type, data=b""):
    return struct.pack("<HH", record_type, len(data)) + data


def pack_substream(substream_type, records):
    return pack_record(0x809, struct.pack("<HH12x", 0x600, substream_type)) + records + pack_record(0xA)


def pack_cell(reference, value):
    row, column = coordinate_to_tuple(reference)
    position = struct.pack("<HHH", row - 1, column - 1, 0)
    if isinstance(value, list):
        numbers = b"".join(struct.pack("<HI", 0, number << 2 | 2) for number in value)
        return pack_record(0xBD, position[:4] + numbers + struct.pack("<H", column + len(value) - 2))
    if not isinstance(value, str):
        return pack_record(0x203, position + struct.pack("<d", value))
    if value.startswith("="):
        return pack_record(0x6, position + b"\3\0\0\0\0\0\xff\xff" + struct.pack("<6xHBH", 3, 0x1E, 1))
    return pack_record(0x204, position + struct.pack("<HB", len(value), 1) + value.encode("utf-16-le"))


def build_xls(sheets, merged=(), hidden=(), global_records=b""):
    ranges = b"".join(
        pack_record(0xE5, struct.pack("<5H", 1, top - 1, bottom - 1, left - 1, right - 1))
        for left, top, right, bottom in map(range_boundaries, merged)
    )
    body, directory = b"", b""
    for name, cells in sheets.items():
        entry = struct.pack("<IBBBB", 4096 + len(body), name in hidden, 0, len(name), 1)
        directory += pack_record(0x85, entry + name.encode("utf-16-le"))
        references = sorted(cells, key=coordinate_to_tuple)
        body += pack_substream(0x10, b"".join(pack_cell(key, cells[key]) for key in references) + ranges)
    stream = pack_substream(0x5, global_records + directory).ljust(4096, b"\0") + body
    # Sector 0 is the allocation table and 1 the directory. The stream's sectors are in reverse order.
    sectors = [stream[start : start + 512].ljust(512, b"\0") for start in range(0, len(stream), 512)][::-1]
    end = 0xFFFFFFFE
    table = struct.pack(f"<{len(sectors) + 2}I", end - 1, end, end, *range(2, len(sectors) + 1))
    entries = b"".join(
        struct.pack("<64sHBx3i36xIQ", name.encode("utf-16-le"), 2 * len(name) + 2, *fields)
        # The type, the left and right siblings, the child, the first sector and the size.
        for name, *fields in [
            ("Root Entry", 5, -1, -1, 1, end, 0),
            ("Workbook", 2, -1, -1, -1, len(sectors) + 1, len(stream)),
        ]
    )
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    return (
        header.ljust(512, b"\xff") + table.ljust(512, b"\xff") + entries.ljust(512, b"\0") + b"".join(sectors)
    )


def edit_xlsx(content, pattern, replacement, part=SHEET_PART):
    with ZipFile(io.BytesIO(content)) as source, ZipFile(result := io.BytesIO(), "w") as target:
        for member in source.namelist():
            text = source.read(member).decode()
            if member == part:
                text, count = re.subn(pattern, replacement, text)
                assert count
            target.writestr(member, text)
    return result.getvalue()


@pytest.fixture(params=[build_xlsx, build_xls, build_ods])
def build_workbook(request):
    return request.param


def test_the_format_is_detected_by_content(read, read_error, build_workbook):
    for name in ("a.xlsx", "a.xls", "a.ods"):
        assert read(build_workbook({"data": TABLE}), name) == EXPECTED
    assert "not a valid" in read_error(build_workbook({"data": TABLE})[:-600], "a.xls")
    assert 'format="csv"' in read_error("id\tv\n1\t2\n", "a.xls")


def test_an_uncalculated_formula_is_rejected(read_error, read, build_workbook):
    content = build_workbook({"data": {**TABLE, "C1": "total", "C2": "=B2*3"}, "other": TABLE})
    assert "line 2: the formula in cell C2 has no calculated result" in read_error(
        content, "a.xls", sheet="data"
    )
    assert read(content, "a.xls", sheet="other") == EXPECTED


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<c r="B2"><f>A2*6</f><v>6</v></c>', 6),
        ('<c r="B2"><f t="shared" si="0"/>\n<v>6</v></c>', 6),
        ('<c r="B2" t="str"><f>""</f><v></v></c>', None),
        ('<c r="B2" t="e"><f>1/0</f><v>#DIV/0!</v></c>', "#DIV/0!"),
    ],
)
def test_a_calculated_formula_is_read_as_its_result(read, cell, expected):
    content = edit_xlsx(build_xlsx({"data": TABLE}), '<c r="B2".*?</c>', cell)
    assert read(content, "a.xlsx")["v"] == [expected]


@pytest.mark.parametrize(
    "cell",
    [
        '<c r="B2"><f>A2</f></c>',
        '<c r="B2" t="str"><f>A2</f></c>',
        '<c r="B2"><f t="shared" si="0"/><v></v></c>',
        "<c><f>A2</f><v/></c>",
    ],
)
def test_each_form_of_a_missing_result_is_rejected(read_error, cell):
    content = edit_xlsx(build_xlsx({"data": TABLE}), '<c r="B2".*?</c>', cell)
    assert "cell B2" in read_error(edit_xlsx(content, "<calcPr.*?>", "", "xl/workbook.xml"), "a.xlsx")


def test_zero_is_a_placeholder_only_in_a_workbook_that_recalculates_on_load(read, read_error):
    content = edit_xlsx(build_xlsx({"data": TABLE}), "<v>2</v>", "<f>A2</f><v>0</v>")
    assert "cell B2" in read_error(content, "a.xlsx")
    assert read(edit_xlsx(content, "<calcPr.*?>", "", "xl/workbook.xml"), "a.xlsx")["v"] == [0]


def test_an_empty_result_is_null_in_a_calculated_xls(read):
    version = pack_record(0x1C1, struct.pack("<HHI", 0x1C1, 0, 1))
    content = build_xls({"data": {**TABLE, "B2": '=""'}}, global_records=version)
    assert read(content, "a.xls") == {"id": [1], "v": [None]}


def test_a_merged_range_fills_each_of_its_cells(read, build_workbook):
    cells = {"B2": "region", "C2": "a", "D2": "b", "B3": "North", "C3": 1, "D3": 2, "C4": 3, "B5": "South"}
    assert read(build_workbook({"data": cells}, merged=["B3:B4", "C4:D5"]), "a.xlsx") == {
        "region": ["North", "North", "South"],
        "a": [1, 3, 3],
        "b": [2, 3, 3],
    }


def test_a_merged_title_is_skipped_and_reported(read, build_workbook, capsys):
    cells = {"A1": "Sales report", "A3": "id", "B3": "v", "A4": 1, "B4": 2}
    assert read(build_workbook({"data": cells}, merged=["A1:B1"]), "a.xlsx") == EXPECTED
    assert "skipped line 1 above the header on line 3: 'Sales report'" in capsys.readouterr().err


def test_a_row_with_only_merged_cells_is_not_another_record(read, build_workbook):
    cells = {"A1": "id", "B1": "v", "A3": 1, "B3": 2}
    assert (
        read(build_workbook({"data": cells}, merged=["A1:A2", "B1:B2", "A3:A4", "B3:B4"]), "a.xlsx")
        == EXPECTED
    )


def test_a_header_of_two_rows_needs_header_line(read, read_error, build_workbook):
    cells = {"A1": "name", "B1": "home", "B2": "city", "A3": "Ann", "B3": "Oslo"}
    content = build_workbook({"data": cells}, merged=["A1:A2"])
    assert "header_line" in read_error(content, "a.xlsx")
    assert read(content, "a.xlsx", header_line=2) == {"name": ["Ann"], "city": ["Oslo"]}


@pytest.mark.parametrize(
    ("sheets", "hidden"),
    [
        ({"Sheet": {"A1": "mail", "A2": "a@b.c", "A3": "d@e.f"}, "About": TABLE}, []),
        ({"ids": {"A1": "id", "A2": 1}, "other": TABLE}, []),
        ({"orders": {"A1": "id", "B1": "v"}, "other": TABLE}, []),
        ({"orders": {"A1": "=1"}, "other": TABLE}, []),
        ({"orders": {}, "About": TABLE}, []),
        ({"Notes": {"A1": "See the hidden sheet"}, "orders": TABLE}, ["orders"]),
        ({"empty": {}, "orders": TABLE}, ["orders"]),
    ],
)
def test_an_ambiguous_sheet_selection_is_rejected(read_error, build_workbook, sheets, hidden):
    message = read_error(build_workbook(sheets, hidden=hidden), "a.xlsx")
    assert all(expected in message for expected in ["`sheet`", *map(repr, sheets)])


def test_blank_hidden_and_documentation_sheets_are_skipped(read, build_workbook, capsys):
    sheets = {"Read me": {"A1": "Made up"}, "blank": {"C3": " "}, "lookup": {"A1": "x"}, "data": TABLE}
    assert read(build_workbook(sheets, hidden=["lookup"]), "a.xlsx") == EXPECTED
    assert "read the sheet 'data', and skipped 'lookup', 'Read me'" in capsys.readouterr().err
    assert read(build_workbook({"Notes": {"A1": "id", "A2": 1}}), "a.xlsx") == {"id": [1]}
    assert read(build_workbook({"one": {}, "two": {}}), "a.xlsx") == {}


@pytest.mark.parametrize("reference", ["D2", "IV1", "IV2", "A60000", "IV60000"])
def test_an_outlying_space_is_ignored(read, build_workbook, reference):
    content = build_workbook({"data": {**TABLE, reference: " "}})
    assert read(content, "a.xlsx") == EXPECTED
    assert list(read(content, "a.xlsx", header_line=0)) == ["column_1", "column_2"]


@pytest.mark.parametrize("reference", ["IV2", "A60000", "IV60000"])
def test_an_outlying_value_is_rejected_by_its_reference(read_error, build_workbook, reference):
    assert f"cell {reference} has a value" in read_error(
        build_workbook({"data": {**TABLE, reference: "x"}}), "a.xlsx"
    )


def test_compaction_keeps_positions(read, read_error, build_workbook):
    cells = {"B3": "id", "D3": "v", "B4": 1, "D4": "x", "B6": 2, "IV60000": " "}
    content = build_workbook({"data": cells}, merged=["D4:D6"])
    assert read(content, "a.xlsx") == {"id": [1, 2], "v": ["x", "x"]}
    assert list(read(content, "a.xlsx", header_line=0)) == ["column_1", "column_2", "column_3"]
    assert "line 4, column v" in read_error(content, "a.xlsx", types={"v": "bigint"})


def test_compaction_moves_a_run_of_xls_numbers(read):
    assert read(build_xls({"data": {"C5": "id", "D5": "v", "C6": [1, 2]}}), "a.xls") == EXPECTED


def test_an_outlying_cell_uses_little_memory(tmp_path, build_workbook):
    reference = "IV65536" if build_workbook is build_xls else "XFD2000"
    (path := tmp_path / "a.xlsx").write_bytes(build_workbook({"data": {**TABLE, reference: " "}}))
    # ru_maxrss may be inherited from the test process, so only its growth counts.
    code = (
        "import resource, sys; from podsteps.sources.files import read_file;"
        "before = resource.getrusage(0).ru_maxrss; assert read_file(sys.argv[1]).read_all().num_rows == 1;"
        "print((resource.getrusage(0).ru_maxrss - before) >> (20 if sys.platform == 'darwin' else 10))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code, path])) < 200


@pytest.mark.parametrize("block_bytes", [100, 1 << 20])
def test_prefixed_xml_is_validated_in_the_same_way(read, read_error, monkeypatch, block_bytes):
    def build_prefixed_xlsx(cells):
        content = edit_xlsx(build_xlsx({"data": cells}, merged=["B2:B3"]), r"<(/?)(?=\w)", r"<\1x:")
        return edit_xlsx(content, "xmlns=", "xmlns:x=")

    monkeypatch.setattr(xlsx, "BLOCK_BYTES", block_bytes)
    assert read(build_prefixed_xlsx({**TABLE, "A3": 3, "XFD100": " "}), "a.xlsx") == {
        "id": [1, 3],
        "v": [2, 2],
    }
    assert "cell A3" in read_error(build_prefixed_xlsx({**TABLE, "A3": "=A2"}), "a.xlsx")


@pytest.mark.parametrize(
    ("attributes", "content", "expected"),
    [
        ('office:value-type="currency" office:value="1.25"', "<text:p>$1</text:p>", Decimal("1.25")),
        ('office:value-type="boolean" office:boolean-value="false"', "", False),
        ('office:value-type="date" office:date-value="2024-04-03"', "", date(2024, 4, 3)),
        (
            'office:value-type="date" office:date-value="2024-04-03T10:30:00"',
            "",
            datetime(2024, 4, 3, 10, 30),
        ),
        ('office:value-type="time" office:time-value="PT09H05M00S"', "", time(9, 5)),
        ('office:value-type="time" office:time-value="PT30H00M00S"', "", "30:00:00"),
        ('table:formula="of:=1/0" office:string-value=""', "<text:p>#DIV/0!</text:p>", "#DIV/0!"),
        ('table:formula="of:=T(1)"', "<text:p/>", None),
        (
            'office:value-type="string"',
            "<office:annotation><text:p>comment</text:p></office:annotation>"
            '<text:p>a<text:s text:c="2"/><text:span>b</text:span>c</text:p><text:p>d</text:p>',
            "a  bc\nd",
        ),
    ],
)
def test_ods_cells_keep_their_values(read, attributes, content, expected):
    header = "".join(format_ods_cell(name, "") for name in ("id", "a", "b"))
    cell = f'<table:table-cell table:number-columns-repeated="2" {attributes}>{content}</table:table-cell>'
    table = (
        f'<table:table table:name="data"><table:table-row>{header}</table:table-row>'
        f'<table:table-row table:number-rows-repeated="2">{format_ods_cell(1, "")}{cell}</table:table-row>'
        "</table:table>"
    )
    assert read(package_ods(table), "a.ods") == {"id": [1, 1], "a": [expected] * 2, "b": [expected] * 2}


def test_an_encrypted_workbook_is_rejected(read_error):
    assert "password" in read_error(build_xls({"data": TABLE}, global_records=pack_record(0x2F)), "a.xls")
