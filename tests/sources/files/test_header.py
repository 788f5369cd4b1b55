"""Titles, repeated headers and footers: no data row is dropped, and each skipped line is reported."""

import random

import pytest

from podsteps.errors import PermanentError
from podsteps.sources.files.formats import decoding


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (",first,last\r\r\nx,Ann,Lee\r\r\ny,Bob,Kim\r\r\n", ["x", "y"]),
        ("Staff\n\nname,city\nAnn,Paris\n", ["Ann"]),
        ("Staff,\n,\nname,city\nAnn,Paris\n", ["Ann"]),
        ("# Staff\n# March\nname,city\nAnn,Paris\n", ["Ann"]),
        ("Account:,12\nOwner,Ann\n\nitem,qty,price\ntea,1,2\n", ["tea"]),
        ("Sales\n\nitem, qty\ntea, 2\n", ["tea"]),
        ("Sales\nitem,qty\ntea,NA\ncake,$3\n", ["tea", "cake"]),
        ("Sales\n\nitem,qty\n", []),
        ("Staff\r\r\n\r\r\nname,city\r\r\nAnn,Paris\r\r\n", ["Ann"]),
        ("# Staff\n# name,city\nAnn,Paris\n", ["Ann"]),
        ("# of items,name\nsome,tea\n2,cake\n", ["some", "2"]),
        ("size,10%,20%\nS,1,2\n", ["S"]),
        ("id,first,last\n,Ann,Lee\n2,Bob,Kim\n", [None, 2]),
        ("a,b\nNA,NULL\n1,2\n", [None, 1]),
    ],
)
def test_the_first_column_keeps_every_row(read, content, expected):
    assert next(iter(read(content).values())) == expected


@pytest.mark.parametrize(
    "content",
    [
        "name,city,\nAnn,Paris,\nDi,Bonn,\nEd,Graz,\n\nBob,Rome,vip\nCy,Oslo,\n",
        "name,,\nAnn,,\nDi,,\n\nBob,Rome,vip\nCy,Oslo,new\n",
        "name,city\nAnn,Paris\n\nitem,qty,price\ntea,1,2\n",
        "name\nAnn\nDi\n\nitem,qty\ntea,1\n",
        ",v\n\nx,unknown\ny,2\nz,3\n",
        "# Sales, March\n# By shop, item\nitem,qty\ntea,2\n",
        "Full name\nSmith,John\nDoe,Jane\n",
        "Product code\n\nABC\n123\n456\n",
        "Staff list\nMarch\nname;city\nAnn;Paris\n",
        "Staff list,\nMarch,\nname,city\nAnn,Paris\n",
        "id,Do you cycle?,Town\n,Response,Response\n101,Yes,Leeds\n102,No,York\n",
        "day,q1,q2\nStart date,Your age,Your town\n2024-01-01,31,York\n",
    ],
)
def test_an_ambiguous_header_is_rejected(read_error, content):
    assert "header_line" in read_error(content)


def test_random_text_tables_lose_no_row(read):
    generator, loaded_count = random.Random(1), 0
    for _ in range(400):
        width = generator.randint(2, 4)
        header = ["name", "city", *generator.choices(["note", ""], k=width - 2)]
        rows = [
            [f"Row {letter}", *generator.choices(["", "Oslo", "New York"], k=width - 1)]
            for letter in "abcdef"
        ]
        lines = [",".join(row) + generator.choice(["\n", "\n", "\n\n", "\r\r\n"]) for row in [header, *rows]]
        try:
            assert read("".join(lines))["name"] == [row[0] for row in rows]
            loaded_count += 1
        except PermanentError as error:
            assert "header_line" in str(error)
    assert loaded_count > 200


@pytest.mark.parametrize("header_line", [None, 4])
def test_skipped_lines_are_reported(read, capsys, header_line):
    read("Sales for March\nAll shops\n\nitem,qty\ntea,2\n", header_line=header_line)
    expected = "a.csv: skipped lines 1 to 2 above the header on line 4: 'Sales for March All shops'.\n"
    assert capsys.readouterr().err.endswith(expected)
    read("\nitem,qty\ntea,2\n")
    assert not capsys.readouterr().err


def test_a_declared_marker_in_the_first_row_is_not_a_unit(read):
    assert read("a,b\n-,?\n1,2\n", null=["-", "?"]) == {"a": [None, 1], "b": [None, 2]}


@pytest.mark.parametrize("header", ["id,qty", '"id","qty"', "\ufeffid,qty", '\ufeff"id","qty"', "id, qty"])
def test_a_repeated_header_is_skipped(read, capsys, header):
    assert read(f"{header}\n1,2\n{header}\n2,3\n") == {"id": [1, 2], "qty": [2, 3]}
    assert "skipped a repeated header on line 3." in capsys.readouterr().err


def test_rows_that_only_resemble_the_header(read, read_error):
    assert read("key,value\nkey,x\n") == {"key": ["key"], "value": ["x"]}
    assert "line 3: the header is repeated in another order" in read_error("id,qty\n1,2\nqty,id\n3,2\n")
    assert "line 3: 'word' may be a repeated header" in read_error("word\ntea\nword\n")
    assert read("word\ntea\nword\n", header_line=1) == {"word": ["tea", "word"]}


@pytest.mark.parametrize("chunk_bytes", [16, 1024])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,5\nExported on Monday,\n",
        "Total,$5\n",
        "Subtotal,5\nGrand total,5\n\nExported,2024-03-01\n",
        "Exported on Monday,\n",
    ],
)
def test_a_footer_requires_the_totals_option(read, read_error, monkeypatch, capsys, footer, chunk_bytes):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", chunk_bytes)
    content = "id,qty\n" + "1,2\n" * 30 + footer
    assert "line 32" in (message := read_error(content))
    assert 'totals="drop"' in message
    assert read(content, totals="drop") == {"id": [1] * 30, "qty": [2] * 30}
    assert "dropped the footer from line 32 on" in capsys.readouterr().err
    assert len(read(content, totals="keep")["id"]) > 30


def test_totals_above_a_repeated_header_are_rejected(read, read_error):
    content = "item,qty\ntea,2\nTotal,2\n" * 2
    assert "line 3: this row may be totals" in read_error(content, totals="drop")
    assert read(content, totals="keep")["qty"] == [2] * 4


def test_sparse_last_rows_are_data(read):
    assert read("item,qty\ntea,2\nsponge cake,\n")["item"] == ["tea", "sponge cake"]
    assert read("item,qty\nTotal,2\nShell,3\n")["item"] == ["Total", "Shell"]
