"""Each Python tool as its users would call it: `scripts.py TOOL SOURCE_URL WAREHOUSE_URL`."""

import sys
from functools import partial
from urllib.parse import urlsplit


def replicate_with_podsteps(source_url: str, url: str) -> None:
    from podsteps.warehouse import replicate

    replicate(source_url, schema="raw", url=url)


def copy_with_duckdb(source_url: str, url: str, *, has_key: bool) -> None:
    from benchmarks.load.duckdb_script import connect_duckdb

    engine, schema = "postgres", "public"
    if (parts := urlsplit(source_url)).scheme == "mysql":
        engine, schema = "mysql", parts.path[1:]
    session = connect_duckdb(url, f"{engine}_scanner")
    session.execute(f"attach '{source_url}' as source (type {engine}, read_only)")
    tables = session.execute(f"show tables from source.{schema}").fetchall()
    session.execute("begin; create schema if not exists warehouse.raw")
    for (table,) in tables:
        session.execute(f"create or replace table warehouse.raw.{table} as from source.{schema}.{table}")
        if has_key:
            session.execute(
                f"call postgres_execute('warehouse', 'alter table raw.{table} add primary key (id)')"
            )
    session.execute("commit")


if __name__ == "__main__":
    tools = {
        "function": replicate_with_podsteps,
        "duckdb": partial(copy_with_duckdb, has_key=True),
        "duckdb-no-key": partial(copy_with_duckdb, has_key=False),
    }
    tools[sys.argv[1]](*sys.argv[2:])
