"""Logs the time, and creates a temporary file.

Each task has its own pod, so no other task could read that file. `my-first-dag` passes one between tasks.

**On failure** read the task's log. The next hour's run does not depend on this one.
"""

from datetime import UTC, datetime
from tempfile import NamedTemporaryFile

from airflow.sdk import dag, task

from podsteps import defaults


@dag(
    description="Two small tasks, every hour",
    schedule="@hourly",
    default_args=defaults(),
    tags=["example", "basics"],
    doc_md=__doc__,
)
def hourly_example() -> None:
    @task
    def log_time() -> None:
        print(f"The time is {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC.")

    @task
    def create_temp_file() -> None:
        with NamedTemporaryFile(prefix="hourly_example_") as file:
            size = file.write(b"This file is removed when the task ends.\n")
            print(f"Wrote {size} bytes to {file.name}.")

    log_time() >> create_temp_file()


hourly_example()
