"""Synthetic order lines for any day, in the format of the UCI Online Retail data."""

import csv
import io
import os
from datetime import date
from random import Random

from podsteps.errors import PermanentError
from podsteps.protocol import EXAMPLES_VARIABLE

COLUMNS = (
    "InvoiceNo",
    "StockCode",
    "Description",
    "Quantity",
    "InvoiceDate",
    "UnitPrice",
    "CustomerID",
    "Country",
)
COUNTRIES = ("Made-up North", "Made-up South", "Made-up East", "Made-up West", "Made-up Isles")
PRODUCTS = (
    ("10001", "MADE-UP TEAPOT", "12.75"),
    ("10002A", "MADE-UP MUG, BLUE", "2.55"),
    ("10002B", "MADE-UP MUG, RED", "2.55"),
    ("10003", 'MADE-UP 7" PLATE', "3.39"),
    ("10004", "MADE-UP CANDLE", "0.85"),
    ("10005", "MADE-UP LANTERN", "7.95"),
    ("10006", "MADE-UP NOTEBOOK", "1.25"),
    ("10007", "MADE-UP CAFÉ SIGN", "4.1"),
    ("10008", "MADE-UP GIFT WRAP", "0.42"),
    ("POST", "MADE-UP POSTAGE", "18.0"),
)
INVOICES_PER_DAY = 60


def made_up_sales(day: date) -> str:
    """Return the sales of `day` as CSV, the same on every call, with the irregularities of the real data."""
    if os.environ.get(EXAMPLES_VARIABLE) == "off":
        raise PermanentError("Synthetic sales are disabled here. Pass the pipeline a real `source`.")
    generator = Random(day.toordinal())
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for index in range(INVOICES_PER_DAY):
        is_cancelled, is_anonymous = index % 20 == 19, index % 7 == 6
        has_duplicate_line = index % 15 == 14
        invoice = f"{'C' if is_cancelled else ''}{day.toordinal() * 100 + index}"
        timestamp = f"{day} {8 + index // 6:02}:{index % 6 * 10 + generator.randrange(10):02}:00"
        customer = "" if is_anonymous else f"{generator.randrange(12000, 12200)}.0"
        country = COUNTRIES[index % len(COUNTRIES)]
        for code, description, price in generator.sample(
            PRODUCTS, 1 if is_cancelled else generator.randint(3, 8)
        ):
            quantity = -generator.randint(1, 3) if is_cancelled else generator.randint(1, 24)
            line = (invoice, code, description, quantity, timestamp, price, customer, country)
            writer.writerow(line)
        if has_duplicate_line:
            writer.writerow(line)
    return text.getvalue()
