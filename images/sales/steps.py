"""A day of sales: its order lines, and each country's revenue."""

import re
from datetime import date
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.sql import SQL, Identifier

from podsteps import Connection, NotFoundError, PermanentError, Skip
from podsteps.demo.sales import made_up_sales
from podsteps.sources.files import read_file
from podsteps.sources.sql import read_sql

# Explicit types, so that a day on which every stock code is numeric has the same schema as any other.
COLUMNS = {
    "invoice_no": "text",
    "stock_code": "text",
    "description": "text",
    "quantity": "bigint",
    "invoice_date": "timestamp",
    "unit_price": "numeric",
    "customer_id": "bigint",
    "country": "text",
}

ORDER_LINES_QUERY = """
    select invoice_no, stock_code, description, quantity, invoice_date::timestamp,
        unit_price, customer_id, country
    from {} where invoice_date >= %(day)s and invoice_date < %(day)s + 1
"""
COUNTRY_TOTALS_QUERY = """
    select country, sum(lines)::bigint as lines, sum(sold) as sold, sum(revenue) as revenue
    from (
        select country, 1 as lines, quantity * unit_price as sold, null as revenue
        from sales.order_lines where day = %(day)s
        union all
        select country, 0, null, revenue from sales.daily_revenue where day = %(day)s
    ) as both_tables
    group by country order by country
"""
# An error of `read_file` suggests an option as name=value or `name`.
OPTION_IN_MESSAGE = re.compile(r"\b[a-z_]+=|`[a-z_]+`")


class NoSalesError(NotFoundError):
    """The source exists, but has no order lines for the day."""


def extract(
    day: date,
    source: str = "made-up",
    missing: Literal["fail", "skip"] = "fail",
    connection: Connection | None = None,
    file_options: dict[str, Any] | None = None,
) -> pa.Table:
    """Read the day's order lines from `YYYY-MM-DD.csv` in a directory or URL, or a table of `connection`."""
    try:
        if connection:
            return _read_from_table(connection, source, day)
        return _read_from_files(source, day, file_options or {})
    except NoSalesError as error:
        if missing == "skip":
            raise Skip(str(error)) from None
        raise


def transform(orders: pd.DataFrame, day: date) -> dict[str, pd.DataFrame]:
    """Validate the order lines and sum the revenue by country. Duplicate lines are real sales, and remain."""
    for column in ("quantity", "unit_price", "invoice_date"):
        _reject_lines(orders[orders[column].isna()], f"has no {column}")
    lines = orders.assign(day=orders.invoice_date.dt.date)[["day", *COLUMNS]]
    _reject_lines(lines[lines.day != day], f"is not dated {day}")
    amounts = lines.assign(revenue=lines.quantity * lines.unit_price)
    revenue = amounts.groupby(["day", "country"], as_index=False, dropna=False)[["revenue"]].sum()
    return {"order_lines": lines, "daily_revenue": revenue}


def validate(day: date, postgres: Connection) -> dict[str, int | Decimal]:
    """Fail if the warehouse has no lines for the day, or a country's revenue is not the sum of its lines."""
    countries = read_sql(postgres, COUNTRY_TOTALS_QUERY, {"day": day}).read_all().to_pylist()
    if not (line_count := sum(row["lines"] for row in countries)):
        raise PermanentError(f"sales.order_lines has no rows for {day}.")
    for row in countries:
        if row["sold"] != row["revenue"]:
            raise PermanentError(
                f"The tables disagree on {row['country']} for {day}: sales.order_lines sums to "
                f"{row['sold']}, and sales.daily_revenue has {row['revenue']}."
            )
    revenue = sum(row["revenue"] for row in countries)
    print(f"{day}: {line_count:,} lines, and revenue of {revenue} in {len(countries)} countries.")
    return {"lines": line_count, "revenue": revenue}


def _read_from_files(source: str, day: date, options: dict[str, Any]) -> pa.Table:
    if source == "made-up":
        with TemporaryDirectory() as directory:
            Path(directory, f"{day}.csv").write_text(made_up_sales(day), encoding="utf-8")
            return _read_from_files(directory, day, {})
    if "://" in source:
        base_url, separator, query = source.partition("?")
        location = f"{base_url.rstrip('/')}/{day}.csv{separator}{query}"
    elif (path := Path(source).expanduser()).is_dir():
        location = str(path / f"{day}.csv")
    else:  # Not NoSalesError, or a misspelled directory would skip every day.
        raise NotFoundError(f"Cannot read {day}.csv: there is no directory {path.absolute()}")
    try:
        return _read_order_lines(location, f"{day}.csv", **options)
    except NotFoundError as error:
        raise NoSalesError(str(error)) from None
    except PermanentError as error:
        if OPTION_IN_MESSAGE.search(str(error)):
            hint = 'Set such options in the param `file_options`, for example {"date_order": "dmy"}.'
            raise PermanentError(f"{error} {hint}") from None
        raise


def _read_from_table(connection: Connection, table: str, day: date) -> pa.Table:
    # psycopg would parse a single % in the table name as a placeholder.
    query = SQL(ORDER_LINES_QUERY).format(Identifier(*table.replace("%", "%%").split(".")))
    return _read_order_lines(read_sql(connection, query, {"day": day}), f"{table}, for {day},")


def _read_order_lines(data: Any, source_name: str, **options: Any) -> pa.Table:
    lines = read_file(data, types=COLUMNS, **options).read_all()
    if not len(lines):  # An empty load would delete the rows that an earlier run loaded for the day.
        raise NoSalesError(f"{source_name} has no order lines.")
    return pa.table({name: _replace_empty_with_null(lines[name]) for name in COLUMNS})


def _replace_empty_with_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert empty strings to null, because some exporters quote missing values too."""
    return pc.if_else(pc.equal(column, ""), None, column) if pa.types.is_string(column.type) else column


def _reject_lines(lines: pd.DataFrame, problem: str) -> None:
    if len(lines):
        line = lines.iloc[0]
        raise PermanentError(
            f"Order line {lines.index[0] + 1} (invoice {line.invoice_no}, dated {line.invoice_date}) "
            f"{problem}. Affected lines: {len(lines):,}."
        )
