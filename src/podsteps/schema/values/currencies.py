"""Amounts with a currency symbol or code before or after the number."""

import re

import pyarrow as pa
import pyarrow.compute as pc

# Not any three capital letters: MIO, KGS and SKU are more often a multiplier, a unit and a prefix.
CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|"
    "KWD|KZT|LKR|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|"
    "VND|ZAR"
)
CURRENCY = rf"[A-Z]{{0,3}}\p{{Sc}}|{CODES}|(?:kr|Kr|Fr|Rs)\.?|zł|Kč|Ft|lei|Rp|RM|R|円|元"
SPACES = "[ \u00a0\u202f]*"


def _build_pattern(currency: str) -> str:
    """Match the currency of -$5, $-5, ($5), $ (5), 5 €, (5 €) and 5 €-, with the characters around it."""
    return (
        rf"^(?P<sign>[-+−(]?){SPACES}(?P<prefix>{currency}){SPACES}(?P<first>[-−(.,\d])"
        rf"|(?P<last>\d[-)]?){SPACES}(?P<suffix>{currency})(?P<closing>[-)]?)$"
    )


def find_currencies(cells: pa.Array) -> list[str]:
    """Return the currencies of the trimmed `cells`."""
    matches = pc.extract_regex(cells, _build_pattern(CURRENCY)).drop_null()
    currencies = pa.concat_arrays([matches.field("prefix"), matches.field("suffix")])
    return [currency for currency in currencies.unique().to_pylist() if currency]


def strip_currency(cells: pa.Array, currency: str) -> pa.Array:
    """Remove `currency` and its adjacent spaces from `cells`, keeping signs and parentheses."""
    return pc.replace_substring_regex(cells, _build_pattern(re.escape(currency)), r"\1\3\4\6")
