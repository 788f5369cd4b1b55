import json
import random

import msgspec
import pytest

from podsteps.sources.files.chunks import InvalidInputError
from podsteps.sources.files.formats import json_scanner
from podsteps.sources.files.formats.json_scanner import JsonScanner

RECORDS = '[{"n": 1}, {"n": 2}]'


def scan_records(text, at, block_size=1000, **options):
    blocks = (text[start : start + block_size] for start in range(0, len(text), block_size))
    batches = JsonScanner(blocks).iter_batches(is_jsonl=False, at=at, **options)
    return msgspec.json.Decoder().decode_lines(b"".join(batch.create_index().data for batch in batches))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(
    ("content", "at"),
    [
        (f'{{"meta": {{"data": [9], "s": "]}}\\""}}, "data": {RECORDS}, "count": 2}}', "data"),
        (f'{{"a": [0, {{"b": {RECORDS}}}, 0]}}', "a.1.b"),
        (f'[{{"page": 1}}, {RECORDS}]', "-1"),
        ('[{"data": [{"n": 1}]}, {"data": [{"n": 2}]}]', "data"),
        (f'{{"a.b": {{"0": {RECORDS}}}}}', r"a\.b.0"),
        (f'{{"d\\u0061ta": {RECORDS}}}', "data"),
        ('{"data": [{"n": 1}]}\n{"data": []}\n{"data": null}\n{"data": [{"n": 2}]}\n', "data"),
    ],
)
def test_records_are_read_at_the_path(read, name, content, at):
    assert read(content, name, at=at) == {"n": [1, 2]}


def test_an_object_in_json_lines_is_one_record(read):
    assert read('{"after": {"n": 1}}\n{"after": {"n": 2}}\n', "a.jsonl", at="after") == {"n": [1, 2]}


@pytest.mark.parametrize(
    ("content", "at", "message"),
    [
        ('{"rows": [], "n": 0}', "data", "'data' is not in an object with the keys ['rows', 'n']"),
        ('{"data": null}', "data.items", "'items' is not in null"),
        ('{"data": [1]}\n{"error": "quota"}', "data", 'line 2: at="data" was not found'),
        (RECORDS, "data", "'data' is not in an object"),
        ("[]", "data", "no envelope"),
        ('{"data": [1]}', "data.n", "'n' is not in a list"),
        ("[[1]]", "1", "'1' is not in a list of length 1"),
        ("[[1]]", "-2", "'-2' is not in a list of length 1"),
        (" \n", "data", "the file is empty"),
        ("", "data", "the file is empty"),
        ('{"data": {"items": [1]}}', "data", "is an object with the keys ['items'], and not a list"),
        ('{"data": "quota"}', "data", "is text, and not a list"),
        ('{"data": [1], "data": [2]}', "data", "key 'data' twice"),
        ('{"data": [1]', "data", "not valid JSON"),
        ('{"data": [1],', "data", "not valid JSON"),
        ('{"data":', "data", "not valid JSON"),
        ('{"data" [1]}', "data", "not valid JSON"),
        ('{"data": [1],\n"meta": [1,\n{"a": }]}', "data", "line 3: this is not valid JSON"),
        ('{"meta": ' + "[" * 500, "data", "100 levels deep"),
    ],
    ids=range(19),
)
def test_a_path_without_records_is_an_error(read_error, content, at, message):
    assert message in read_error(content, "a.json", at=at)


@pytest.mark.parametrize(
    ("content", "at"),
    [
        ('{"data": [1], "has_more": true}', "data"),
        ('{"data": [1], "meta": {"pagination": {"total": 2}}}', "data"),
        ('{"links": [{"rel": "next", "href": "/2"}], "data": [1]}', "data"),
        ('[{"pages": 2}, [1]]', "-1"),
    ],
)
def test_a_response_with_further_pages_is_rejected_unlike_a_saved_page(read, content, at):
    with pytest.raises(InvalidInputError, match="there are more records"):
        scan_records(content, at, is_response=True)
    assert read(content, "a.json", at=at) == {"value": [1]}


def test_a_failed_response_is_not_zero_rows():
    with pytest.raises(InvalidInputError, match="'errors' reports a failure"):
        scan_records('{"data": null, "errors": [{"message": "timeout"}]}', "data", is_response=True)


def test_a_complete_response_is_accepted():
    items = [{"n": number} for number in range(2000)]
    response = json.dumps({"data": items, "total": 2000, "next": None, "seconds": 0.5})
    assert scan_records(response, "data", is_response=True) == items


def test_an_error_names_the_line_of_the_record(read_error):
    content = '{"pages": [\n[],\n[\n{"n": "1"},\n{"n": "x"}]]}'
    assert "line 5" in read_error(content, "a.json", at="pages.-1", types={"n": "bigint"})


@pytest.mark.parametrize("at", ["pages.1.0", "pages.-1.-2"])
def test_an_envelope_may_exceed_the_record_limit(monkeypatch, at):
    monkeypatch.setattr(json_scanner, "MAX_FIELD_BYTES", 100)
    records = [{"n": number} for number in range(200)]
    envelope = {"before": {"a": records}, "pages": [[records], [records, []]], "after": records}
    assert scan_records(json.dumps(envelope), at, block_size=20) == records


def test_block_boundaries_do_not_change_the_records():
    generator = random.Random(1)
    for _ in range(200):
        records = [{"n": generator.randrange(10**9), "s": 'é"]'} for _ in range(generator.randrange(4))]
        envelope, keys = records, []
        for _ in range(generator.randint(1, 4)):
            siblings = generator.choices([None, 12345, "}", [[], {"k1": [1]}]], k=3)
            siblings[index := generator.randrange(3)] = envelope
            key = generator.choice([f"k{index}", index, index - 3])
            envelope = {f"k{i}": v for i, v in enumerate(siblings)} if isinstance(key, str) else siblings
            keys.insert(0, str(key))
        text = json.dumps(envelope, indent=generator.choice([None, 1]), ensure_ascii=False) * 2
        assert scan_records(text, ".".join(keys), generator.randint(1, 60)) == records * 2
