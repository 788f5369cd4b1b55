import csv
import gzip
import io
import random
import re
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podsteps.sources.files.formats import decoding, delimited
from podsteps.sources.files.formats.byte_masks import find_standard_rows_end
from podsteps.sources.files.formats.csv_syntax import LINE_END, CsvSyntax

EXPECTED = {"item": ["tea", "cake, large"], "price": [Decimal("2.5"), Decimal("1300.75")]}


@pytest.mark.parametrize(
    "content",
    [
        'item,price\ntea,2.5\n"cake, large",1300.75',
        '\ufeffitem,price\r\ntea,2.5\r\n"cake, large",1300.75\r\n',
        'item,price\rtea,2.5\r"cake, large",1300.75\r',
        "item;price\ntea;2,5\ncake, large;1.300,75\n",
        "item;price\ntea;2,5\ncake, large;1\u00a0300,75\n",
        "item\tprice\ntea\t2.5\ncake, large\t1,300.75\n",
        "item|price\ntea|2.5\ncake, large|1300.75\n",
        "sep=;\nitem;price\ntea;2,5\ncake, large;1300,75\n",
        '"Item","Price "\n"tea","2.5"\n"cake, large","1,300.75"\n',
        "item; price\ntea; 2,5\ncake, large; 1300,75\n",
        'item,price,\ntea,2.5,\n"cake, large",1300.75,\n',
        '\n\nitem,price\n\ntea,2.5\n  \n,\n"cake, large",1300.75\n,,,\n\n',
        'Sales for March\nitem,price\ntea,2.5\n"cake, large",1300.75\n',
        'Sales,\n,\nitem,price\ntea,2.5\n"cake, large",1300.75\n',
        "Sales, by item\nExported today\n\nitem;price\ntea;2,5\ncake, large;1300,75\n",
        'Sales, March 2024\n\nitem,price\ntea,2.5\n"cake, large",1300.75\n',
        'Sales, by item, March\nitem,price\ntea,2.5\n"cake, large",1300.75\n',
        '# Exported\n# at 10:00\nitem,price\ntea,2.5\n"cake, large",1300.75\n',
        'item,price\ntea,2.5,\n"cake, large",1300.75,\n',
        'item,price,\ntea,2.5\n"cake, large",1300.75\n',
        'item,price\r\ntea,2.5\r\n"cake, large",1300.75\r\n\x1a',
    ],
)
def test_csv_dialects_produce_the_same_table(read, content):
    assert read(content) == EXPECTED


def test_metadata_rows_above_the_header_are_skipped(read):
    assert read("Exported,2024-01-01\nBy,me\n\na,b,c\n1,2,3\n") == {"a": [1], "b": [2], "c": [3]}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("price\n2,50\n3\n", {"price": [Decimal("2.5"), 3]}),
        ("name\n\nAda\nBo\n", {"name": ["Ada", "Bo"]}),
        (",a\n0,x\n", {"unnamed": [0], "a": ["x"]}),
        ("item;price, net\ntea;2,5\n", {"item": ["tea"], "price_net": [Decimal("2.5")]}),
        ('n,"a;b"\n1,"x;y"\n', {"n": [1], "a_b": ["x;y"]}),
        ("People\nland,2023\nDE,84\n", {"land": ["DE"], "2023": [84]}),
        ("land,1/22/20\nDE,84\n", {"land": ["DE"], "1_22_20": [84]}),
        ("0,1\n5,6\n", {"0": [5], "1": [6]}),
        ("People\na,b,c\nx,y,z\n", {"a": ["x"], "b": ["y"], "c": ["z"]}),
        ("# of items\nn/a\n2\n", {"of_items": ["n/a", "2"]}),
        ("#,name\n1,x\n", {"unnamed": [1], "name": ["x"]}),
        ("#id,n\nx,n/a\ny,2\n", {"id": ["x", "y"], "n": ["n/a", "2"]}),
        ("a,b\nx,n/a\ny,2\n", {"a": ["x", "y"], "b": ["n/a", "2"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("a,b", {"a": [], "b": []}),
        ("", {}),
        ('size,n\n5" pipe,1\n6" pipe,2\n', {"size": ['5" pipe', '6" pipe'], "n": [1, 2]}),
        ('a,b\n1,""\n2,3\n', {"a": [1, 2], "b": ["", "3"]}),
        ('"a","b"\n"1",""\n"2","3"\n', {"a": [1, 2], "b": [None, 3]}),
    ],
)
def test_unusual_layouts(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('a,b\n"x\ny",1\n\n2\n', "line 5: the row has 1 fields"),
        ("a,b\n1,2\n3,4\n\nx,y,z\n5,6,7\n", "set `header_line`"),
        ("a\nx,y,z\n", "line 2: the row has 3 fields"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 fields"),
        ("name\nSmith, John\nDoe, Jane\n", "line 2: the row has 2 fields"),
        ('a,b\n1,x\n2,"open\n3,y\n', "line 3: a quoted field"),
        ('a,b\n1,"open\n2,"shut"\n3,z\n', "line 2: a quoted field"),
        ('a,b\n1,"Big" Joe\n', 'quote=""'),
        ("item,n\ntea,1\ncake,2\nTotal,3\n", "line 4: the last row"),
        ("item,weight,price\n,kg,$\ntea,1,2.50\n", "line 2: this line looks like units"),
        ("width,height\ncm,cm\n1,2\n3,4\n", "line 2: this line looks like units"),
        ("1,2.5,x\n2,3.5,y\n", "header_line=0"),
        ("2024-01-01,x\n2024-01-02,y\n", "header_line=0"),
        ("Report,Sales\nDate,2024-03-01\n\nitem,n\ntea,2\n", "header_line=1 or 4"),
        ("Sales, March\nitem,n\ntea,2\n", "header_line=1 or 2"),
        ("People, March\n\nname,city\nAda,London\n", "header_line=1 or 3"),
        ("People,\nname,city\nAda,London\n", "header_line=1 or 2"),
        ("Sales,,\nitem,1,2\ntea,5,6\n", "header_line=1 or 2"),
        ("Who,,What,\nid,name,item,n\n1,a,b,2\n", "header_line=1 or 2"),
        (
            "a,b\n1,x\n2,é\n".encode("cp1252"),
            "line 3: the file is not utf-8 text. Set `encoding`",
        ),
        ("a,b\n1,2\n".encode("utf-16-le"), "`encoding`"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "corrupt or truncated"),
        (",".join(f"c{n}" for n in range(1601)) + "\n", "1,600 columns"),
    ],
)
def test_errors_name_the_file_and_the_cause(read_error, content, expected):
    message = read_error(content)
    assert expected in message
    assert "a.csv" in message


def test_options_resolve_rejected_input(read):
    assert read('a,b\n1,"Big" Joe\n', quote="")["b"] == ['"Big" Joe']
    assert read("a\né\n".encode("cp1252"), encoding="cp1252") == {"a": ["é"]}
    assert read("a\né\n".encode("utf-16"), encoding="utf-16") == {"a": ["é"]}
    assert read("id,n\n1,1\nTotal,1\n", totals="drop") == {"id": [1], "n": [1]}
    assert read("id,n\n1,1\nTotal,1\n", totals="keep")["id"] == ["1", "Total"]
    assert read("x,y\na,b\n1,2\n", header_line=2) == {"a": [1], "b": [2]}
    assert read("a,b\n?,?\n1,2\n", header_line=1) == {"a": ["?", "1"], "b": ["?", "2"]}
    assert read("1;x\n2;y\n", header_line=0) == {"column_1": [1, 2], "column_2": ["x", "y"]}
    assert read("name\nSmith, John\n", separator=";") == {"name": ["Smith, John"]}
    assert read(gzip.compress(b"a\n1\n"), "a.csv.gz") == {"a": [1]}


@pytest.mark.parametrize("chunk_bytes", range(7, 14))
def test_block_boundaries_do_not_change_the_rows(read, read_error, monkeypatch, chunk_bytes):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", chunk_bytes)
    content = "a,b\r\n" + '1,"é\r\n""x"""\r\n\r\n' * 9
    assert read(content) == {"a": [1] * 9, "b": ['é\r\n"x"'] * 9}
    assert "line 29:" in read_error(content + "2\r\n")


def test_a_cell_keeps_its_byte_order_mark_at_the_start_of_a_block(read, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 20)
    assert read("name,n\n" + "\ufeffx,1\n" * 9)["name"] == ["\ufeffx"] * 9


def test_quote_masks_agree_with_the_row_pattern():
    generator, accepted_count = random.Random(0), 0
    field = CsvSyntax(",", '"').build_field_pattern(has_spacing=False)
    rows_pattern = re.compile(f"(?:{field}(?:,{field})*+(?:{LINE_END}))*+".encode())
    cells = ["", "a", '"b"', '""', '"c,\r\n"', '"""d"""', f'"{"e" * 70}\n"'] * 9 + ['f"', '"g"h', '"i']
    for _ in range(2000):
        text = "".join(
            generator.choice(cells) + generator.choice([",", ",", "\n", "\r\n", "\r"])
            for _ in range(generator.randrange(30))
        )
        data = f"{text}\n".encode()
        if end := find_standard_rows_end(data, len(data), ",", '"'):
            assert end == rows_pattern.match(data).end(), data
            accepted_count += 1
    assert 1000 < accepted_count < 1800


@pytest.mark.parametrize("chunk_bytes", range(4, 9))
def test_invalid_utf8_in_a_later_block_is_located(read_error, monkeypatch, chunk_bytes):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", chunk_bytes)
    for ending in (b"\xff\n", b"x\xc3"):
        assert "line 12: the file is not utf-8" in read_error(("a\n" + "é語x\n" * 10).encode() + ending)


def test_a_row_over_the_size_limit_is_rejected(read_error, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_FIELD_BYTES", 100)
    assert "line 2: the row is longer than 32 MiB" in read_error('a,b\n1,"' + "x\n" * 100)


def test_a_field_of_a_megabyte(read):
    assert read(f'a,b\n1,"{"x" * 2**20}"\n2,y\n')["b"] == ["x" * 2**20, "y"]


def test_a_wide_header_with_long_names(read):
    names = [f"{number} {'how ' * 100}" for number in range(400)]
    assert len(read(",".join(names) + "\n" + ",".join("x" * 400) + "\n")) == 400


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("option", [None, "cp1252"])
def test_a_byte_order_mark_sets_the_encoding(read, encoding, option):
    content = "\ufeffname\tqty\r\nZoë\t2\r\n".encode(encoding)
    assert read(content, "a.txt", encoding=option) == {"name": ["Zoë"], "qty": [2]}
    assert read('\ufeff{"name": "Zoë"}'.encode(encoding), "a.json", encoding=option) == {"name": ["Zoë"]}


@pytest.mark.parametrize("encoding", ["cp850", "cp037", "latin-1", "utf-8-sig", "utf-16-be", "utf-32"])
def test_encoding_accepts_python_codecs(read, encoding):
    assert read("name\nZoë\n".encode(encoding), encoding=encoding) == {"name": ["Zoë"]}


def test_truncated_utf_16_is_rejected(read_error):
    assert "not utf-16-le text" in read_error("\ufeffa\n1\n".encode("utf-16-le")[:-1])


def test_spaces_before_quoted_fields(read):
    content = 'id, "name, full", note\n1, "Lee, Ann",  "a, ""b"""\n2, " x\ny", \n3, Bo, ""\n'
    assert read(content) == {
        "id": [1, 2, 3],
        "name_full": ["Lee, Ann", " x\ny", "Bo"],
        "note": ['a, "b"', None, ""],
    }


def test_an_escape_character(read, read_error):
    content = 'id|title|n\n1|"a \\"big\\" one"|\\N\n2|x\\|y\\\nz|5\n3|C:\\temp\\\\|6\n'
    assert r'escape="\\"' in read_error(content)
    assert read(content, escape="\\") == {
        "id": [1, 2, 3],
        "title": ['a "big" one', "x|y\nz", "C:\\temp\\"],
        "n": [None, 5, 6],
    }
    assert "line 6: the row has 1 fields" in read_error(content + "4\n", escape="\\")
    assert read('a\n"x""y"\n', escape='"') == {"a": ['x"y']}
    assert "cannot be the escape character" in read_error("a\n1\n", escape=",")


def test_short_rows_pads_with_nulls(read, read_error):
    content = 'day;n;note\nmon;3;x\n"tu\ne";4\n\nwed\nthu;6;y\n'
    assert 'short_rows="pad"' in read_error(content)
    assert read(content, short_rows="pad") == {
        "day": ["mon", "tu\ne", "wed", "thu"],
        "n": [3, 4, None, 6],
        "note": ["x", None, None, "y"],
    }
    assert "line 8: the row has 4 fields" in read_error(content + "a;1;b;c\n", short_rows="pad")
    assert read("1\n2,3\n", short_rows="pad", header_line=0) == {"column_1": [1, 2], "column_2": [None, 3]}


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.lists(st.text('x,"\\ \n', max_size=4).map("x{}".format), min_size=1, max_size=3)),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE]),
    doublequote=st.booleans(),
)
def test_escaped_and_short_rows_round_trip(read, rows, quoting, doublequote):
    content = io.StringIO()
    csv.writer(content, escapechar="\\", quoting=quoting, doublequote=doublequote).writerows(["abc", *rows])
    result = read(content.getvalue(), escape="\\", short_rows="pad", header_line=1)
    assert list(zip(*result.values(), strict=True)) == [(*row, None, None)[:3] for row in rows]


def test_rows_after_many_blank_lines_are_read(read):
    assert read("\n" * 500 + "a,b\n1,2\n") == {"a": [1], "b": [2]}
