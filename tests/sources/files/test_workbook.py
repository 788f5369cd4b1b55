import io
from datetime import date, datetime, time
from decimal import Decimal

import openpyxl

from podsteps.option_syntax import use_flag_syntax

TABLE = [
    ["Zip", "Price", "N", "Day", "Seen", "Paid", "At"],
    ["00501", 1.234, 1, date(2024, 4, 3), datetime(2024, 4, 3, 10, 30), True, time(9, 5)],
    [],
    ["10001", 2, None, date(2024, 5, 6), datetime(2024, 4, 4), False, None],
]
EXPECTED = {
    "zip": ["00501", "10001"],
    "price": [Decimal("1.234"), 2],
    "n": [1, None],
    "day": [date(2024, 4, 3), date(2024, 5, 6)],
    "seen": [datetime(2024, 4, 3, 10, 30), datetime(2024, 4, 4)],
    "paid": [True, False],
    "at": [time(9, 5), None],
}


def create_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


def test_cells_keep_their_values(read):
    assert read(create_workbook(data=TABLE), "a.xlsx", decimal=",") == EXPECTED


def test_a_table_under_a_title_and_beside_notes(read, read_error):
    rows = [[], [None, "Sales"], [], *([None, *row] for row in TABLE)]
    content = create_workbook(notes=[["Read me"], ["Made up"]], data=rows)
    assert read(content, "a.xlsx") == read(content, "a.xlsx", header_line=4) == EXPECTED
    assert "line 5, column price" in read_error(content, "a.xlsx", types={"price": "bigint"})


def test_two_sheets_with_data_require_the_sheet_option(read, read_error):
    content = create_workbook(one=[["a", "b"], [1, 2]], two=TABLE)
    assert "`sheet`" in read_error(content, "a.xlsx")
    assert "Did you mean 'two'?" in read_error(content, "a.xlsx", sheet="twoo")
    assert read(content, "a.xlsx", sheet="two") == EXPECTED


def test_corrupt_files_are_rejected(read_error):
    assert "not a valid xlsx" in read_error(create_workbook(data=TABLE)[:-40], "a.xlsx")
    assert "not a valid Parquet" in read_error(b"PAR1 and no more", "a.parquet")
    assert "`format`" in read_error("a,b\n", "a.dat")


def test_a_zero_byte_workbook_is_reported_as_empty(read_error):
    assert "a.xlsx: the file is empty" in read_error(b"", "a.xlsx")


def test_an_error_in_a_cell_is_not_a_null(read):
    content = create_workbook(data=[["a", "b"], [1, "#DIV/0!"], [2, 3]])
    assert read(content, "a.xlsx")["b"] == ["#DIV/0!", "3"]


def test_text_cells_do_not_change_the_numeric_cells_of_their_column(read, read_error):
    content = create_workbook(data=[["a", "b"], [1, 1.234], [2, "2,5"]])
    assert read(content, "a.xlsx")["b"] == ["1.234", "2,5"]
    with use_flag_syntax():
        assert "--decimal" in read_error(create_workbook(data=[["a", "b"], [1, 2], [2, "1,300"]]), "a.xlsx")


def test_null_markers_among_number_cells(read):
    content = create_workbook(data=[["a", "b", "c"], [1, 1.234, -999], ["NA", "#N/A", 5], [2, "-", None]])
    expected = {"a": [1, None, 2], "b": [Decimal("1.234"), None, None], "c": [None, 5, None]}
    assert read(content, "a.xlsx", null=["-", "-999"], decimal=",") == expected


def test_numbers_of_any_magnitude_keep_their_shortest_digits(read):
    literals = ["0.5", "830", "0", "0.0001", "1.5e-05", "-9999999999.5", "12345678901.5", "1e+20"]
    rows = [["id", "n"], *([index, float(literal)] for index, literal in enumerate(literals)), [8, None]]
    assert read(create_workbook(data=rows), "a.xlsx", types={"n": "text"})["n"] == [*literals, None]
