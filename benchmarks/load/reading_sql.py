"""Times read_sql and other readers of a table: `python -m benchmarks.load.reading_sql [ROWS]`."""

import io
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psycopg

from podsteps.local.postgres import run_private_server

TABLE = """
    create unlogged table orders as
    select n::int8 as id, 'INV' || n / 20 as invoice, 'Made-up item, ' || md5(mod(n, 4000)::text) as item,
        mod(n, 24) as quantity, (mod(n, 9999) / 100.0)::numeric(10, 2) as price,
        timestamptz '2024-01-01' + n * interval '1 s' as sold, date '2024-01-01' + n / 86400 as day,
        nullif(mod(n, 5000), 0) as customer, mod(n, 3) = 0 as paid, n / 7::float8 as weight
    from generate_series(1, %s::int) n
"""


def read_with_podsteps(url: str, query: str = "table orders") -> int:
    from podsteps.sources.sql import read_sql

    return sum(batch.num_rows for batch in read_sql(url, query))


def read_unconstrained_numeric(url: str) -> int:
    return read_with_podsteps(url, "select *, price * quantity as total from orders")


def copy_into_arrow(url: str) -> int:
    from pyarrow import csv

    text = io.BytesIO()
    with psycopg.connect(url) as session, session.cursor().copy("copy orders to stdout csv header") as lines:
        text.writelines(lines)
    text.seek(0)
    return csv.read_csv(text).num_rows


def read_with_pandas(url: str) -> int:
    from pandas import read_sql

    with psycopg.connect(url) as session:
        return len(read_sql("table orders", session))


READERS = {
    "podsteps": read_with_podsteps,
    "podsteps_bare_numeric": read_unconstrained_numeric,
    "copy_into_arrow": copy_into_arrow,
    "pandas": read_with_pandas,
}


def compare_readers(rows: str = "2000000", *names: str) -> None:
    with tempfile.TemporaryDirectory() as directory, run_private_server(Path(directory)) as url:
        with psycopg.connect(url, autocommit=True) as session:
            session.execute(TABLE, [int(rows)])
            session.execute("vacuum orders")
        for name in names or READERS:
            start = time.perf_counter()
            report = subprocess.check_output(
                [sys.executable, "-P", "-Wignore", __file__, name], input=url, text=True
            )
            print(f"{name:22} {time.perf_counter() - start:5.1f} s  {report}", end="")


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1] in READERS:
        row_count = READERS[sys.argv[1]](input())
        print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MiB  {row_count} rows")
    else:
        compare_readers(*sys.argv[1:])
