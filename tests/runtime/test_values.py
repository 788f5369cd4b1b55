import json
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pytest

from podsteps import PermanentError
from podsteps.runtime import tables
from podsteps.runtime.values import decode_argument, encode_result

EXACT = pa.table(
    {
        "id": pa.array([2**63 - 1, None]),
        "price": pa.array([Decimal("0.001"), None], pa.decimal128(20, 3)),
        "at": pa.array([1_700_000_000_000_000_001, None], pa.timestamp("ns", "Pacific/Auckland")),
        "name": ["NA", None],
        "paid": [False, None],
        "tags": [["a"], None],
    }
)


@pytest.fixture
def round_trip(store):
    """Return a function that stores `result`, and decodes it for a parameter with `annotation`."""
    return lambda result, annotation: decode_argument(
        json.loads(json.dumps(encode_result(result, store))), annotation, store
    )


@pytest.mark.parametrize("table", [EXACT, EXACT.slice(0, 0)], ids=["rows", "no rows"])
@pytest.mark.parametrize(
    "table_type",
    [pd.DataFrame, pa.Table, pa.RecordBatchReader, Iterator[pd.DataFrame], pd.DataFrame | None, Any],
)
def test_a_table_is_the_same_after_a_step_of_any_table_type(round_trip, table, table_type):
    assert round_trip(round_trip(table, table_type), pa.Table).equals(table)


@pytest.mark.parametrize("table_type", [pd.DataFrame, pa.Table, pa.RecordBatchReader, Iterator[pd.DataFrame]])
def test_an_empty_list_is_a_table_of_no_rows(round_trip, table_type):
    assert round_trip(round_trip([], table_type), pa.Table).shape == (0, 0)


def test_a_type_statement_resolves_to_its_value(round_trip):
    type Orders = pa.Table
    type Batch = pd.DataFrame
    type Source = Orders | str
    type Day = date
    table = pa.table({"id": [1]})

    assert round_trip(table, Orders) == round_trip(table, Source | None) == table
    assert round_trip([table], list[Source]) == [table]
    assert [batch.id.tolist() for batch in round_trip(table, Iterator[Batch])] == [[1]]
    assert round_trip(["2024-03-01"], list[Day]) == [date(2024, 3, 1)]


def test_the_receipt_has_rows_and_columns_and_no_value(store):
    reference = encode_result(pa.table({"name": ["Confidential"]}), store)
    assert (reference["rows"], reference["columns"]) == (1, ["name: string"])
    assert "Confidential" not in json.dumps(reference)


def test_a_named_index_is_kept_and_row_numbers_are_not(round_trip):
    frame = pd.DataFrame({"category": ["a", "a", "b"], "size": [1, 2, 4]})
    assert round_trip(frame.groupby("category").sum(), pa.Table).to_pydict() == {
        "category": ["a", "b"],
        "size": [3, 4],
    }
    assert round_trip(frame[frame["size"] > 1], pa.Table).column_names == ["category", "size"]


def test_a_stream_of_wide_rows_arrives_in_bounded_batches(round_trip):
    wide = pa.table({"text": ["x" * 2**20] * 40})
    batches = list(round_trip(wide, Iterator[pa.RecordBatch]))
    assert sum(map(len, batches)) == 40
    assert max(batch.nbytes for batch in batches) <= tables.BATCH_BYTES


def test_a_fan_outs_tables_are_concatenated_by_column_name(round_trip):
    parts = [pa.table({"a": [1], "b": [None]}), pa.table({"b": [Decimal("1.25")], "c": ["x"]})]
    assert round_trip(parts, pa.Table).to_pydict() == {"a": [1, None], "b": [None, 1.25], "c": [None, "x"]}
    assert round_trip(parts, list[pa.Table]) == parts


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (Decimal("0.1"), 0.1, "exact in one table"),
        (1, "1", "cannot be gathered"),
        (2**53 + 1, 0.5, "gathered"),
    ],
)
def test_tables_are_not_concatenated_with_loss(round_trip, first, second, message):
    with pytest.raises(PermanentError, match=message):
        round_trip([pa.table({"a": [first]}), pa.table({"a": [second]})], pa.Table)


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        ("2024-02-29", date, date(2024, 2, 29)),
        ("007", str, "007"),
        ("007", object, "007"),
        ("7", int, 7),
        ("False", bool, False),
        ("0.10", Decimal, Decimal("0.10")),
        (["1", 2], list[int], [1, 2]),
        ('{"a": 1}', dict[str, int] | None, {"a": 1}),
        ("[1]", list[int] | str, "[1]"),
        (None, pa.Table | None, None),
        ("a.csv", Path, Path("a.csv")),
        ("s3://a//b", pa.Table | Path | str, "s3://a//b"),
        ([], list[pa.Table], []),
        ({"a": "a.csv"}, dict[str, pa.Table | Path | str], {"a": "a.csv"}),
    ],
)
def test_a_value_takes_its_annotations_type(store, value, annotation, expected):
    assert repr(decode_argument(value, annotation, store)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "annotation", "message"),
    [
        ("2024-02-30", date, "2024-02-30"),
        ("1.5", int, "1.5"),
        ("['a']", list[str], "tojson"),
        ("skp", Literal["fail", "skip"], "skp"),
        (None, pa.Table, "expected a table, but got nothing"),
        (EXACT, int, "expected <class 'int'>, but got a stored table"),
    ],
)
def test_a_value_of_the_wrong_type_is_rejected(round_trip, value, annotation, message):
    with pytest.raises(PermanentError, match=message):
        round_trip(value, annotation)


def test_the_small_results_of_pandas_and_arrow_become_json(store):
    timestamp = datetime(2024, 3, 1, tzinfo=UTC)
    result = [pd.Series([1, 2]).sum(), pd.NA, pd.Timestamp(timestamp), pa.scalar(Decimal("1.10"))]
    assert encode_result(result, store) == [3, None, timestamp.isoformat(), "1.10"]


def test_the_aggregates_of_a_decimal_column_become_json(round_trip, store):
    price = round_trip(EXACT, pd.DataFrame).price
    assert encode_result([price.sum() * 1.5, price[:0].max()], store) == ["0.0015", None]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (object(), "not object"),
        (Path("absent.csv"), "absent.csv is not an existing file"),
        (iter([]), "yielded no batch"),
        (iter([{"a": 1}]), "gave dict"),
        (iter([pa.table({"a": [1]}), pa.table({"a": ["1"]})]), "batches differ"),
        (pd.DataFrame({"code": [1, "A"]}), "column code"),
    ],
)
def test_a_result_that_cannot_be_stored_is_rejected(store, result, message):
    with pytest.raises(PermanentError, match=message):
        encode_result(result, store)
