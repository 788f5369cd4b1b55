"""Steps for the tests of inputs, assets and intervals."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import mkdtemp

import pyarrow as pa
import pyarrow.compute as pc

from podsteps import PermanentError, Records, Skip
from podsteps.task import get_current_task


def list_regions(count: int) -> list[str]:
    return ["north", "south"][:count]


def extract(region: str, day: date = date(2024, 3, 1)) -> pa.Table:
    if region == "skip":
        raise Skip("Skipped on request.")
    if region == "fail":
        raise PermanentError("Failed on request.")
    return pa.table({"day": [day], "region": [region]})


def write_file(region: str) -> Path:
    path = Path(mkdtemp(), "part.csv")
    path.write_text(f"day,region\n2024-03-01,{region}\n")
    return path


def clean(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.field("region") != "")


def split(rows: pa.Table) -> dict[str, pa.Table]:
    return {"clean": clean(rows)}


def split_records(rows: Iterator[dict]) -> dict[str, Records]:
    return {"first": [next(rows)], "rest": rows}


def concatenate(first: pa.Table, second: pa.Table) -> pa.Table:
    return pa.concat_tables([first, second], promote_options="default")


def count_rows(rows: pa.Table, parts: list[pa.Table]) -> list[int]:
    return [len(rows), len(parts)]


def get_logical_date() -> str | None:
    return get_current_task().logical_date


def describe_values(values: list[timedelta | int | float | None]) -> list[str]:
    return [repr(value) for value in values]
