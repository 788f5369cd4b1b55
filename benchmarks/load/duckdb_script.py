"""Runs SQL in DuckDB, with PostgreSQL attached as `warehouse`: `duckdb_script.py URL SQL`."""

import sys
from pathlib import Path
from sysconfig import get_path
from typing import Any


def connect_duckdb(url: str, *extensions: str) -> Any:
    import duckdb  # type: ignore[import-not-found]

    session = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in {"postgres_scanner", *extensions}:
        [path] = Path(get_path("purelib"), f"duckdb_extension_{name}").rglob(f"{name}.duckdb_extension")
        session.execute(f"load '{path}'")
    session.execute(f"attach '{url}' as warehouse (type postgres)")
    return session


if __name__ == "__main__":
    url, statements = sys.argv[1:]
    connect_duckdb(url).execute(statements)
