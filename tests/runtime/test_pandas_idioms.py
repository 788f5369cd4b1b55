"""Each expression must give the same values on a step's DataFrame as on a plain NumPy-backed one."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Number

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from podsteps.runtime import tables

pytestmark = pytest.mark.filterwarnings("error")

PRICES = ["2.55", "0.10", "19.99", None, "-3.40", "2.55"]
ORDERS = pa.table(
    {
        "price": pa.array([price and Decimal(price) for price in PRICES], pa.decimal128(38, 2)),
        "cost": pa.array(map(Decimal, ["1.001", "0.052", "12", "4", "7.25", "2"]), pa.decimal256(76, 3)),
        "quantity": [6, 8, -2, 12, 3, 6],
        "customer": [17, None, 13, 17, None, 12],
        "weight": [0.5, 1.25, None, 3.0, 0.1, 0.5],
        "country": ["France", "Spain", "France", "Spain", "Norway", "France"],
        "name": [" Red mug", "tea-pot", None, "Red pen 2", "", "cup"],
        "paid": [True, False, True, True, False, True],
        "sold_at": [datetime(2024, 1, 30, 9, 30) + timedelta(hours=17 * i) for i in range(5)] + [None],
        "day": [date(2024, 1, 30), date(2024, 1, 30), date(2024, 2, 1), None, *[date(2024, 3, 2)] * 2],
        "note": pa.nulls(6),
    }
)

ARITHMETIC = """
df.price * df.quantity
df.quantity * df.price
df.price + df.price
df.price - df.cost
df.price * df.cost * df.quantity * df.price * df.cost
df.price * df.quantity * (1 - 0.15) + 4.95
df.price * df.weight
df.weight * df.price
df.price * df.paid
df.price * (df.quantity > 5)
df.price * np.arange(6)
np.arange(6) * df.price
np.float64(1.5) * df.price
df.price * df.country.map({"France": 0.2, "Spain": 0.21})
df.price * df.weight.replace(3.0, np.inf)
100 - df.price
df.price / df.quantity
df.quantity / df.price
1 / df.price
(df.price - df.cost) / df.price * 100
(df.price / 3) * (df.cost / 7) * (df.price / 11) / df.cost
df.price / df.price.sum()
df.weight / df.price.sum()
df.quantity * df.price.max()
(df.price - df.price.mean()) / df.price.std()
df.price // 2
df.price % 2
divmod(df.price, -2)[1]
df.price ** 2
df.cost ** 0.5
1.05 ** df.cost
-df.price
df.price.abs()
np.log(df.cost)
np.floor(df.price)
np.ceil(df.price)
np.maximum(df.price, 0)
np.isclose(df.price, 2.55)
df.price.add(df.cost, fill_value=0)
df[["price", "cost"]] * 2
df[["price", "cost"]].mul(df.quantity, axis=0)
df.eval("price * quantity")
df.quantity % 7
df.customer % 2
df.quantity // 4
df.quantity / df.customer
df.quantity ** 2
df.quantity * 1.5
df.weight % 1
df.price - df.note.fillna(0)
"""
REDUCTIONS = """
df.price.sum()
df.price.sum() * 1.2
round(df.price.mean(), 2) * 1.5
df.price.mean() + 2 * df.price.std()
df.price.median()
df.price.quantile([0.1, 0.75])
df.price.agg(["min", "max", "var", "prod", "count", "nunique"])
df.price.sum(skipna=False)
df.price[:0].sum()
df.price.idxmax()
df.price.mode()
df.price.any()
df.price.describe()
df.price.corr(df.quantity)
np.average(df.cost, weights=df.quantity)
np.sum(df.price)
sum(df.cost)
f"{df.price.sum():,.2f}"
df.customer.mean()
df.sum(numeric_only=True)
df.mean(numeric_only=True)
df[["price", "cost"]].sum(axis=1)
df[["price", "quantity", "weight"]].sum(axis=1)
df[["price", "cost"]].max(axis=1)
df.select_dtypes("number").columns
df.drop(columns="day").describe()[["price", "quantity"]]
(df.price * 1.19).round(2)
np.round(df.cost, 1)
df[["price", "cost", "weight", "country"]].round()
df.price.cumsum()
df.price.cummax()
df.price.diff()
df.cost.pct_change()
df.price.shift(1, fill_value=0)
df.price.rank()
df.cost.rolling(2).mean()
df.cost.ewm(span=2).mean()
df.quantity.rolling(2).sum()
"""
GROUPING = """
df.groupby("country").price.sum()
df.groupby("country").price.mean()
df.groupby("customer").price.sum()
df.groupby("customer", dropna=False).price.sum(min_count=2)
df.groupby("country").price.agg(["min", "max", "median", "std", "first", "last", "count", "prod"])
df.groupby("country", as_index=False).agg(total=("price", "sum"), buyers=("customer", "nunique"))
df.groupby("country").sum(numeric_only=True)
df.groupby("country").price.quantile([0.25, 0.5])
df.groupby("country").price.agg(lambda prices: prices.max() - prices.min())
df.groupby("country").apply(lambda group: (group.price * group.quantity).sum())
df.price / df.groupby("country").price.transform("sum")
df.groupby("country").cost.transform(lambda costs: costs - costs.mean())
df.groupby("customer").price.cumsum()
df.groupby("country").price.rank(method="dense")
df.groupby("country").price.shift()
df.loc[df.groupby("country").price.idxmax()]
df.groupby("price").quantity.sum()
df.groupby(["day", "country"]).quantity.sum().nlargest(2).reset_index()
df.groupby("country").quantity.sum() % 5
df.groupby(pd.cut(df.price, [-np.inf, 1, 10, np.inf], labels=["low", "mid", "high"])).quantity.sum()
pd.cut(df.price, 2, labels=False)
pd.qcut(df.cost, 2, labels=False)
df.pivot_table(index="country", columns="paid", values="price", aggfunc="sum", fill_value=0)
df.pivot_table(index="country", values="price", margins=True)
df.head(4).pivot(index="quantity", columns="country", values="price")
df.groupby(["country", "quantity"]).price.sum().unstack(fill_value=0)
pd.crosstab(df.country, df.paid)
df.melt(id_vars="country", value_vars=["price", "cost", "weight"])
df[["price", "cost"]].T
df.price.value_counts()
df.country.value_counts(normalize=True)
df.merge(pd.DataFrame({"customer": [17, 12], "rate": [0.1, 0.2]}), how="left").eval("price * rate")
df.merge(df.groupby("country").price.sum().rename("total"), on="country", how="outer")
df.merge(df[["price", "quantity"]].head(3), on="price")
df.merge(df[["day", "quantity"]].head(3), on="day")
pd.concat([df, df.assign(price=df.cost)], ignore_index=True).price * 2
pd.concat([df.price, pd.Series([1.5])]).sum()
df.sort_values("price", ascending=False, kind="stable")
df.sort_values(["country", "price"])
df.nlargest(2, "price")
df.groupby("country").price.sum().nsmallest(2)
df.drop_duplicates(["price", "quantity"])
df.price.duplicated()
df.price.unique()
df.set_index("cost").loc[12, "quantity"]
"""
MASKS_AND_NULLS = """
df[df.price > 2.55]
df[df.price == 2.55]
df[df.price != 2.55]
df[~(df.price > 1)]
df[df.price > df.cost]
df[df.quantity > df.price]
df[df.weight < df.price]
df[df.weight < df.price.median()]
df[df.price < np.inf]
df[df.price > df.price.mean()]
df[df.price.between(0.1, 2.55)]
df[df.price.isin([2.55, 7])]
df[df.customer != 17]
df[(df.customer > 12) | ~df.paid]
df[df.customer.isin([12, 13])]
df[df.name != "cup"]
df.query("price > 1 and quantity < 10")
np.where(df.customer > 12, "old", "new")
np.where(df.customer % 2 == 1, "odd", "even")
np.where(df.quantity / df.customer > 0.4, "many", "few")
np.where(df.quantity.diff() > 0, "up", "down")
np.where(df.paid, df.price, 0.0)
np.select([df.price > 10, df.weight > 1], ["expensive", "heavy"], "other")
df.price.fillna(0)
df.weight.where(df.paid, df.price)
df.price.fillna(df.price.mean())
df.price.fillna(df.cost / 3)
df.price.ffill()
df.price.interpolate()
df.price.combine_first(df.cost)
df.price.where(df.price > 0, 0.125)
df.price.mask(df.paid)
df.price.clip(lower=0, upper=10.005)
df.price.replace(2.55, 3.125)
df.price.replace([np.inf, -np.inf], np.nan)
df.customer.fillna(0).astype(int)
df.customer.fillna(df.customer.mean())
df.quantity.where(df.paid, df.price)
df.quantity.clip(upper=6.5)
df.fillna({"price": 0, "name": "none", "note": "none"})
df.dropna(subset=["price", "customer"])
df.isna().sum()
df.price.map({2.55: "standard"})
df.customer.map({17: "first"})
df.price.astype(float)
df.cost.astype(int)
(df.price * 100).round().astype("Int64")
df.price.astype(str)[0]
pd.to_numeric(df.price)
df.price.map("{:.3f}".format)
df.price.apply(lambda price: price * 1.2 if price >= 2.55 else 0.0)
df.customer.apply(lambda customer: "old" if customer > 12 else "new")
df.apply(lambda row: row.price * row.quantity * 0.5, axis=1)
[row.cost * row.weight for row in df.itertuples()]
df[["cost", "quantity"]].to_dict("records")
df[["price", "quantity"]].to_numpy(dtype=float)
"""
TEXT_AND_DATES = """
df.name.str.strip().str.upper()
df[df.name.str.contains("red", case=False)]
df.name.str.split("-").str[0]
df.name.str.extract(r"(\\d+)")[0]
df.name.str.len()
df.country + "-" + df.quantity.astype(str)
df.sold_at.dt.hour % 12
df.sold_at.dt.date
df.sold_at.dt.to_period("M").astype(str)
df.sold_at.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo").dt.hour
df[df.sold_at >= "2024-01-31"]
(df.sold_at - df.sold_at.min()).dt.total_seconds()
df.sold_at + pd.to_timedelta(df.quantity, unit="D")
df.dropna(subset="sold_at").resample("D", on="sold_at").price.sum()
df.day.dt.month % 2
df.day.dt.strftime("%Y-%m")
df.day.dt.day_name()
df.day.dt.isocalendar().week
np.where(df.day.dt.day_of_week >= 5, "weekend", "weekday")
df[df.day == "2024-01-30"]
df[df.day != "2024-01-30"]
df[df.day.between("2024-02-01", "2024-12-31")]
df[df.day.isin(pd.to_datetime(["2024-02-01"]))]
df[df.day >= pd.Timestamp("2024-02-01")]
df[df.sold_at > df.day]
df[df.sold_at.dt.normalize() == df.day]
df.day + pd.Timedelta(days=30)
df.day + pd.Timedelta(hours=12)
df.day + pd.DateOffset(months=1)
(df.day - df.day.min()).dt.days % 7
(df.sold_at - df.day).dt.days
(pd.Timestamp("2024-06-01") - df.day).dt.days
pd.to_datetime(df.day).dt.to_period("M").astype(str)
df.groupby("country").day.max()
df.dropna(subset="day").groupby(pd.Grouper(key="day", freq="MS")).price.sum()
"""
ASSIGNMENTS = """
df.loc[df.paid, "price"] *= 1.075
df.iloc[::2, 0] = [1, 2.125, np.nan]
df.loc[0, ["quantity", "weight", "name", "paid", "note"]] = [1, 2.5, "x", False, "y"]
df.loc[1, "sold_at"] = pd.Timestamp("2020-01-01")
df.loc[df.paid, "fee"] = df.price * 0.1
df["fee"] = 0.0; df.loc[df.paid, "fee"] = df.price * 0.1
df["quantity"] *= df.price
df.fillna({"price": 0.125, "customer": 1.5}, inplace=True)
original = df.price.copy(); df.loc[0, "price"] = 7; df["original"] = original
"""
IDIOMS = [
    line
    for section in (ARITHMETIC, REDUCTIONS, GROUPING, MASKS_AND_NULLS, TEXT_AND_DATES)
    for line in section.strip().splitlines()
]


def create_plain_frame():
    frame = ORDERS.to_pandas()
    return frame.astype({"price": float, "cost": float, "day": "datetime64[s]"})


def evaluate_idiom(idiom, frame):
    return eval(idiom, {"df": frame, "np": np, "pd": pd})


def flatten_values(value):
    """Return the labels and values as a flat list, with numbers as floats and nulls as None."""
    if isinstance(value, pd.DataFrame):
        return flatten_values([value.columns, value.index, *(column.array for _, column in value.items())])
    if isinstance(value, pd.Series):
        return flatten_values([value.index, value.array])
    if isinstance(value, dict):
        return flatten_values(list(value.items()))
    if pd.api.types.is_list_like(value):
        return [leaf for item in value for leaf in flatten_values(item)]
    if pd.isna(value):
        return [None]
    if isinstance(value, date):
        return [pd.Timestamp(value).isoformat()]
    return [float(value) if isinstance(value, Number | np.bool_) else value]


@pytest.fixture
def frame(store):
    return tables.read_table([tables.write_table(ORDERS, store)], "DataFrame", store)


@pytest.mark.parametrize("statement", ASSIGNMENTS.strip().splitlines())
def test_an_assignment_gives_the_values_of_plain_pandas(frame, statement):
    expected = create_plain_frame()
    for target in (frame, expected):
        exec(statement, {"df": target, "np": np, "pd": pd})
    assert flatten_values(frame) == pytest.approx(flatten_values(expected))


@pytest.mark.parametrize("idiom", IDIOMS)
def test_an_idiom_gives_the_values_of_plain_pandas(store, frame, idiom):
    result = evaluate_idiom(idiom, frame)
    assert flatten_values(result) == pytest.approx(
        flatten_values(evaluate_idiom(idiom, create_plain_frame()))
    )

    if isinstance(result, pd.Series):
        stored = tables.read_table([tables.write_table(result.to_frame("result"), store)], "DataFrame", store)
        assert flatten_values(stored.result.array) == pytest.approx(flatten_values(result.array))
