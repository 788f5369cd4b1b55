"""Times each tool's process on private servers, and compares every value of its copy with the source."""

import argparse
import random
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.load.timing import (
    Measurement,
    format_cell,
    format_ratio,
    measure_command,
    print_table,
    recreate_database,
)
from benchmarks.replicate.sources import Source
from benchmarks.replicate.tools import OTHER_TOOLS, PODSTEPS_TOOLS, build_command
from podsteps.local.postgres import run_private_server
from podsteps.testing.database import Database
from podsteps.testing.mariadb import MySQLDatabase, run_mariadb_server


class Group(NamedTuple):
    title: str
    row_count: int
    is_mysql: bool = False
    table_count: int = 1
    key_type: str = "bigint"


GROUPS = {
    "postgres": Group("PostgreSQL, 2,000,000 rows", 2_000_000),
    "mariadb": Group("MariaDB, 2,000,000 rows", 2_000_000, is_mysql=True),
    "uuid": Group("PostgreSQL, 2,000,000 UUID keys", 2_000_000, key_type="uuid"),
    "postgres-tables": Group("PostgreSQL, 200 tables of 100 rows", 100, table_count=200),
    "mariadb-tables": Group("MariaDB, 200 tables of 100 rows", 100, is_mysql=True, table_count=200),
    "small": Group("PostgreSQL, 100 rows", 100),
    "tenfold": Group("PostgreSQL, 20,000,000 rows", 20_000_000),
    "tenfold-mariadb": Group("MariaDB, 20,000,000 rows", 20_000_000, is_mysql=True),
}
# MariaDB then holds its tables in memory, as PostgreSQL does through the page cache.
MARIADB_OPTIONS = ("--innodb-buffer-pool-size=4G", "--innodb-log-file-size=512M", "--secure-file-priv=")

type Runs = dict[str, dict[str, list[Measurement]]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tools = [*PODSTEPS_TOOLS, *OTHER_TOOLS]
    default_groups = [name for name in GROUPS if not name.startswith("tenfold")]
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=default_groups)
    parser.add_argument("--tools", nargs="+", choices=tools, default=tools)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    runs: Runs = defaultdict(lambda: defaultdict(list))
    with (
        TemporaryDirectory() as directory,
        run_private_server(Path(directory, "postgres")) as postgres_url,
        run_mariadb_server(Path(directory, "mariadb"), *MARIADB_OPTIONS) as mysql_url,
    ):
        servers = Database(postgres_url), MySQLDatabase(mysql_url)
        # To compile each tool's bytecode, and bring it into the page cache.
        for is_mysql in (False, True):
            run_group(
                *servers, Group("", 100, is_mysql), arguments.tools, 1, defaultdict(lambda: defaultdict(list))
            )
        for name in arguments.groups:
            run_group(*servers, GROUPS[name], arguments.tools, arguments.rounds, runs)
    print_report(runs, arguments.tools)
    if any(run.problem for by_tool in runs.values() for tool in PODSTEPS_TOOLS for run in by_tool[tool]):
        sys.exit("A run of podsteps failed, or its copy differs from the source.")


def run_group(
    postgres: Database, mysql: MySQLDatabase, group: Group, tools: list[str], round_count: int, runs: Runs
) -> None:
    mysql.query("drop database if exists source; create database source")
    source = Source(
        recreate_database(postgres, "source"),
        MySQLDatabase(f"{mysql.url}/source") if group.is_mysql else None,
        [f"t{index}" for index in range(group.table_count)],
        group.row_count,
        group.key_type,
    )
    source.fill_tables()
    generator = random.Random(1)

    def time_run(case: str, tool: str, command: list[str], url: str) -> None:
        run = measure_command(command, url)
        run.problem = run.problem or ("" if source.is_equal_to_copy(url) else "wrong values")
        runs[f"{group.title}, {case}"][tool].append(run)
        if group.title:
            print(f"{group.title}, {case}, {tool}: {format_cell([run])}", file=sys.stderr)

    for _ in range(round_count):
        for tool in tools:
            url = recreate_database(postgres, "warehouse").url
            if command := build_command(tool, source, url):
                time_run("first copy", tool, command, url)
                if tool in PODSTEPS_TOOLS:
                    time_run("unchanged", tool, command, url)
                    source.change_rows(generator)
                    time_run("0.1% changed", tool, command, url)


def print_report(runs: Runs, tools: list[str]) -> None:
    """The other tools can only copy everything again, so each ratio is over their first copy."""
    peers = [tool for tool in ("duckdb", "ingestr") if tool in tools]
    rows = []
    for title, by_tool in runs.items():
        first_copies = runs[f"{title.rpartition(', ')[0]}, first copy"]
        ratios = [format_ratio(by_tool[tools[0]], first_copies[peer]) for peer in peers]
        rows.append([title, *(format_cell(by_tool[tool]) for tool in tools), *ratios])
    print_table(["Replication", *tools, *(f"{peer} / {tools[0]}" for peer in peers)], rows)


if __name__ == "__main__":
    main()
