"""The loads that are timed."""

from dataclasses import dataclass
from typing import Any

from benchmarks.load.inputs import Input


@dataclass(frozen=True, eq=False)
class Case:
    title: str
    input: Input
    mode: str = "replace"
    checks: dict[str, Any] | None = None
    duckdb_query: str = "from '{path}'"
    has_limit: bool = False  # Whether COPY FREEZE of a binary file is timed too.
    target: tuple[float, float] | None = None  # The minimum and the goal of the ratio over `target_peer`.
    target_peer: str | None = "duckdb"  # None selects the fastest peer.

    @property
    def key(self) -> list[str]:
        return {"replace": [], "partition": ["day"]}.get(self.mode, ["id"])

    @property
    def options(self) -> dict[str, Any]:
        return {"mode": self.mode, "key": self.key} | ({"checks": self.checks} if self.checks else {})


# duckdb_sql.py has the same checks as SQL.
CHECKS = {
    "not_null": ["id", "stock_code"],
    "unique": ["id"],
    "range": {"quantity": [1, 100]},
    "sql": ["unit_price > 0"],
}
DUCKDB_NESTED = """
    select id, customer.id as customer_id, customer.address.country as customer_address_country,
        item.stock_code as item_stock_code, item.description as item_description,
        item.quantity as item_quantity, item.unit_price as item_unit_price, item.weight as item_weight,
        ordered_at, is_gift, to_json(tags) as tags
    from '{path}'
"""
DUCKDB_UNSAMPLED = "from read_csv('{path}', sample_size = -1)"

CSV = Input("orders", 2_000_000, "csv")
PARQUET = Input("orders", 2_000_000, "parquet")
QUARTER_PARQUET = Input("orders", 500_000, "parquet")
TENFOLD_PARQUET = Input("orders", 20_000_000, "parquet")

# Each loader starts a group with an empty database, and runs its cases in order.
# Only a group's last case may change the rows of its first.
GROUPS = {
    "csv": [
        Case("CSV into a new table", CSV, has_limit=True, target=(1.0, 1.3)),
        Case("CSV into a full table", CSV),
    ],
    "parquet": [
        Case("Parquet into a new table", PARQUET, has_limit=True, target=(1.1, 1.4)),
        Case("Parquet into a full table", PARQUET),
    ],
    "merge": [
        Case("merge, first", PARQUET, "merge"),
        Case("merge, unchanged", PARQUET, "merge", target=(2.5, 4)),
        Case("merge, a tenth changed", Input("changed", 2_000_000, "parquet"), "merge", target=(2, 3)),
    ],
    "small": [Case("CSV, 100 rows", Input("orders", 100, "csv"), target=(1, 1.5), target_peer=None)],
    "retyped": [
        Case(
            "CSV, last row changes a type", Input("retyped", 2_000_000, "csv"), duckdb_query=DUCKDB_UNSAMPLED
        )
    ],
    "wide": [Case("CSV, 200 columns", Input("wide", 50_000, "csv"))],
    "text": [Case("CSV, texts of 10 kB", Input("text", 10_000, "csv"))],
    "gzip": [Case("CSV, gzipped", Input("orders", 500_000, "csv.gz"))],
    "files": [Case("CSV, files of 100 rows", Input("orders", 100_000, "parts"))],
    "jsonl": [Case("JSON Lines", Input("orders", 500_000, "jsonl"))],
    "nested": [Case("nested JSON", Input("nested", 500_000, "json"), duckdb_query=DUCKDB_NESTED)],
    "xlsx": [Case("xlsx", Input("orders", 100_000, "xlsx"))],
    "checks": [Case("checks", QUARTER_PARQUET, checks=CHECKS)],
    "shuffled": [
        Case("merge, first", QUARTER_PARQUET, "merge"),
        Case("merge, shuffled keys, a tenth changed", Input("shuffled", 500_000, "parquet"), "merge"),
    ],
    "history": [
        Case("history, first", QUARTER_PARQUET, "history"),
        Case("history, a tenth changed", Input("changed", 500_000, "parquet"), "history"),
    ],
    "partition": [
        Case("partition, first 100 days", Input("days", 500_000, "parquet"), "partition"),
        Case("partition, one day of 100", Input("day", 5_000, "parquet"), "partition"),
    ],
    "tenfold-csv": [Case("CSV into a new table", Input("orders", 20_000_000, "csv"), has_limit=True)],
    "tenfold-parquet": [Case("Parquet into a new table", TENFOLD_PARQUET, has_limit=True)],
    "tenfold-merge": [
        Case("merge, first", TENFOLD_PARQUET, "merge"),
        Case("merge, unchanged", TENFOLD_PARQUET, "merge"),
        Case("merge of a few rows into that table", Input("sparse", 1_000, "parquet"), "merge"),
    ],
}
