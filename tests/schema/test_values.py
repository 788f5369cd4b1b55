from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from podsteps.option_syntax import use_flag_syntax
from podsteps.schema.values import numbers
from podsteps.sources.files import read_file
from podsteps.sources.files.formats import decoding


def format_csv(*cells):
    return "n,v\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ("00501", "10001"),
        ("+4930123456", "+14155550100"),
        ("+49.30123456", "+1.4155550100"),
        ("(1)", "1990-"),
        ("555 123 456", "555 987 654"),
        ("12E345", "1E5"),
        ("NA", "null", "None", "NaN"),
        ("NO", "yes"),
        ("1", "0x1F"),
        ("1.2.10", "1.3.11"),
        ("10.100.200.250",),
        ("25/03/2024", "03/25/2024"),
        ("2024-01-01T00:00:00", "2024-01-01T00:00:00Z"),
        ("2024-01-01 00:00:00.123456789",),
        ("1", "2\n3"),
        ("１２",),
        ("3:1", "12:30"),
    ],
)
def test_codes_and_mixed_formats_stay_text(read, cells):
    assert read(format_csv(*cells))["v"] == list(cells)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["9223372036854775807", "-9223372036854775808", " 7 "], [2**63 - 1, -(2**63), 7]),
        (["9223372036854775808"], [Decimal(2**63)]),
        (["1.5e-7", "-.5", "1E+3"], [Decimal("0.00000015"), Decimal("-0.5"), Decimal(1000)]),
        (["1.234"], [Decimal("1.234")]),
        (["1,234", "1,234,567"], [Decimal(1234), Decimal(1234567)]),
        (["1,234", "0,5"], [Decimal("1.234"), Decimal("0.5")]),
        (["12,34,567.50", "−2"], [Decimal("1234567.5"), Decimal(-2)]),
        (["(1,234.50)", "2.5-", "+1.5", "-3"], [*map(Decimal, ["-1234.5", "-2.5", "1.5", "-3"])]),
        (["25. 3. 2024", "2024年3月25日"], [date(2024, 3, 25)] * 2),
        (["TRUE", "false"], [True, False]),
        (["4/3/2024", "4/25/2024"], [date(2024, 4, 3), date(2024, 4, 25)]),
        (["03.04.2024", "25.04.2024", "2024-01-02"], [date(2024, 4, 3), date(2024, 4, 25), date(2024, 1, 2)]),
        (["3 Apr 2024", "April 3rd, 2024", "03-APR-2024", "2024/4/3"], [date(2024, 4, 3)] * 4),
        (["01/01/2024"], [date(2024, 1, 1)]),
        (["2024-01-02", "2024-01-02 03:04"], [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]),
        (
            ["1/13/2024 12:05 AM", "1/2/2024 1:05:06 pm"],
            [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 2, 13, 5, 6)],
        ),
        (["2024-01-02T03:04:05.5000000"], [datetime(2024, 1, 2, 3, 4, 5, 500000)]),
        (
            ["Tue, 02 Jan 2024 00:00:00 GMT", "2024-01-02 05:30:00 +0530", "2024-01-01T19:00:00-05"],
            [datetime(2024, 1, 2, tzinfo=UTC)] * 3,
        ),
        (["23:59:58"], [time(23, 59, 58)]),
    ],
)
def test_value_formats_are_parsed(read, cells, expected):
    actual = read(format_csv(*cells))["v"]
    assert actual == expected
    assert list(map(type, actual)) == list(map(type, expected))


@pytest.mark.parametrize(
    ("content", "hint", "options", "expected"),
    [
        (format_csv("03/04/2024"), "--date-order", {"date_order": "mdy"}, date(2024, 3, 4)),
        (format_csv("03/04/2024 10:00"), "--date-order", {"date_order": "dmy"}, datetime(2024, 4, 3, 10)),
        (format_csv("1,234"), "--decimal", {"decimal": ","}, Decimal("1.234")),
        (format_csv("1,234"), "--decimal", {"decimal": "."}, 1234),
        ("n;v\n1;1.234\n", "--decimal", {"decimal": ","}, 1234),
        ("n\tv\n1,5\t1.234\n", "--decimal", {"decimal": ","}, 1234),
        (format_csv("25/03/55"), "--first-year", {"first_year": 1930}, date(1955, 3, 25)),
        (format_csv("2024-02-30"), "--type v=text", {"types": {"v": "text"}}, "2024-02-30"),
    ],
)
def test_an_ambiguous_value_is_refused_with_the_option_that_resolves_it(
    read, read_error, content, hint, options, expected
):
    with use_flag_syntax():
        message = read_error(content)
    assert "line 2, column v" in message
    assert hint in message
    assert read(content, **options)["v"] == [expected]


@pytest.mark.parametrize(
    ("cell", "data_type", "expected"),
    [
        ("17850.0", "bigint", 17850),
        ("007", "integer", 7),
        ("(1)", "int8", -1),
        ("1e3", "bigint", 1000),
        ("0.10000000000000001", "double", 0.1),
        ("Y", "boolean", True),
        ("20240102", "date", date(2024, 1, 2)),
        ("2024-01-02 00:00:00", "date", date(2024, 1, 2)),
        ("1:05 pm", "time", time(13, 5)),
        ("12", "text", "12"),
    ],
)
def test_declared_types(read, cell, data_type, expected):
    assert read(format_csv(cell), types={"V": data_type})["v"] == [expected]


@pytest.mark.parametrize(
    ("valid", "invalid", "data_type"),
    [
        ("1", "1.5", "bigint"),
        ("1", "40000", "smallint"),
        ("1", "one", "numeric"),
        ("1", "1e999", "double"),
        ("2024-01-01", "2024-01-01 10:00", "date"),
        ("{}", "{", "jsonb"),
    ],
)
def test_a_declared_type_changes_no_value(read_error, valid, invalid, data_type):
    assert f"line 4, column v: '{invalid}'" in read_error(
        format_csv(valid, valid, invalid, valid), types={"v": data_type}
    )


def test_a_python_caller_gets_the_parameter_in_the_message(read_error):
    assert read_error(format_csv("03/04/2024")).endswith(
        'Set date_order="dmy" or date_order="mdy". (types={"v": "text"} loads the column unchanged.)'
    )


def test_a_local_time_needs_its_zone(read, read_error):
    content, types = format_csv("2024-07-01 12:00"), {"v": "timestamptz"}
    with use_flag_syntax():
        assert "--time-zone" in read_error(content, types=types)
    assert read(content, types=types, time_zone="Europe/Berlin")["v"] == [
        datetime(2024, 7, 1, 10, tzinfo=UTC)
    ]


def test_the_last_row_determines_the_type(read, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 64)
    actual = read("a,b,c\n" + "1,1,01/02/2024\n" * 50 + "0.001,007,13/02/2024\n")
    assert (actual["a"][-1], actual["b"][0], actual["c"][0]) == (Decimal("0.001"), "1", date(2024, 2, 1))


def test_decimals_are_decimal128(tmp_path):
    (tmp_path / "a.csv").write_text("v\n2.55\n0.001\n")
    assert read_file(tmp_path / "a.csv").schema.field("v").type == pa.decimal128(38, 3)


def test_headers_become_unique_snake_case_names(read):
    header = "CustomerID,Unit Price (€),HTTPStatus,Größe,名前,नाम,userIDs,xmin,Name,name,name_2,,#"
    assert list(read(header + "\n" + ",".join("x" * 13) + "\n")) == [
        *("customer_id", "unit_price", "http_status", "größe", "名前", "नाम", "user_ids", "xmin_2"),
        *("name_3", "name", "name_2", "unnamed", "unnamed_2"),
    ]


def test_mistyped_options(read_error):
    assert "Did you mean 'encoding'?" in read_error("a\n1\n", encodng="utf-8")
    assert "Did you mean 'bigint'?" in read_error("a\n1\n", types={"a": "bignt"})
    assert "Did you mean 'price'?" in read_error("price\n1\n", types={"prize": "text"})
    assert "no encoding 'rot13'" in read_error("a\n1\n", encoding="rot13")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$20.00", "$1,878.47", "0", "N/A"], ["20", "1878.47", "0", None]),
        (["-$5", "$-5", "($5.50)", " $ (5.50) ", "$.5"], ["-5", "-5", "-5.5", "-5.5", "0.5"]),
        (["12,50 €", "-1.200,00\u00a0€", "3€"], ["12.5", "-1200", "3"]),
        (["CHF 1'234.50", "2.50 CHF"], ["1234.5", "2.5"]),
        (["R$ 1.234,56"], ["1234.56"]),
        (["kr. 12,50"], ["12.5"]),
    ],
)
def test_amounts_of_one_currency(read, cells, expected):
    assert read(format_csv(*cells))["v"] == cells
    assert read(format_csv(*cells), types={"v": "numeric"})["v"] == [x and Decimal(x) for x in expected]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$1", "$2", "€3"], "line 4, column v: '€3' is in €"),
        (["$1", "US$2"], "is in US$"),
        (["$1", "$"], "line 3"),
        (["$1", "$2 €"], "line 3"),
        (["$1", "-$-2"], "line 3"),
        (["$1.5M"], "does not fit"),
        (["5 MIO"], "does not fit"),
        (["1.234 €"], 'decimal="."'),
    ],
)
def test_other_amounts_are_refused(read_error, cells, message):
    assert message in read_error(format_csv(*cells), types={"v": "numeric"})


def test_an_arrow_stream_has_no_infinite_date(read, read_error):
    content, types = format_csv("2024-01-01", "infinity"), {"v": "date"}
    assert "line 3, column v: 'infinity'" in read_error(content, types=types)
    assert read(content, types=types, null="infinity")["v"] == [date(2024, 1, 1), None]


def test_integer_shortcut_implies_the_pattern():
    cells = ["0", "7", "10", "00", "07", "-1", "+1", "1.0", "1e3", "0x1", "1 1", "9" * 18, "9" * 19, "٣"]
    accepted = [cell for cell in cells if numbers.INTEGER.shortcut(pa.array(["", "1", cell])[1:])]
    assert accepted == ["0", "7", "10", "9" * 18]
    assert all(map(numbers.INTEGER.regex.fullmatch, accepted))
