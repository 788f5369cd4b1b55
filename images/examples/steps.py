"""The steps of the smaller examples: a gallery's acquisitions, a shop's database, and reports on sales."""

from datetime import date
from typing import Any

import pyarrow as pa

from podsteps import Connection, NotFoundError
from podsteps.demo.shop import write_shop
from podsteps.sources.http import Api
from podsteps.sources.sql import read_sql

ARTWORK_SCHEMA = pa.schema(
    {
        "date_acquired": pa.string(),
        "artist": pa.string(),
        "title": pa.string(),
        "details": pa.struct({"type": pa.string(), "dimensions": pa.string()}),
    }
)
REVENUE_SCHEMA = pa.schema({"country": pa.string(), "revenue": pa.decimal128(38, 2)})
REVENUE_QUERY = """
    select country, sum(revenue) as revenue from sales.daily_revenue
    where day >= %(start)s and day < %(end)s
    group by country order by revenue desc, country
"""


def extract_art_data(day: date, demo_api: Connection) -> pa.Table:
    """Get the works that the gallery acquired on the day."""
    artworks = Api(demo_api).records("gallery", {"day": str(day)}, at="artworks")
    return pa.Table.from_pylist(list(artworks), ARTWORK_SCHEMA)


def transform_art_data(artworks: pa.Table) -> pa.Table:
    """Flatten `details` into columns, and print the table."""
    flattened = artworks.flatten().rename_columns(
        {"details.type": "art_type", "details.dimensions": "dimensions"}
    )
    print(flattened.to_pandas().to_string(index=False))
    return flattened


def simulate_shop(day: date, postgres: Connection) -> None:
    """Act as a shop's application, which places, ships and deletes orders in the schema `demo_shop`."""
    write_shop(postgres.url, day)


def revenue_by_country(postgres: Connection, start: date = date.min, end: date = date.max) -> pa.Table:
    """Sum the revenue by country, from `start` (inclusive) to `end` (exclusive)."""
    try:
        totals = read_sql(postgres, REVENUE_QUERY, {"start": start, "end": end}).read_all()
    except NotFoundError:
        print("The warehouse has no sales yet. daily_etl_pipeline loads them.")
        return REVENUE_SCHEMA.empty_table()
    for row in totals.to_pylist():
        print(f"{row['country']}: {row['revenue']}")
    return totals


def sales_summary(start: date, end: date, postgres: Connection) -> dict[str, Any]:
    """Return the totals of `revenue_by_country` as a small JSON value, which a template can read."""
    countries = revenue_by_country(postgres, start, end).to_pylist()
    return {
        "first_day": start,
        "last_day": end - date.resolution,
        "revenue": sum(row["revenue"] for row in countries),
        "countries": countries,
    }
