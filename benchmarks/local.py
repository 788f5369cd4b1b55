"""Times the commands and steps that need no cluster, in a new project: `make bench-local`.

CPU seconds and peak memory cover the command and the processes that it waits for.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from podsteps.cli.display import print_table
from podsteps.project.init import create_project
from podsteps.protocol import RECEIPT_VARIABLE, STORE_VARIABLE, Call

PODSTEPS = str(Path(sys.executable).with_name("podsteps"))
DAG_COUNT, STEPS_PER_DAG = 200, 20
STEPS = '''
from collections.abc import Iterator
import numpy as np, pyarrow as pa

def same(value: int) -> int:
    return value

def make() -> Iterator[pa.Table]:
    """1 GB in memory, of random values, which barely compress."""
    random, rows = np.random.default_rng(0), 250_000
    for _ in range(100):
        ids, codes = random.integers(2**62, size=rows), random.integers(10**11, 10**12, size=rows)
        prices, sizes = random.random(rows), random.integers(100, size=rows)
        yield pa.table({"id": ids, "price": prices, "size": sizes, "code": pa.array(codes).cast("string")})

def stream(table: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    yield from table

def whole(table: pa.Table) -> pa.Table:
    assert table.nbytes >= 10**9
    return table
'''
DAG = """
from airflow.sdk import DAG
from podsteps import daily, defaults, image

steps, value = image("bench"), 0
with DAG("chain_{number}", schedule=daily(), default_args=defaults()):
    for _ in range({steps}):
        value = steps.same(value)
"""


@dataclass
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(command: Sequence[str], repeat_count: int = 1, **environment: str) -> Measurement:
    """Run `command` `repeat_count` times, and return the measurement with the median duration."""
    measurements = []
    for _ in range(repeat_count):
        with Path("output").open("w") as output:
            start_time = time.perf_counter()
            child = subprocess.Popen(command, env=os.environ | environment, stdout=output, stderr=output)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start_time
        if status:
            sys.exit(f"{' '.join(command)} failed:\n{Path('output').read_text()}")
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        measurements.append(Measurement(seconds, usage.ru_utime + usage.ru_stime, peak))
    return sorted(measurements, key=lambda measurement: measurement.seconds)[repeat_count // 2]


def measure_commands() -> Iterator[tuple[str, Measurement]]:
    run = [PODSTEPS, "run", "daily_etl_pipeline"]
    yield "podsteps --help", measure([PODSTEPS, "--help"], repeat_count=9)
    yield "run daily_etl_pipeline, cold: packages downloaded, nothing built", measure(run)
    yield "run daily_etl_pipeline, warm", measure(run, repeat_count=3)
    yield "list, 1 DAG", measure([PODSTEPS, "list"])
    for number in range(DAG_COUNT):
        Path(f"dags/chain_{number}.py").write_text(DAG.format(number=number, steps=STEPS_PER_DAG))
    yield f"list, with {DAG_COUNT} more DAGs of {STEPS_PER_DAG} steps", measure([PODSTEPS, "list"])
    yield "run daily_etl_pipeline, beside those", measure(run)
    yield f"run one of those, {STEPS_PER_DAG} steps", measure([PODSTEPS, "run", "chain_0"])


def measure_transfers() -> Iterator[tuple[str, Measurement]]:
    """Run each step as its pod does, so that the peak memory covers only the step."""

    def measure_step(name: str, **arguments: Any) -> Measurement:
        command = [sys.executable, *Call(f"steps:{name}", arguments).build_command()[1:]]
        variables = {STORE_VARIABLE: str(Path.cwd()), RECEIPT_VARIABLE: "receipt.json"}
        return measure(command, PYTHONPATH="images/bench", **variables)

    yield "a step that passes through a number", measure_step("same", value=1)
    yield "a step that yields a 1 GB table", measure_step("make")
    table = json.loads(Path("receipt.json").read_text())["value"]
    yield "a step that passes it through as a stream", measure_step("stream", table=table)
    yield "a step that passes it through as one pa.Table", measure_step("whole", table=table)


def main() -> None:
    uv_cache = subprocess.check_output([sys.executable, "-m", "uv", "cache", "dir"], text=True).strip()
    for name in [name for name in os.environ if name.startswith("PODSTEPS_")]:
        del os.environ[name]
    with TemporaryDirectory() as temporary_directory:
        os.environ.update(XDG_CACHE_HOME=f"{temporary_directory}/cache", UV_CACHE_DIR=uv_cache)
        create_project(project := Path(temporary_directory, "project"))
        os.chdir(project)
        shutil.copytree("images/warehouse", "images/bench")
        Path("images/bench/steps.py").write_text(STEPS)
        rows = []
        for benchmark in (measure_commands, measure_transfers):
            for name, measurement in benchmark():
                print(f"Timed {name}", file=sys.stderr)
                seconds, cpu_seconds, peak_mib = astuple(measurement)
                rows.append((name, f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{peak_mib:,.0f}"))
    print_table(["", "seconds", "CPU seconds", "peak MiB"], rows, numeric_indexes=[1, 2, 3])


if __name__ == "__main__":
    main()
