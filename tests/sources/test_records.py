import io
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.errors import PermanentError
from podsteps.sources.records import to_table


def round_trip_parquet(records):
    file = io.BytesIO()
    pq.write_table(to_table(iter(records)), file)
    return pq.read_table(file).to_pylist()


def test_every_key_of_every_record_is_kept_at_any_depth():
    records = [{"a": 1, "o": {"x": [{"p": 1}]}}, {"b": "late", "o": {"x": [None, {"q": True}], "y": []}}, {}]
    assert round_trip_parquet(records) == [
        {"a": 1, "o": {"x": [{"p": 1, "q": None}], "y": None}, "b": None},
        {"a": None, "o": {"x": [None, {"p": None, "q": True}], "y": []}, "b": "late"},
        {"a": None, "o": None, "b": None},
    ]


@pytest.mark.parametrize(
    ("numbers", "arrow_type"),
    [
        ([2**63 - 1, None, -(2**63)], pa.int64()),
        ([1, 2**63], pa.decimal128(38, 0)),
        ([2**53 + 1, Decimal("0.1"), Decimal("-1.250"), Decimal("1E+3")], pa.decimal128(38, 3)),
        ([10**50, Decimal("1E-20"), 0], pa.decimal256(76, 20)),
        ([1, 0.5], pa.float64()),
    ],
)
def test_numbers_stay_exact(numbers, arrow_type):
    records = [{"n": number} for number in numbers]
    assert to_table(records).schema.types == [arrow_type]
    assert round_trip_parquet(records) == records


@pytest.mark.parametrize(
    "values",
    [
        [1, "1"],
        [0.5, True],
        [np.float64(0.5), np.True_],
        [np.array([0.5, True], object)],
        [np.datetime64("2024-01-01"), 1],
        [np.datetime64("2024-01-01"), np.datetime64("2024-01-01T10:30")],
        [time(10, tzinfo=UTC)],
        [2**53 + 1, 0.5],
        [Decimal(1), 0.5],
        [{"a": 1}, [1]],
        [date(2024, 1, 1), datetime(2024, 1, 1, 12)],
        [datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)],
        [Decimal("1E+999999")],
        [Decimal("NaN")],
    ],
)
def test_a_conflict_names_its_field(values):
    with pytest.raises(PermanentError, match=r"'order\.lines\[\]\.price(\[\])?'"):
        to_table({"order": {"lines": [{"price": value}]}} for value in values)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([np.int32(1), 2**62 + 1, pd.NA], [1, 2**62 + 1, None]),
        ([np.True_, False], [True, False]),
        (["x", float("nan")], ["x", None]),
        ([np.datetime64("2024-01-01"), np.datetime64("NaT", "D")], [date(2024, 1, 1), None]),
        ([np.datetime64("2024-01-01T10:30", "ns"), pd.NaT], [datetime(2024, 1, 1, 10, 30), None]),
        ([np.datetime64(1, "ns"), datetime(2024, 1, 1)], [pd.Timestamp(1), datetime(2024, 1, 1)]),
        ([pd.Timestamp(1, tz="Europe/Oslo")], [pd.Timestamp(1, tz="UTC")]),
        ([np.timedelta64(90, "m"), pd.Timedelta(1)], [timedelta(minutes=90), pd.Timedelta(1)]),
    ],
)
def test_numpy_and_pandas_values_are_converted_without_loss(values, expected):
    assert [row["a"] for row in round_trip_parquet({"a": value} for value in values)] == expected


def test_no_records_give_no_columns_and_an_empty_object_becomes_null():
    assert to_table([]).shape == (0, 0)
    assert round_trip_parquet([{"id": 1, "extra": {}}]) == [{"id": 1, "extra": None}]


def test_a_record_must_be_a_mapping():
    with pytest.raises(PermanentError, match="Record 2 is a str"):
        to_table([{"a": 1}, "a"])
