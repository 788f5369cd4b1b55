"""The command line of each loader."""

import json
import sys
from pathlib import Path

from benchmarks.load.cases import Case
from benchmarks.load.comparison import build_psql_command, format_columns
from benchmarks.load.duckdb_sql import format_duckdb_sql
from benchmarks.load.inputs import CACHE
from benchmarks.load.peers import install_peer
from podsteps.protocol import Call

SCRIPTS = str(Path(__file__).with_name("scripts.py"))
DUCKDB_SCRIPT = str(Path(__file__).with_name("duckdb_script.py"))
PODSTEPS_LOADERS = ("command", "function", "step")
INGESTR_STRATEGIES = {"replace": "replace", "merge": "merge", "history": "scd2", "partition": "delete+insert"}
# The modes and the formats of the peers that cannot load every case. They have no checks either.
SUPPORT = {
    "ingestr": (INGESTR_STRATEGIES, ("csv", "parquet", "jsonl")),
    "dlt": (("replace", "merge"), ("csv", "parquet", "jsonl")),
    "pandas": (("replace",), ("csv", "parquet", "jsonl", "xlsx")),
}


def is_supported(loader: str, case: Case) -> bool:
    if loader in SUPPORT:
        modes, formats = SUPPORT[loader]
        return case.mode in modes and case.input.format in formats and not case.checks
    if loader == "duckdb":
        return case.input.format != "xlsx"  # PyPI has no excel extension for this version.
    return loader != "limit" or case.has_limit


def build_command(loader: str, case: Case, url: str, is_new_table: bool, binary_path: Path) -> list[str]:
    """Return the command line that loads `case` into the table `t`. `limit` loads `binary_path` instead."""
    path = case.input.prepare_file()
    match loader:
        case "command":
            return [
                *(
                    str(Path(sys.executable).with_name("podsteps")),
                    "load",
                    str(path),
                    "t",
                    f"--mode={case.mode}",
                ),
                *(f"--key={name}" for name in case.key),
                *([f"--checks={json.dumps(case.checks)}"] if case.checks else []),
            ]
        case "step":
            data: object = str(path)
            if case.input.format == "parquet":
                data = {
                    "podsteps": "table",
                    "path": str(path.relative_to(CACHE)),
                    "bytes": path.stat().st_size,
                }
            arguments = {"data": data, "table": "t", **case.options}
            call = Call("steps:load", arguments, connections={"postgres": "WAREHOUSE_CONNECTION"})
            return [sys.executable, *call.build_command()[1:]]
        case "limit":
            create = f"create table t ({format_columns(case.input.read_column_types())})"
            return build_psql_command(url, create, rf"\copy t from '{binary_path}' (format binary, freeze)")
        case "duckdb":
            return [install_peer(loader), "-P", DUCKDB_SCRIPT, url, format_duckdb_sql(case, is_new_table)]
        case "ingestr":
            key_flag = "--incremental-key" if case.mode == "partition" else "--primary-key"
            return [
                *(
                    install_peer(loader, "ingestr"),
                    "ingest",
                    "--yes",
                    "--progress=log",
                    "--no-load-timestamp",
                ),
                *(f"--source-uri={case.input.format}://{path}", "--source-table=t"),
                *(f"--dest-uri={url}?sslmode=disable", "--dest-table=public.t"),
                f"--incremental-strategy={INGESTR_STRATEGIES[case.mode]}",
                *(f"{key_flag}={name}" for name in case.key),
            ]
    python = sys.executable if loader == "function" else install_peer(loader)
    return [python, "-P", SCRIPTS, loader, str(path), url, json.dumps(case.options)]
