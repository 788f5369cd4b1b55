"""Steps that fail on purpose, or that report their pod's environment."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from podsteps import Connection, Secret, warehouse


def same(value: Any) -> Any:
    return value


def texts() -> list[str]:
    return ["{{ day }}", "$(HOME) $$ %s", "é\n'\""]


def divide() -> float:
    return 1 / 0


def invert(number: int) -> float:
    return 1 / number


def exhaust_memory() -> int:
    return len(b"x" * 2**30)


def count(lines: int, pause: float = 0) -> str:
    for number in range(lines):
        print(f"line {number}", file=sys.stderr if number % 2 else sys.stdout)
        time.sleep(pause)
    print("last line", end="")
    return os.uname().nodename


def describe_environment() -> dict:
    return {
        "variables": sorted(os.environ),
        "token": Path("/var/run/secrets/kubernetes.io").exists(),
        "read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    }


def leak_secrets(trial_key: Secret, trial_api: Connection) -> None:
    print(f"{len(trial_key)} and {len(trial_api.password)} characters: {trial_key} {trial_api.password}")
    subprocess.run(["sh", "-c", 'echo "child $TRIAL_KEY"'], check=True)
    raise ValueError(f"rejected {trial_key} and {trial_api.password}")


def numbers(rows: int) -> Iterator[pa.RecordBatch]:
    for start in range(0, rows, 100_000):
        ids = range(start, min(start + 100_000, rows))
        yield pa.record_batch({"id": ids, "noise": [os.urandom(8).hex() for _ in ids]})


def load_and_linger(data: pa.RecordBatchReader, table: str, postgres: Connection) -> None:
    print(warehouse.load(data, table, url=postgres.url, mode="append"))
    time.sleep(15)
