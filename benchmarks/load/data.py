"""Generates the input files, in a separate process so that its memory is not attributed to a loader."""

import gzip
import json
import sys
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

GROUP_ROWS = 250_000
PART_ROWS = 100
WORDS = [
    "white",
    "red",
    "heart",
    "lantern",
    "vintage",
    "glass",
    "candle",
    "holder",
    "paper",
    "bag",
    "set",
    "of",
    "three",
    "garden",
    "mug,",
    "café",
]
COUNTRIES = ["United Kingdom", "France", "Germany", "Spain", "Netherlands", "Portugal", "Norway"]


def generate_orders(ids: Any, random: np.random.Generator) -> pa.Table:
    """Return order lines with ten columns of mixed types."""
    rows = len(ids)
    products = [" ".join(random.choice(WORDS, 4)) for _ in range(4000)]
    product = random.integers(0, len(products), rows)
    cents = pa.array(random.integers(1, 99_999, rows), pa.int32()).cast(pa.decimal128(10, 0))
    return pa.table(
        {
            "id": ids,
            "customer_id": pa.array(random.integers(10_000, 500_000, rows), mask=random.random(rows) < 0.1),
            "stock_code": pa.array([f"SKU-{number:05}" for number in range(len(products))]).take(product),
            "description": pa.array(products).take(product),
            "quantity": random.integers(1, 50, rows),
            "unit_price": pc.multiply(cents, Decimal("0.01")),
            "weight": random.integers(1, 10**6, rows) / 10_000,
            "ordered_at": pa.array(random.integers(1.6e9, 1.7e9, rows), pa.timestamp("s")),
            "is_gift": random.random(rows) < 0.2,
            "country": pa.array(COUNTRIES).take(random.integers(0, len(COUNTRIES), rows)),
        }
    )


def generate_changed_orders(ids: Any, random: np.random.Generator) -> pa.Table:
    table = generate_orders(ids, random)
    return table.set_column(4, "quantity", pc.add(table["quantity"], (ids % 10 == 0).astype(int)))


def generate_wide_table(ids: Any, random: np.random.Generator) -> pa.Table:
    tables = [generate_orders(ids, random) for _ in range(20)]
    return pa.table(
        {
            f"{name}_{index}" if index else name: table[name]
            for index, table in enumerate(tables)
            for name in table.column_names
        }
    )


def generate_long_texts(ids: Any, random: np.random.Generator) -> pa.Table:
    lines = [" ".join(random.choice(WORDS, 16)) for _ in range(1000)]
    bodies = ["\n".join(lines[line] for line in random.integers(0, 1000, 100)) for _ in ids]
    return pa.table({"id": ids, "quantity": random.integers(1, 50, len(ids)), "body": bodies})


def generate_nested_orders(ids: Any, random: np.random.Generator) -> pa.Table:
    """Return order lines whose column names are JSON paths, with a JSON array in `tags`."""
    item_columns = ["stock_code", "description", "quantity", "unit_price", "weight"]
    paths = {"customer_id": "customer.id", "country": "customer.address.country"}
    table = generate_orders(ids, random).rename_columns(
        paths | {name: f"item.{name}" for name in item_columns}
    )
    tags = pa.array(json.dumps(random.choice(WORDS, index % 4).tolist()) for index in range(1000))
    return table.append_column("tags", tags.take(random.integers(0, len(tags), len(ids))))


def generate_daily_orders(ids: Any, random: np.random.Generator, rows_per_day: int) -> pa.Table:
    days = np.datetime64("2024-01-01") + ((ids - 1) // rows_per_day).astype("timedelta64[D]")
    return generate_orders(ids, random).append_column("day", pa.array(days))


def generate_tables(shape: str, row_count: int) -> Iterator[pa.Table]:
    """Yield the rows of an input, which are the same in each call."""
    generate_table = {
        "orders": generate_orders,
        "retyped": generate_orders,
        "changed": generate_changed_orders,
        "shuffled": generate_changed_orders,
        "wide": generate_wide_table,
        "text": generate_long_texts,
        "nested": generate_nested_orders,
        "days": partial(generate_daily_orders, rows_per_day=row_count // 100),
        "day": partial(generate_daily_orders, rows_per_day=row_count),
        "sparse": lambda ids, random: generate_orders(ids * 20_000, random),
    }[shape]
    random, ids = np.random.default_rng(1), np.arange(1, row_count + 1)
    tables = (
        generate_table(ids[start : start + GROUP_ROWS], random) for start in range(0, row_count, GROUP_ROWS)
    )
    if shape == "shuffled":
        yield pa.concat_tables(tables).take(random.permutation(row_count))
    elif shape == "retyped":
        table = pa.concat_tables(tables)
        yield table[:-1]
        yield table[-1:].set_column(4, "quantity", pa.array(["unknown"]))
    else:
        yield from tables


def write_csv(path: Path, tables: Iterator[pa.Table]) -> None:
    with gzip.open(path, "wb", compresslevel=6) if path.suffix == ".gz" else path.open("wb") as file:
        for index, table in enumerate(tables):
            csv.write_csv(table, file, csv.WriteOptions(include_header=index == 0))


def write_csv_parts(path: Path, tables: Iterator[pa.Table]) -> None:
    path.mkdir()
    for index, batch in enumerate(batch for table in tables for batch in table.to_batches(PART_ROWS)):
        csv.write_csv(batch, path / f"{index:04}.csv")


def write_parquet(path: Path, tables: Iterator[pa.Table]) -> None:
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table, GROUP_ROWS)


def format_record(row: dict[str, Any]) -> str:
    """Return `row` as JSON, with each dotted name as a path of nested objects."""
    record: dict[str, Any] = {}
    for path, value in row.items():
        *parents, name = path.split(".")
        parent = record
        for parent_name in parents:
            parent = parent.setdefault(parent_name, {})
        parent[name] = json.loads(value) if name == "tags" else value
    return json.dumps(
        record, default=lambda value: float(value) if isinstance(value, Decimal) else str(value)
    )


def write_json(path: Path, tables: Iterator[pa.Table]) -> None:
    start, separator, end = ("[\n", ",\n", "\n]\n") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w") as file:
        for index, row in enumerate(row for table in tables for row in table.to_pylist()):
            file.write((separator if index else start) + format_record(row))
        file.write(end)


def write_xlsx(path: Path, tables: Iterator[pa.Table]) -> None:
    import openpyxl

    table, workbook = pa.concat_tables(tables), openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("Sheet1")
    for row in chain([table.column_names], (list(record.values()) for record in table.to_pylist())):
        sheet.append(row)
    workbook.save(path)


WRITERS = {
    "csv": write_csv,
    "csv.gz": write_csv,
    "parts": write_csv_parts,
    "parquet": write_parquet,
    "json": write_json,
    "jsonl": write_json,
    "xlsx": write_xlsx,
}


def write_input(path: Path, shape: str, row_count: int, file_format: str) -> None:
    """Write `path` atomically, so that an interrupted run leaves no partial input in the cache."""
    with TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        WRITERS[file_format](temporary_path, generate_tables(shape, row_count))
        temporary_path.rename(path)


if __name__ == "__main__":
    write_input(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4])
