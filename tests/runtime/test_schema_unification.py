"""Pieces with different schemas, as the batches of one step and as the outputs of a fan-out."""

from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from podsteps import PermanentError
from podsteps.runtime import tables
from podsteps.sources.records import to_table


@pytest.fixture(params=["yielded", "gathered"])
def combine(request, store):
    def combine_pieces(*pieces):
        outputs = [iter(pieces)] if request.param == "yielded" else pieces
        return tables.read_table([tables.write_table(output, store) for output in outputs], "Table", store)

    return combine_pieces


@pytest.mark.parametrize(
    "values",
    [
        [Decimal("1.5"), Decimal("1.25"), 7, Decimal("9" * 37), Decimal("1E-30")],
        [None, 2**62 + 1, None, Decimal("0.5")],
        [None, "x"],
        [1, 0.5],
        [[], [None], [Decimal("1.5")], [Decimal("1.25")]],
        [{"b": None}, {"b": Decimal("1.5")}, {"b": Decimal("1.25")}],
        [datetime(2024, 1, 1, tzinfo=UTC), datetime.fromisoformat("2024-01-01T10:00+02:00")],
    ],
)
def test_types_are_widened_without_changing_a_value(combine, values):
    for order in (values, values[::-1]):
        assert combine(*(to_table([{"a": value}]) for value in order))["a"].to_pylist() == order


@pytest.mark.parametrize("nulls", [[], [None], [np.nan], [pd.NaT], pd.Categorical([None], ["x"])])
@pytest.mark.parametrize("value", ["x", 2**62 + 1, Decimal("0.1"), True, date(2024, 1, 1)])
def test_a_column_without_values_takes_the_type_of_the_others(combine, nulls, value):
    empty, padding = pd.DataFrame({"a": nulls}), [None] * len(nulls)
    result = combine(empty, pd.DataFrame({"a": [value]}), empty)
    assert result == pa.table({"a": to_table({"a": item} for item in [*padding, value, *padding])["a"]})


def test_columns_and_struct_fields_are_matched_by_name(combine):
    pages = [[{"id": 1, "o": {"x": 1}}], [], [{"o": {"y": "b", "x": 2}, "late": True}]]
    assert combine(*map(to_table, pages)).to_pylist() == [
        {"id": 1, "o": {"x": 1, "y": None}, "late": None},
        {"id": None, "o": {"x": 2, "y": "b"}, "late": True},
    ]


def test_categories_and_text_are_unified(combine):
    frames = pd.DataFrame({"a": pd.Categorical(["x"])}), pd.DataFrame({"a": ["y"]})
    assert combine(*frames)["a"].to_pylist() == ["x", "y"]


@pytest.mark.parametrize(
    "values",
    [
        [True, 0.5],
        [1, "1"],
        ["x", b"x"],
        [Decimal("0.1"), 0.1],
        [2**53 + 1, 0.5],
        [date(2024, 1, 1), datetime(2024, 1, 1, 10)],
        [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
        [{"net": Decimal("0.1")}, {"net": 0.1}],
        [10**70, Decimal("1E-10")],
    ],
)
def test_a_conflict_is_refused_by_column(combine, values):
    with pytest.raises(PermanentError, match=r"column 'amount(\.net)?'"):
        combine(*(to_table([{"amount": value}]) for value in values))


@pytest.mark.parametrize(
    "frame", [pd.DataFrame([[1, 2]], columns=["a", "a"]), pd.DataFrame({"a": [pd.DateOffset(months=1)]})]
)
def test_a_column_that_parquet_cannot_store_is_refused_by_name(store, frame):
    with pytest.raises(PermanentError, match="Column 'a'"):
        tables.write_table(frame, store)


def test_a_stream_that_widens_is_not_held_in_memory_and_leaves_one_file(store, stored_files):
    baseline, allocations = pa.total_allocated_bytes(), []

    def generate_batches():
        for scale in range(20):
            allocations.append(pa.total_allocated_bytes() - baseline)
            yield pa.table({"a": pa.repeat(Decimal(1).scaleb(-scale), 100_000)})

    reference = tables.write_table(generate_batches(), store)
    assert (reference["rows"], reference["columns"]) == (2_000_000, ["a: decimal256(76, 19)"])
    assert max(allocations) < 16 * 2**20  # The batches total 32 MB.
    assert len(stored_files()) == 1


@pytest.mark.parametrize("create_list_type", [pa.list_, pa.large_list])
def test_lists_of_nulls_survive_a_cast_of_their_table(store, create_list_type):
    rows = [{"a": None}, {"a": [{"nulls": [None] * 3, "note": None, "count": 1}] * 2}]
    item_type = pa.struct({"nulls": pa.list_(pa.null()), "count": pa.float64()})
    last = pa.table({"a": pa.array([[{"count": 0.5}]], create_list_type(item_type))})
    reference = tables.write_table(iter([pa.Table.from_pylist([rows[1], *rows]).slice(1), last]), store)
    expected = [*rows, {"a": [{"nulls": None, "note": None, "count": 0.5}]}]
    assert tables.read_table([reference], "Table", store).to_pylist() == expected
