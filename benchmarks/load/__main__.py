"""Times each loader's process on one private server, and compares every value and type after each load."""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.load.cases import GROUPS, Case
from benchmarks.load.comparison import build_references, compare_table
from benchmarks.load.inputs import Input
from benchmarks.load.loaders import PODSTEPS_LOADERS, build_command, is_supported
from benchmarks.load.peers import PEERS
from benchmarks.load.report import Runs, RunsByLoader, find_fastest_peer, print_report
from benchmarks.load.timing import (
    format_cell,
    get_median_seconds,
    is_valid,
    measure_command,
    recreate_database,
)
from podsteps.local.postgres import run_private_server
from podsteps.testing.database import Database

# A peer runs only once in a group if its time exceeds the fastest peer's by this factor in every case.
SLOW_PEER_FACTOR = 1.5


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    default_groups = [name for name in GROUPS if not name.startswith("tenfold")]
    default_loaders = [*PODSTEPS_LOADERS, "duckdb", "ingestr", "limit"]
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=default_groups)
    parser.add_argument(
        "--loaders", nargs="+", choices=[*PODSTEPS_LOADERS, *PEERS, "limit"], default=default_loaders
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="a peer much slower than another runs only once"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the row counts, as in 0.01")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    runs: Runs = {}
    with TemporaryDirectory() as directory, run_private_server(Path(directory, "postgres")) as url:
        server, binary_path = Database(url), Path(directory, "rows.binary")
        # To compile each loader's bytecode, and bring it into the page cache.
        for file_format in ("csv", "parquet"):
            warm_up = Case("warm-up", Input("orders", 100, file_format))
            run_group(server, [warm_up], arguments.loaders, 1, binary_path)
        for name in arguments.groups:
            cases = [replace(case, input=case.input.scale_rows(arguments.scale)) for case in GROUPS[name]]
            runs |= run_group(server, cases, arguments.loaders, arguments.rounds, binary_path)
        [(server_version,)] = server.query("show server_version")
    print_report(runs, arguments.loaders, server_version.split()[0])
    if failures := [
        f"{case.title}, {loader}: {format_cell(by_loader[loader])}"
        for case, by_loader in runs.items()
        for loader in PODSTEPS_LOADERS
        if any(run.problem or run.type_differences for run in by_loader[loader])
    ]:
        sys.exit("\n".join(["podsteps failed, or its table differs from the input:", *failures]))


def run_group(
    server: Database, cases: list[Case], loaders: list[str], round_count: int, binary_path: Path
) -> Runs:
    references = build_references(recreate_database(server, "bench").url, cases, binary_path)
    runs: Runs = {case: defaultdict(list) for case in cases}
    for _ in range(round_count):
        for loader in loaders:
            url = recreate_database(server, "bench").url
            for case, reference in zip(cases, references, strict=True):
                if is_supported(loader, case):
                    command = build_command(loader, case, url, case is cases[0], binary_path)
                    run = measure_command(command, url)
                    if not run.problem:
                        run.problem, run.type_differences = compare_table(
                            url, reference, is_peer=loader in PEERS
                        )
                    runs[case][loader].append(run)
                    print(f"{case.title}, {loader}: {format_cell([run])}", file=sys.stderr)
        # Reversed, so that a drift in the machine's speed does not always favour the same loader.
        loaders = [
            loader for loader in reversed(loaders) if any(is_repeated(loader, *item) for item in runs.items())
        ]
    return runs


def is_repeated(loader: str, case: Case, by_loader: RunsByLoader) -> bool:
    """Return False for a peer whose time in `case` is too long to determine a ratio."""
    if loader not in PEERS or loader == case.target_peer:
        return True
    if not is_valid(by_loader[loader]):
        return False
    fastest_seconds = get_median_seconds(by_loader[find_fastest_peer(by_loader)])
    return get_median_seconds(by_loader[loader]) <= SLOW_PEER_FACTOR * fastest_seconds


if __name__ == "__main__":
    main()
