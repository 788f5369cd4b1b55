"""Measures a loader's process."""

import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.load.inputs import CACHE, ROOT
from podsteps.testing.database import Database

ENVIRONMENT = {
    "INGESTR_DISABLE_TELEMETRY": "true",
    "DISABLE_TELEMETRY": "true",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    # Every Python loader starts from bytecode, as it does when installed.
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
    "PYTHONPATH": f"{ROOT / 'images' / 'warehouse'}:{ROOT}",
    "PODSTEPS_STORE": str(CACHE),
    "PODSTEPS_TASK": '{"dag_id": "bench", "run_id": "bench", "task_id": "load"}',
}


@dataclass
class Measurement:
    seconds: float
    megabytes: float
    load_average: float
    problem: str = ""  # Why the time cannot be compared.
    type_differences: str = ""


def recreate_database(server: Database, name: str) -> Database:
    server.query(f"drop database if exists {name} with (force)")
    server.query(f"create database {name}")
    return Database(f"{server.url.rpartition('/')[0]}/{name}")


def measure_command(command: list[str], url: str) -> Measurement:
    """Run `command` with `url` as its warehouse, once all earlier writes are on disk."""
    Database(url).query("checkpoint")
    os.sync()
    with TemporaryDirectory() as directory, Path(directory, "log").open("w+") as log:
        environment = (
            os.environ
            | ENVIRONMENT
            | {
                "PODSTEPS_WAREHOUSE_URL": url,
                "WAREHOUSE_CONNECTION": json.dumps({"name": "postgres", "url": url}),
                "PODSTEPS_RECEIPT_FILE": f"{directory}/receipt",
                "HOME": directory,
                "DLT_DATA_DIR": directory,
            }
        )
        load_average, start_time = os.getloadavg()[0], time.perf_counter()
        process = subprocess.Popen(command, env=environment, cwd=directory, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start_time, status
        if status:
            log.seek(0)
            print(log.read()[-1000:], file=sys.stderr)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Measurement(seconds, megabytes, load_average, "failed" if status else "")


def get_median_seconds(runs: list[Measurement]) -> float:
    return statistics.median(run.seconds for run in runs)


def is_valid(runs: list[Measurement]) -> bool:
    return bool(runs) and not any(run.problem for run in runs)


def format_ratio(runs: list[Measurement], peer_runs: list[Measurement]) -> str:
    """Return how many times faster `runs` are than `peer_runs`, or "" unless both are valid."""
    if is_valid(runs) and is_valid(peer_runs):
        return f"{get_median_seconds(peer_runs) / get_median_seconds(runs):.2f}x"
    return ""


def format_cell(runs: list[Measurement]) -> str:
    if not runs:
        return ""
    notes = "; ".join(sorted({note for run in runs for note in (run.problem, run.type_differences) if note}))
    cell = f"{get_median_seconds(runs):.2f} s, {max(run.megabytes for run in runs):.0f} MB"
    return f"{cell} ({notes})" if notes else cell


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()
