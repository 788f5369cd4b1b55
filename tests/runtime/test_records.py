"""Steps that return, yield and take dictionaries as the rows of a table."""

import json
import typing
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import nan
from types import MappingProxyType
from typing import Any, TypedDict
from uuid import UUID

import pandas as pd
import pendulum
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podsteps import Connection, PermanentError, Records, Secret
from podsteps.protocol import Call
from podsteps.runtime import records
from podsteps.runtime.store import Store
from podsteps.runtime.values import decode_argument, encode_result
from podsteps.schema.empty_files import get_empty_file
from podsteps.sources.files import read_file
from podsteps.sources.records import to_table
from podsteps.warehouse import load

ROWS = [{"id": 1, "name": "a"}, {"id": 2, "name": None}, {"id": 3}]
IMPORTS = "from collections.abc import Iterator\nfrom podsteps import Records, Secret, Skip\n"


class Order(TypedDict):
    id: int


type Orders = Records
type Page = list[Order]


@pytest.fixture
def round_trip(store):
    """Return a function that stores `result` as `returns`, and decodes it for a parameter of type `takes`."""

    def store_and_read(result, takes=pa.RecordBatchReader, returns=Records):
        return decode_argument(json.loads(json.dumps(encode_result(result, store, returns))), takes, store)

    return store_and_read


@pytest.fixture(params=[records.BATCH_BYTES, 1], ids=["one batch", "a batch per record"])
def any_batch_size(request, monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", request.param)


@pytest.mark.parametrize(
    "annotation",
    [
        Records,
        Orders,
        Records | None,
        Iterator[dict],
        Iterable[dict[str, Any]],
        Iterator[Mapping[str, object]],
        Iterator[Order],
        Generator[Order],
        typing.Generator[dict],
        Iterator[Page],
        Iterator[dict | list[dict]],
    ],
    ids=str,
)
def test_annotated_records_and_pages_become_a_table(round_trip, annotation):
    items = iter([ROWS[:1], [], MappingProxyType(ROWS[1]), (ROWS[2],)])
    assert round_trip(items, pa.Table, annotation).to_pydict() == {"id": [1, 2, 3], "name": ["a", None, None]}


@pytest.mark.parametrize("annotation", [Any, list[dict], list[Order], Iterable[dict], list[dict] | None])
def test_a_list_stays_json_without_the_records_annotation(store, annotation):
    assert encode_result(ROWS, store, annotation) == ROWS


@pytest.mark.parametrize("result", [ROWS, tuple(ROWS), dict(enumerate(ROWS)).values(), to_table(ROWS)])
def test_the_records_annotation_stores_any_iterable(round_trip, result):
    assert list(round_trip(result, Records, Orders)) == ROWS


def test_optional_records_may_be_none(round_trip):
    assert round_trip(None, Records | None, Records | None) is None


def test_a_step_returns_several_tables(round_trip):
    outputs = round_trip({"a": ROWS, "b": iter(ROWS), "c": []}, dict[str, Records], dict[str, Records])
    assert {name: list(rows) for name, rows in outputs.items()} == {"a": ROWS, "b": ROWS, "c": []}
    table, arguments = round_trip((ROWS, ROWS), Any, tuple[Records, list[dict]])
    assert (table.num_rows, arguments) == (3, ROWS)
    assert list(round_trip([ROWS, ROWS], Records, list[Records])) == ROWS * 2


@pytest.mark.parametrize("annotation", [Any, Iterator, typing.Iterator, Iterator[Any], Iterator[pa.Table]])
@pytest.mark.parametrize("result", [lambda: iter(ROWS), lambda: iter([ROWS]), lambda: iter([]), {}.values])
def test_unannotated_records_get_an_error_that_names_the_annotation(store, result, annotation):
    with pytest.raises(PermanentError, match="-> Records"):
        encode_result(result(), store, annotation)


def test_a_json_list_is_no_table(round_trip):
    with pytest.raises(PermanentError, match=r"got list.*-> Records"):
        round_trip(ROWS, pa.Table, list[dict])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "returned NoneType"),
        ({"data": ROWS}, "returned dict"),
        ("data/*.csv", "returned str"),
        ([ROWS, None], "Record 4 must be a dictionary, not NoneType"),
        ([[ROWS]], "Record 1 must be a dictionary, not list"),
        ([{"a": 1}, {2024: 1}], "2024 has a name that is not a string"),
        ([{"a": {None: 1}}], "a.None has a name that is not a string"),
        ([{"a": {"b": 1}}, {"a": {"b": "1"}}], "'a.b'"),
        ([{"a": True}, {"a": 1}], "'a'"),
        ([{"a": b"a"}, {"a": "a"}], "'a'"),
        ([{"a": 0.1}, {"a": Decimal("0.1")}], "'a'"),
        ([{"a": 2**53 + 1}, {"a": 0.5}], "'a'"),
        ([{"a": 10**76}], "77 digits"),
        ([{"a": Decimal("NaN")}], "NaN"),
        ([{"a": date(2024, 3, 1)}, {"a": datetime(2024, 3, 1, 12)}], "'a'"),
        ([{"a": datetime(2024, 3, 1, tzinfo=UTC)}, {"a": datetime(2024, 3, 1)}], "'a'"),
        ([{"a": UUID(int=1)}, {"a": bytes(16)}], "'a'"),
        ([{"a": object()}], "'a'"),
        ([{"a": [Secret("made-up-key")]}], "'a' holds a Secret"),
        ([{"a": Connection("shop", "postgresql://")}], "'a' holds a Connection"),
    ],
)
def test_invalid_records_are_refused(store, any_batch_size, result, message):
    with pytest.raises(PermanentError, match=message):
        encode_result(result, store, Records)


def test_a_record_that_contains_itself_is_refused(store):
    record = {}
    record["parent"] = record
    with pytest.raises(PermanentError, match="contains itself"):
        encode_result([record], store, Records)


def test_a_generator_may_modify_and_yield_the_same_objects(round_trip):
    def generate_pages():
        page = [record := {"tags": [], "owner": {}, "data": bytearray()}]
        for number in (1, 2):
            record["id"] = record["owner"]["id"] = number
            record["tags"].append(number)
            record["data"].append(number)
            yield page

    assert list(round_trip(generate_pages(), Records)) == [
        {"id": 1, "tags": [1], "owner": {"id": 1}, "data": b"\1"},
        {"id": 2, "tags": [1, 2], "owner": {"id": 2}, "data": b"\1\2"},
    ]


@pytest.mark.parametrize("record", [{"text": "x" * 2**20}, {"a": [{"b": bytes(2**20)}]}, {"a": [0] * 2**14}])
def test_large_records_are_converted_before_the_generator_ends(record):
    remaining = iter([record] * 100)
    assert len(next(records.convert_records(remaining))) <= 8
    assert len(list(remaining)) > 90


def test_a_parameter_gets_records_from_any_table_or_json_list(round_trip):
    rows = round_trip(pa.table({"id": [1, None]}), Iterable[dict])
    assert list(rows) == list(rows) == [{"id": 1}, {"id": None}]
    assert next(round_trip(ROWS, Iterator[Order])) == ROWS[0]
    assert round_trip([ROWS, ROWS], Records, returns=Any) == ROWS * 2
    assert list(round_trip([], Iterator[dict], returns=Any)) == []


def create_optional_fields(**fields):
    return st.fixed_dictionaries({}, optional={name: st.none() | value for name, value in fields.items()})


NUMBERS = st.integers(-(2**70), 2**70) | st.decimals(-1000, 1000, places=3) | st.decimals(0, 9, places=1)
MEMBERS = create_optional_fields(
    text=st.text(max_size=2), number=NUMBERS, uuid=st.uuids(), nulls=st.lists(st.none(), max_size=3)
)
RECORDS = create_optional_fields(
    number=NUMBERS, flag=st.booleans(), member=MEMBERS, members=st.lists(st.none() | MEMBERS, max_size=2)
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(rows=st.lists(RECORDS, max_size=6), batch_bytes=st.sampled_from([1, 1000, 10**6]))
def test_a_downstream_step_gets_the_records_that_were_yielded(tmp_path_factory, rows, batch_bytes):
    directory = tmp_path_factory.mktemp("store")
    store, rows = Store(str(directory), directory), [{"id": index} | row for index, row in enumerate(rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "BATCH_BYTES", batch_bytes)
        assert list(decode_argument(encode_result(rows, store, Records), Records, store)) == rows


@pytest.mark.usefixtures("any_batch_size")
class TestLoading:
    @pytest.fixture
    def load_records(self, round_trip, warehouse_url):
        return lambda rows, **options: load(round_trip(iter(rows)), "t", url=warehouse_url, **options)

    def test_values_and_late_fields_arrive_unchanged(self, load_records, query):
        values = {
            "price": Decimal("1234567890123456.78"),
            "big": 2**64 + 1,
            "sold_at": pendulum.datetime(2024, 3, 1, 12, 0, 0, 1, tz="Europe/Oslo"),
            "local_at": datetime(2024, 3, 1, 12),
            "day": date(2024, 3, 1),
            "opens_at": time(9, 30),
            "duration": timedelta(hours=25),
            "uuid": UUID(int=1),
            "data": b"\0\xff",
            "lines": [{"sku": "a", "note": None}, {"quantity": 2}],
        }
        earlier = {"id": 1, "price": 1, "big": 1, "sold_at": datetime(2024, 3, 1, tzinfo=UTC)}
        load_records([earlier, {"id": 2, "owner": {"name": "a"}} | values, {"id": 3, "owner": {"age": 4}}])
        expected = values | {"uuid": str(values["uuid"])}
        assert query(f"select {', '.join(values)} from t where id = 2") == [tuple(expected.values())]
        assert query("select price, owner_name, owner_age from t where id <> 2 order by id") == [
            (1, None, None),
            (None, None, 4),
        ]

    def test_nan_is_null_except_among_floats(self, load_records, query):
        rows = [(nan, nan, nan), ("a", Decimal("0.1"), 0.5), (nan, nan, nan)]
        load_records(dict(zip(("name", "price", "ratio"), row, strict=True)) for row in rows)
        assert query("select name, price::text, ratio::text from t order by ratio") == [
            ("a", "0.1", "0.5"),
            *[(None, None, "NaN")] * 2,
        ]

    @pytest.mark.parametrize("has_intermediate_step", [False, True])
    def test_a_partial_merge_keeps_omitted_fields(
        self, load_records, round_trip, query, has_intermediate_step
    ):
        load_records([{"id": number, "name": "old"} for number in (1, 2, 3)], mode="merge", key=["id"])
        rows = round_trip(ROWS, Records) if has_intermediate_step else ROWS
        load_records(rows, mode="merge", key=["id"], partial=True)
        assert query("table t order by id") == [(1, "a"), (2, None), (3, "old")]

    def test_no_records_delete_rows_only_on_request(self, load_records, query):
        assert load_records([], mode="merge", key=["id"]).rows == 0
        load_records(ROWS, mode="merge", key=["id"])
        assert load_records([[]], mode="merge", key=["id"]).rows == 0
        with pytest.raises(PermanentError, match="has no rows to load"):
            load_records([], mode="replace")
        load_records([], mode="partition", partition={"id": "1"})
        assert query("select id from t order by id") == [(2,), (3,)]
        load_records([], mode="replace", allow_empty=True)
        assert query("table t") == []


@pytest.mark.parametrize("table_type", [pd.DataFrame, Iterator[pd.DataFrame], Records])
@pytest.mark.parametrize("other_content", [None, "day,v\n1,2\n"])
def test_a_result_inherits_the_empty_file_of_an_input(
    store, tmp_path, warehouse_url, query, table_type, other_content
):
    def call_step(reference):
        step_store = Store(store.location, tmp_path)
        result = encode_result(decode_argument(reference, table_type, step_store), step_store, table_type)
        return decode_argument(result, pa.RecordBatchReader, Store(store.location, tmp_path))

    load(pa.table({"day": [1], "v": [1]}), "t", url=warehouse_url)
    (tmp_path / "empty.csv").touch()
    if other_content:
        (tmp_path / "other.csv").write_text(other_content)
    extracted = encode_result(read_file(f"{tmp_path}/*.csv"), store)
    with pytest.raises(PermanentError, match=r"empty\.csv is empty"):
        load(call_step(extracted), "t", url=warehouse_url, mode="partition", partition={"day": "1"})
    assert query("table t") == [(1, 1)]
    assert load(call_step(extracted), "t", url=warehouse_url, mode="append").rows == bool(other_content)


class TestProcess:
    def test_the_receipt_holds_no_value_of_a_record(self, run_step):
        source = "def step(key: Secret) -> Iterator[dict]:\n    yield {'url': f'/orders?key={key}'}"
        result = run_step(IMPORTS + source, Call("steps:step", {}, secrets={"key": "KEY"}), {"KEY": "s3cret"})
        assert (result.value["rows"], result.value["columns"]) == (1, ["url: string"])
        assert "s3cret" not in result.termination_message + result.log

    @pytest.mark.parametrize("record", ["{f'{key}': 1}", "{'a': {f'{key}': 1}}", "{f'{key}': [1, 'a']}"])
    def test_a_secret_in_a_field_name_is_refused_and_masked(self, run_step, stored_files, record):
        source = f"def step(key: Secret) -> Records:\n    return [{record}]"
        result = run_step(IMPORTS + source, Call("steps:step", {}, secrets={"key": "KEY"}), {"KEY": "s3cret"})
        assert (result.status, stored_files()) == ("refused", [])
        assert "s3cret" not in result.termination_message + result.log

    @pytest.mark.parametrize(("error", "status"), [("Skip", "skipped"), ("OSError", "failed")])
    def test_an_exception_discards_the_stored_batches(self, run_step, stored_files, error, status):
        source = f"def step() -> Records:\n    yield [{{'a': 'x' * 2**20}}] * 20\n    raise {error}('page 2')"
        result = run_step(IMPORTS + source)
        assert (result.status, stored_files()) == (status, [])
        assert "page 2" in result.message

    def test_a_list_that_is_too_large_for_json_names_the_annotation(self, run_step):
        result = run_step("def step() -> list[dict]:\n    return [{'a': 'x' * 1000}] * 300")
        assert result.status == "refused"
        assert "-> Records" in result.message

    def test_a_dataframe_inherits_the_empty_file_that_its_step_read(self, run_step, store, tmp_path):
        (tmp_path / "a.csv").touch()
        source = "from podsteps.sources.files import read_file\ndef step(path):\n    return read_file(path)"
        result = run_step(source + ".read_pandas()", path=str(tmp_path / "a.csv"))
        assert get_empty_file(decode_argument(result.value, pa.Table, store).schema).endswith("a.csv")
