import json
import random
from decimal import Decimal

import pytest

from podsteps.sources.files.formats import decoding, json_scanner

ROWS = {
    "id": [1, 2],
    "price": [Decimal("0.1234567890123456789012"), Decimal(12345)],
    "code": ["007", "2024-01-01"],
}
FIRST = '{"id": 1, "price": 0.1234567890123456789012, "code": "007"}'
SECOND = '{"code": "2024-01-01", "id": 2, "price": 12345}'


@pytest.mark.parametrize("chunk_bytes", [5, 1000])
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    "content", [f"[{FIRST},\n {SECOND}]", f"{FIRST}\n{SECOND}\n", f"\ufeff{FIRST}\r\n\r\n{SECOND}"]
)
def test_arrays_and_lines(read, monkeypatch, content, name, chunk_bytes):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", chunk_bytes)
    assert read(content, name) == ROWS


def test_one_object_is_one_row(read):
    content = '{"a": {"bC": 1, "d": {"e": ""}}, "list": [1.10, {"x": null}], "none": null}'
    assert read(content, "a.json") == {
        "a_b_c": [1],
        "a_d_e": [""],
        "list": ['[1.10,{"x":null}]'],
        "none": [None],
    }


def test_a_null_object_leaves_no_column(read):
    assert read('[{"a": null}, {"a": {"b": 1}}]', "a.json") == {"a_b": [None, 1]}


def test_mixed_types_are_read_losslessly(read):
    content = (
        '{"a": 1.50, "b": "x", "c": 1, "d": 123456789012345678901}\n{"a": "n/a", "b": [1], "c": {"k": 2}}\n'
    )
    assert read(content, "a.jsonl") == {
        "a": ["1.50", "n/a"],
        "b": ['"x"', "[1]"],
        "c": [1, None],
        "c_k": [None, 2],
        "d": [123456789012345678901, None],
    }


def test_an_object_declared_as_jsonb_is_not_flattened(read):
    assert read('{"m": {"17": 1}}', "a.json", types={"m": "jsonb"}) == {"m": ['{"17":1}']}


@pytest.mark.parametrize(
    ("second_line", "expected"),
    [
        ('{"a": }', "not valid JSON"),
        ('{"a": 1, "a": 2}', "key 'a' twice"),
        ('{"a": 1, "a": 2, "b": "\\u003a"}', "key 'a' twice"),
        ('{"a": "\\ud800"}', "surrogate"),
        ('{"b": 1e999999999999}', "more digits"),
        ('{"a":' * 150 + "1" + "}" * 150, "100 levels deep"),
        ('{"a":' + "[" * 100_000, "100 levels deep"),
    ],
    ids=range(7),
)
def test_errors_name_the_line(read_error, second_line, expected):
    message = read_error(f'{{"a": "x"}}\n{second_line}\n', "a.jsonl")
    assert "a.jsonl, line 2" in message
    assert expected in message


@pytest.mark.parametrize("content", ['[{"a": 1}', '[{"a": 1},', '{"a": "x', "["])
def test_a_truncated_file_is_rejected(read_error, content):
    assert "not valid JSON" in read_error(content, "a.json")


def test_a_record_over_the_size_limit_is_rejected(read_error, monkeypatch):
    monkeypatch.setattr(decoding, "CHUNK_BYTES", 20)
    monkeypatch.setattr(json_scanner, "MAX_FIELD_BYTES", 100)
    assert "line 1: the record is longer than 32 MiB" in read_error(f'{{"a": {[1] * 100}}}', "a.json")


LAYOUTS = {
    "lines": ("a.jsonl", "", "\n", "", {}),
    "array": ("a.json", "[", ",\n", "]", {}),
    "envelope": ("a.json", '{"meta": [{}], "data": [', ",\n", '], "links": [{}]}', {"at": "data"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ('{"a": }', "not valid JSON"),
        ('{"b": [{"c": 1, "\\u0063": 2}]}', "key 'c' twice"),
        ('{"a": "\\ud800"}', "'a' contains an unpaired"),
        ('{"b": ["\\ud800"]}', "'b' contains an unpaired"),
        ('{"b":' + "[" * 100 + "]" * 100 + "}", "100 levels deep"),
        ('{"b": [' + "1" * 5000 + "]}", "5000 digits"),
    ],
    ids=range(6),
)
def test_an_error_among_many_records_names_its_line(read_error, layout, record, expected):
    name, prefix, separator, suffix, options = LAYOUTS[layout]
    records = ['{"a": "é"}'] * 3000
    records[2500] = record
    message = read_error(prefix + separator.join(records) + suffix, name, **options)
    assert "line 2501: " in message
    assert expected in message


def test_the_first_of_two_errors_is_reported(read_error):
    records = ['{"a": 1}'] * 3000 + ['{"a": 1, "a": 2}'] + ['{"a": 1}'] * 30_000 + ['{"a": }']
    assert "line 3001: an object has the key 'a' twice" in read_error(f"[{',\n'.join(records)}]", "a.json")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("indent", [None, 3])
def test_strings_may_contain_json_syntax(read, layout, indent):
    name, prefix, separator, suffix, options = LAYOUTS[layout]
    generator = random.Random(1)
    strings = ["".join(generator.choices('"\\{}[]:, \né😀u', k=generator.randrange(8))) for _ in range(2000)]
    records = [
        json.dumps({"a": {"b\\": text}, "c": [{text: text}]}, indent=indent, ensure_ascii=index % 2 == 0)
        for index, text in enumerate(strings)
    ]
    assert read(prefix + separator.join(records) + suffix, name, **options) == {
        "a_b": strings,
        "c": [json.dumps([{text: text}], separators=(",", ":"), ensure_ascii=False) for text in strings],
    }


def test_whitespace_and_escapes_do_not_change_keys_or_values(read):
    content = '{ "a"\t:   -0 , "b" :\t"\\u0078" }\n{"\\u0061":1.50\t,"b":-0}\n  7\n'
    assert read(content, "a.jsonl") == {
        "a": [Decimal(0), Decimal("1.50"), None],
        "b": ["x", "0", None],
        "value": [None, None, 7],
    }


def test_records_longer_than_a_batch_keep_their_order(read):
    texts = ["a", "é\n" * 300_000, "b", "c" * 2_000_000, "d"]
    assert read("\n".join(json.dumps({"t": text}) for text in texts), "a.jsonl") == {"t": texts}
