"""A reader's error names the Python parameter in Python, and the flag in `podsteps load`."""

import io

import openpyxl
import pytest
import typer
from typer.testing import CliRunner

from podsteps.cli.load import load
from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option, use_flag_syntax
from podsteps.sources.files import read_file


def create_workbook(sheet_count, merged_range=None):
    workbook = openpyxl.Workbook()
    for _ in range(sheet_count):
        sheet = workbook.create_sheet()
        for row in (["name", "home"], [None, "city"], ["Ann", "Oslo"]):
            sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


WIDE_HEADER = ",".join(f"c{index}" for index in range(1601)).encode()
TIMESTAMPTZ = {"types": {"v": "timestamptz"}}
# The file name, its content, the options, and the expected text in Python and in the command.
CASES = [
    ("a.dat", b"a\n1\n", {}, "Set `format` to", "Set --format to"),
    ("a.xls", b"a\n1\n", {}, 'format="csv"', "--format csv"),
    ("a.csv", b"a\n\xe9\n", {}, "Set `encoding` to", "Set --encoding to"),
    ("a.csv", b"a\0b\n1\n", {}, "Set `encoding` to", "Set --encoding to"),
    ("a.csv", b"a\n1\n", {"encoding": "rot13"}, "Set `encoding` to", "Set --encoding to"),
    ("a.csv", b'a,b\n1,"x" y\n', {}, 'quote=""', "--quote ''"),
    ("a.csv", b'a,b\n1,"x" y\n', {}, r'escape="\\"', r"--escape '\'"),
    ("a.csv", b"a,b\n1,2\n3\n", {}, "set `separator`", "set --separator"),
    ("a.csv", b"a,b\n1,2\n3\n", {}, 'short_rows="pad"', "--short-rows pad"),
    ("a.csv", b"1,2.5\n2,3.5\n", {}, "header_line=0", "--header-line 0"),
    ("a.csv", b"Sales, March\nitem,n\ntea,2\n", {}, "header_line=1 or 2", "--header-line 1 or 2"),
    ("a.csv", b"width,height\ncm,cm\n1,2\n", {}, "header_line=1 if", "--header-line 1 if"),
    ("a.csv", b"a\n1\n", {"header_line": 9}, "header_line=9 is invalid", "--header-line 9 is invalid"),
    ("a.csv", b"word\ntea\nword\n", {}, "set `header_line` to", "set --header-line to"),
    ("a.csv", b"item,n\ntea,2\nTotal,2\n", {}, 'totals="drop"', "--totals drop"),
    ("a.csv", b"item,n\ntea,2\nTotal,2\n" * 2, {"totals": "drop"}, 'totals="keep"', "--totals keep"),
    ("a.csv", WIDE_HEADER, {}, 'types={"COLUMN": "jsonb"}', "--type COLUMN=jsonb"),
    ("a.csv", b"v\n25/03/55\n", {}, "first_year=1950", "--first-year 1950"),
    ("a.csv", b"v\n2024-07-01 12:00\n", TIMESTAMPTZ, 'time_zone="Europe/Oslo"', "--time-zone Europe/Oslo"),
    (
        "a.csv",
        b"v\n2024-03-31 02:30\n",
        {**TIMESTAMPTZ, "time_zone": "Europe/Rome"},
        'localized with time_zone="Europe/Rome"',
        "localized with --time-zone Europe/Rome",
    ),
    ("a.csv", b"a\n1\n", {"at": "data"}, 'at="data" applies only', "--at data applies only"),
    ("a.json", b"{}", {"at": "data"}, 'at="data" was not found', "--at data was not found"),
    ("a.json", b'{"data": 1}', {"at": "data"}, 'at="data" is a number', "--at data is a number"),
    ("a.xlsx", create_workbook(2), {}, "Select one with `sheet`", "Select one with --sheet"),
    ("a.xlsx", create_workbook(1, "A1:A2"), {}, "header_line=2", "--header-line 2"),
]


@pytest.fixture(scope="module")
def database_url(new_database):
    return new_database()


@pytest.mark.parametrize(
    ("name", "content", "options", "parameter", "flag"), CASES, ids=[case[3] for case in CASES]
)
def test_an_error_names_the_option_in_the_syntax_of_its_caller(
    tmp_path, database_url, name, content, options, parameter, flag
):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(PermanentError) as exc_info:
        read_file(path, **options).read_all()
    assert parameter in str(exc_info.value)
    assert flag not in str(exc_info.value)

    app = typer.Typer()
    app.command()(load)
    with use_flag_syntax():
        arguments = " ".join(format_option(*option) for option in options.items()).split()
    result = CliRunner().invoke(
        app, [str(path), "t", *arguments], env={"PODSTEPS_WAREHOUSE_URL": database_url}
    )
    assert isinstance(result.exception, PermanentError)
    assert flag in str(result.exception)
    assert parameter not in str(result.exception)
