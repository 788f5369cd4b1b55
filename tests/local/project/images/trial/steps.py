"""Steps that exercise the commands."""

import os
import sys
import time
from datetime import date
from decimal import Decimal
from pathlib import Path

import lib.money
import money
import psycopg
import pyarrow as pa
from sibling import GREETING

from podsteps import Connection, Secret, warehouse


def make_rows(day: date, size: int, note: str) -> dict[str, pa.Table]:
    print(GREETING)
    rows = [{"day": day, "number": number, "price": Decimal("0.10"), "note": note} for number in range(size)]
    return {"all": pa.Table.from_pylist(rows), "first": pa.Table.from_pylist(rows[:1])}


def count_rows(rows: pa.Table, fail: bool) -> int:
    row_count = len(rows)
    if fail:
        raise ValueError("Requested failure.")
    return row_count


def list_texts() -> list[str]:
    return ["{{ 7 * 7 }}", "$(echo code) `echo code` $HOME", "{# text #}\r\n"]


def echo_text(text: str) -> str:
    return text


def collect_texts(texts: list[str]) -> list[str]:
    return texts


def describe_secrets(api_key: Secret) -> dict[str, object]:
    print(f"The key is {api_key}.")
    return {"length": len(api_key), "has_other_key": "OTHER_KEY" in os.environ}


def list_aws_variables() -> list[str]:
    return sorted(name for name in os.environ if name.startswith("AWS_"))


def make_cell(text: str) -> pa.Table:
    if text == "fail":
        raise ValueError("Requested failure.")
    return pa.table({"cell": [text]})


def write_pid_and_sleep(pid_file: Path) -> None:
    pid_file.write_text(str(os.getpid()))
    time.sleep(600)


def append_row(iteration: int, postgres: Connection) -> int:
    """The first two iterations load the same row."""
    warehouse.load(pa.table({"number": [max(iteration, 2)]}), "iterations", mode="append", url=postgres.url)
    return iteration


def call_shared_code(amount: int) -> list[int]:
    return [money.to_cents(amount), lib.money.to_cents(amount)]


def describe_url(shop: Connection) -> str:
    """Return the URL without its password, which a step may not return."""
    return shop.url.replace(f":{shop.password}@", "@")


def query_port(shop: Connection) -> int:
    with psycopg.connect(shop.url) as connection:
        return connection.execute("select inet_server_port()").fetchone()[0]


def get_main_module(index: int) -> str:
    return sys.orig_argv[sys.orig_argv.index("-m") + 1]
