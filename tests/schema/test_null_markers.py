from contextlib import closing
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from podsteps.schema.values.nulls import NULL_MARKERS
from podsteps.sources.files import read_file
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.formats import decoding
from podsteps.sources.files.options import ReadOptions


@pytest.mark.parametrize("marker", [*NULL_MARKERS, " NA ", '"NA"'])
@pytest.mark.parametrize(
    ("cell", "expected"),
    [("7", 7), ("2,5", Decimal("2.5")), ("25.3.2024", date(2024, 3, 25)), ("TRUE", True)],
)
def test_a_marker_among_typed_values_is_null(read, marker, cell, expected):
    assert read(f"n;v\n1;{marker}\n2;{cell}\n")["v"] == [None, expected]


@pytest.mark.parametrize("chunk_bytes", [8, 1024])
def test_a_marker_in_a_text_column_stays_text(read, monkeypatch, chunk_bytes):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", chunk_bytes)
    content = "a,b,c\n1,NA,NA\nNA,-,NA\nx,NO,NA\n"
    expected = {"a": ["1", "NA", "x"], "b": ["NA", "-", "NO"], "c": ["NA"] * 3}
    assert read(content, null="-", header_line=1) == expected
    assert read("n,v\n1,NA\n2,5\n", types={"v": "text"})["v"] == ["NA", "5"]


def test_declared_markers(read):
    content = 'a,b,day,c,d\n2.5,1,2020-01-02,-999,1\n***,-999,0000-00-00,-999,""\n'
    assert read(content, null=["***", "-999", "0000-00-00", ""]) == {
        "a": [Decimal("2.5"), None],
        "b": [1, None],
        "day": [date(2020, 1, 2), None],
        "c": [None, None],
        "d": [1, None],
    }
    assert read('[{"v": -999}, {"v": 1}]', "a.json", null="-999") == {"v": [None, 1]}


def test_a_file_of_only_markers_takes_the_type_of_the_other_parts(tmp_path):
    (tmp_path / "a.csv").write_text("n,v\n1,N/A\n")
    assert read_file([tmp_path / "a.csv", pa.table({"v": [5]})]).read_all()["v"].to_pylist() == [None, 5]


def test_each_marker_is_counted_once(tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 16)
    (tmp_path / "a.csv").write_text("n,v,code\n" + "1,NA,NA\n2,,NO\nNULL,3,NL\n" * 5)
    with closing(Dataset(tmp_path / "a.csv", ReadOptions())) as data:
        data.infer_schema()
        for types, expected in [({"v": "bigint"}, 10), ({"v": "bigint"}, 10), ({"v": "text"}, 5)]:
            list(data.convert_batches({"n": "bigint", "code": "text", **types}, lambda batch: None))
            assert data.null_marker_count == expected


def test_markers_among_json_numbers(read):
    content = '{"a": 1, "b": 1e5, "c": "NA", "d": "NA"}\n{"a": "N/A", "b": "-", "c": "7", "d": null}\n'
    expected = {"a": [1, None], "b": [100000, None], "c": ["NA", "7"], "d": ["NA", None]}
    assert read(content, "a.jsonl", null="-") == expected
