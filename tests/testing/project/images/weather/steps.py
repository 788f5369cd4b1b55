import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import helpers
import httpx
import pyarrow as pa
import units
from lib.units import Temperature

from podsteps import Skip

HELPERS_NAME = helpers.NAME
LIMIT = 3
LOCK = threading.Lock()
EVENTS = []


class NoReadingsError(Skip):
    pass


@dataclass
class Reading:
    town: str
    celsius: int


def _double(number):
    return 2 * number


def echo(value):
    return value


def get_type_name(value):
    return type(value).__name__


def get_limit(offset: int = 0) -> int:
    return LIMIT + offset


def get_temperatures():
    return Temperature(1), units.Temperature(2)


def get_readings():
    return {"latest": Reading("Bergen", 2)}


def add_revenue(orders):
    return orders.assign(revenue=orders.quantity * orders.price)


def generate_numbers():
    try:
        for number in range(10**9):
            EVENTS.append(number)
            yield number
    finally:
        EVENTS.append("closed")


def read_until_failure():
    def generate_batches():
        yield pa.record_batch({"id": [1]})
        raise Skip("The second batch is missing.")

    return pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), generate_batches())


def count_until_failure(items):
    count = 0
    try:
        for _ in items:
            count += 1
    except Skip as error:
        return count, str(error)


def raise_error(name):
    request = httpx.Request("GET", "http://127.0.0.1/")
    raise {
        "skip": Skip("No readings."),
        "subclass": NoReadingsError("No readings."),
        "sibling": helpers.SensorError(sensor=7),
        "http": httpx.HTTPStatusError("Not found.", request=request, response=httpx.Response(404)),
        "lock": ValueError(LOCK),
        "exit": SystemExit(3),
    }[name]


def print_output():
    print("é on stdout")
    print("on stderr", file=sys.stderr)
    subprocess.run(["echo", "from a subprocess"], check=True)


def get_context():
    return os.environ.get("WEATHER_TOWN"), Path.cwd()


def exit_process():
    print("last message", file=sys.stderr)
    os._exit(7)


def kill_process():
    os.kill(os.getpid(), signal.SIGKILL)


def interrupt_caller(process_id):
    os.kill(process_id, signal.SIGUSR1)
    time.sleep(60)
