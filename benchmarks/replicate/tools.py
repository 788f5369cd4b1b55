"""The command line of each tool."""

import json
import sys
from pathlib import Path
from shlex import join

from benchmarks.load.comparison import build_psql_command
from benchmarks.load.peers import install_peer
from benchmarks.replicate.sources import COLUMNS, Source
from podsteps.protocol import Call

SCRIPTS = str(Path(__file__).with_name("scripts.py"))
PODSTEPS_TOOLS = ("command", "function", "step")
# `limit` is a binary COPY piped into COPY FREEZE, and the primary key.
OTHER_TOOLS = ("duckdb", "duckdb-no-key", "ingestr", "limit")


def build_command(tool: str, source: Source, url: str) -> list[str] | None:
    """Return the command line that copies `source` to the schema raw, or None if `tool` cannot."""
    if tool == "command":
        return [str(Path(sys.executable).with_name("podsteps")), "replicate", source.url, "--schema=raw"]
    if tool == "step":
        connections = {"source": "SOURCE_CONNECTION", "postgres": "WAREHOUSE_CONNECTION"}
        call = Call("steps:replicate", {"schema": "raw"}, connections=connections)
        variable = f"SOURCE_CONNECTION={json.dumps({'name': 'source', 'url': source.url})}"
        return ["env", variable, sys.executable, *call.build_command()[1:]]
    if tool == "function" or tool.startswith("duckdb"):
        python = sys.executable if tool == "function" else install_peer("duckdb")
        return [python, "-P", SCRIPTS, tool, source.url, url]
    if len(source.tables) > 1:
        return None
    [table] = source.tables
    if tool == "ingestr":
        source_url = source.url if source.is_mysql else f"{source.url}?sslmode=disable"
        return [
            *(install_peer(tool, "ingestr"), "ingest", "--yes", "--progress=log"),
            *(
                f"--source-uri={source_url}",
                f"--source-table={'source' if source.is_mysql else 'public'}.{table}",
            ),
            *(
                f"--dest-uri={url}?sslmode=disable",
                f"--dest-table=raw.{table}",
                "--incremental-strategy=replace",
            ),
        ]
    if source.is_mysql or source.key_type != "bigint":
        return None
    statements = [
        f"create schema raw; create table raw.{table} (id bigint, {COLUMNS})",
        f"copy raw.{table} from stdin (format binary, freeze)",
        f"alter table raw.{table} add primary key (id)",
    ]
    reader = ["psql", "-X", source.url, "-c", f"copy {table} to stdout (format binary)"]
    return ["sh", "-c", f"{join(reader)} | {join(build_psql_command(url, *statements))}"]
