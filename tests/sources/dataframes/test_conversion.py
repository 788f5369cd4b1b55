"""The pandas-to-Arrow converter, and the exactness of the columns that a step receives."""

import operator
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from fractions import Fraction
from random import Random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from podsteps import warehouse
from podsteps.errors import PermanentError
from podsteps.sources.dataframes import from_pandas, to_pandas
from podsteps.sources.records import to_table

ROWS = pd.DataFrame({"key": ["b", "a", "b", "c"], "value": [3, 1, 2, 4]})


def create_series(*values):
    """Return the column that a step receives for `values`, where a string represents a decimal."""
    return to_pandas(to_table({"a": Decimal(v) if isinstance(v, str) else v} for v in values)).a


def get_values(series):
    return from_pandas(series.to_frame("a"))["a"].to_pylist()


@pytest.mark.parametrize(
    "frame",
    [
        ROWS,
        ROWS[ROWS.value != 1],
        ROWS.sort_values("value"),
        pd.concat([ROWS, ROWS]),
        ROWS[:0].set_axis(pd.Index([], dtype=object)),
        ROWS.set_index("key", drop=False),
    ],
)
def test_row_numbers_and_an_index_that_repeats_a_column_are_dropped(frame):
    assert from_pandas(frame).column_names == ["key", "value"]


@pytest.mark.parametrize(
    "labels", [["x", "y"], [datetime(2024, 1, 1), datetime(2024, 1, 2)], [0.5, 1.0], [-1, 1], [1, 2**40]]
)
def test_an_unnamed_index_that_holds_data_becomes_a_column(labels):
    assert from_pandas(pd.DataFrame({"a": [1, 2]}, labels)).to_pydict() == {"index": labels, "a": [1, 2]}
    assert from_pandas(pd.DataFrame({"index": [1, 2]}, labels)).column_names == ["level_0", "index"]


@pytest.mark.parametrize("keys", [["north", "south"], [2023, 2024]])
def test_the_keys_of_a_concat_are_kept_without_its_row_numbers(keys):
    table = from_pandas(pd.concat([ROWS[:1], ROWS[:1]], keys=keys))
    assert table.to_pydict() == {"level_0": keys, "key": ["b", "b"], "value": [3, 3]}


def test_an_index_with_the_name_of_a_different_column_is_rejected():
    with pytest.raises(PermanentError, match="Column 'value' and the index level"):
        from_pandas(ROWS.groupby("value").agg({"value": "count"}))


def test_column_levels_are_joined():
    frame = ROWS.groupby("key").agg({"value": ["min", "max"]}).reset_index()
    assert from_pandas(frame).column_names == ["key", "value_min", "value_max"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.cut([1, np.nan, 3], [0, 2, 4]), ["(0, 2]", None, "(2, 4]"]),
        (pd.PeriodIndex(["2024-01", None], freq="M"), ["2024-01", None]),
        (pd.arrays.SparseArray([0, 1]), [0, 1]),
        (np.array([2**70, None]), [2**70, None]),
        (
            np.array([np.datetime64("2024-01-01T10:30", "ns"), None], object),
            [datetime(2024, 1, 1, 10, 30), None],
        ),
    ],
)
def test_a_column_keeps_its_values(values, expected):
    assert get_values(pd.Series(values)) == expected


@pytest.mark.parametrize(
    "values",
    [
        [True, 0.5],
        [True, 2],
        [Decimal(1), 0.5],
        [date(2024, 1, 1), datetime(2024, 1, 2, 13, 30)],
        [datetime(2024, 1, 1), datetime(2024, 1, 2, tzinfo=UTC)],
        [time(10, tzinfo=UTC)],
        [1j],
        [object()],
    ],
)
def test_a_column_that_would_lose_data_is_rejected_by_name(values):
    with pytest.raises(PermanentError, match="'amount'"):
        from_pandas(pd.DataFrame({"amount": values}))


def test_importing_the_converter_does_not_import_pandas():
    code = "import sys, podsteps.runtime.tables, podsteps.sources.files; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "operation", [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.lt]
)
def test_decimal_operators_agree_with_fractions(operation):
    random = Random(operation.__name__)

    def generate_numbers():
        limit, scale = 10 ** random.randint(1, 38), random.randint(0, 18)
        return [f"{random.randrange(-limit, limit) or 1}E-{scale}" for _ in range(5)]

    for _ in range(40):
        left, right = generate_numbers(), generate_numbers()
        result = get_values(operation(create_series(*left), create_series(*right)))
        assert result == [operation(Fraction(a), Fraction(b)) for a, b in zip(left, right, strict=True)]


@pytest.mark.parametrize(
    ("calculate", "expected"),
    [
        (lambda price: price * 3 + 0.1, ["0.4", "8.125", None]),
        (lambda price: price * pd.Series([0.1, 0.2, 0.3]), ["0.01", "0.535", None]),
        (lambda price: pd.Series([0.1, 0.2, 0.3]) * Decimal("0.1"), ["0.01", "0.02", "0.03"]),
        (
            lambda price: price / 3,
            ["0.03333333333333333333333333333", "0.8916666666666666666666666667", None],
        ),
        (lambda price: price / pd.Series([0, 2, 1]), [None, "1.3375", None]),
        (lambda price: (price + 10**30) / 10**30, [f"1.{1:031}", f"1.{2675:033}", None]),
        (lambda price: price * 1e-300, ["0", "0", None]),
        (lambda price: price.round(2), ["0.10", "2.68", None]),
        (lambda price: price.cumsum(), ["0.1", "2.775", None]),
        (lambda price: price.fillna(price.mean()), ["0.1", "2.675", "1.3875"]),
        (lambda price: price.groupby([0, 0, 1]).median(), ["1.3875", None]),
        (lambda price: price.apply(lambda value: value * 1.1), ["0.11", "2.9425", None]),
        (lambda price: pd.Series(np.where(price > 1, price, 0.3)), ["0.3", "2.675", "0.3"]),
    ],
)
def test_money_stays_exact(calculate, expected):
    result = calculate(create_series("0.1", "2.675", None))
    assert get_values(result) == [text and Decimal(text) for text in expected]


def test_a_sum_may_have_more_digits_than_its_column():
    largest = 10**38 - 1
    series = create_series(largest, largest, largest)
    assert series.sum() == series.groupby([0, 0, 0]).sum()[0] == 3 * largest
    assert series.mean() == largest


def test_integers_among_nulls_stay_exact():
    large = 2**62 + 1
    series = create_series(large, None)
    assert get_values(series + 2) == get_values(series.map(lambda value: value + 2)) == [large + 2, None]
    assert get_values(series.fillna(0.5)) == [large, Decimal("0.5")]
    assert get_values(create_series(large).reindex([1, 0])) == [None, large]


def test_integer_overflow_raises_and_division_by_zero_is_null():
    series = create_series(2**62, 0)
    with pytest.raises(OverflowError, match="int64"):
        series * 2
    assert get_values(series.astype("decimal") * 2) == [2**63, 0]
    assert get_values(series // series) == [1, None]


def test_computed_money_reaches_postgresql_exactly(warehouse_url, query):
    price = Decimal("12345678901234567.89")
    frame = to_pandas(pa.table({"id": [2**62 + 1, None], "price": [price, None], "quantity": [4, 1]}))
    result = frame.assign(gross=frame.price * frame.quantity * 1.19, share=frame.price / frame.quantity)
    warehouse.load(result[["id", "gross", "share"]], "totals", url=warehouse_url)
    assert query("table totals") == [(2**62 + 1, price * 4 * Decimal("1.19"), price / 4), (None, None, None)]
