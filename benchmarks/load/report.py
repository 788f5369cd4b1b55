"""Prints the results as Markdown."""

import statistics

from benchmarks.load.cases import Case
from benchmarks.load.loaders import PODSTEPS_LOADERS
from benchmarks.load.peers import PEERS, get_peer_version
from benchmarks.load.timing import (
    Measurement,
    format_cell,
    format_ratio,
    get_median_seconds,
    is_valid,
    print_table,
)

type RunsByLoader = dict[str, list[Measurement]]  # A loader that did not run has an empty list.
type Runs = dict[Case, RunsByLoader]


def find_fastest_peer(by_loader: RunsByLoader) -> str:
    """Return the fastest peer whose rows are right, or "" if there is none."""
    peers = [peer for peer in PEERS if is_valid(by_loader[peer])]
    return min(peers, key=lambda peer: get_median_seconds(by_loader[peer]), default="")


def format_seconds(runs: list[Measurement]) -> str:
    return f"{get_median_seconds(runs):.2f} s" if is_valid(runs) else ""


def print_targets(runs: Runs, interface: str) -> None:
    rows = []
    for case, by_loader in runs.items():
        if case.target:
            peer = case.target_peer or find_fastest_peer(by_loader)
            ours, theirs, limit = by_loader[interface], by_loader[peer], by_loader["limit"]
            times = [format_seconds(ours), peer, format_seconds(theirs), format_ratio(ours, theirs)]
            targets = [f"{ratio:.1f}x" for ratio in case.target]
            rows.append([case.title, *times, *targets, format_seconds(limit), format_ratio(limit, theirs)])
    if rows:
        time_titles = [interface, "Peer", "Peer's time", "Ratio"]
        print_table(["Load", *time_titles, "At least", "Goal", "Limit", "Limit's ratio"], rows)


def print_cases(runs: Runs, loaders: list[str], interface: str) -> None:
    rows = []
    for case, by_loader in runs.items():
        ours, peer, row_count = by_loader[interface], find_fastest_peer(by_loader), case.input.row_count
        ratio = format_ratio(ours, by_loader[peer])
        rows.append(
            [
                *(case.title, f"{row_count:,}", *(format_cell(by_loader[loader]) for loader in loaders)),
                ratio and f"{ratio} {peer}",
                f"{get_median_seconds(ours) / row_count * 1e6:,.2f}" if is_valid(ours) else "",
            ]
        )
    print_table(["Load", "Rows", *loaders, "Over the fastest peer", "µs per row"], rows)


def print_report(runs: Runs, loaders: list[str], server_version: str) -> None:
    interface = next((loader for loader in loaders if loader in PODSTEPS_LOADERS), PODSTEPS_LOADERS[0])
    print_targets(runs, interface)
    print_cases(runs, loaders, interface)
    versions = [f"{peer} {get_peer_version(peer)}" for peer in PEERS if peer in loaders]
    load_average = statistics.mean(
        [run.load_average for by_loader in runs.values() for loader in loaders for run in by_loader[loader]]
        or [0]
    )
    print(f"Median time and peak memory. The ratios and the time per row are those of the {interface}.")
    print("The limit is COPY FREEZE of a binary file, by psql.")
    print(f"{', '.join([f'PostgreSQL {server_version}', *versions])}. Mean load average {load_average:.1f}.")
