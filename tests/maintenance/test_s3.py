"""The table store and its retention on an S3 server."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow.fs import FileSelector

from podsteps.errors import PermanentError
from podsteps.maintenance import directories
from podsteps.runtime.store import Store, get_run_directory
from podsteps.runtime.values import decode_argument, encode_result
from podsteps.task import Task

pytestmark = pytest.mark.xdist_group("s3")

ORDERS = pa.table({"id": [2**62, None], "price": [Decimal("0.001"), Decimal("2.550")]})


@pytest.fixture
def store(bucket, tmp_path):
    return lambda run_id: Store(f"{bucket}/outputs", tmp_path, Task("sales", run_id, "extract"))


def list_files(store):
    entries = store.filesystem.get_file_info(FileSelector("", recursive=True, allow_not_found=True))
    return sorted(entry.path for entry in entries if entry.is_file)


def test_a_table_and_a_file_pass_between_steps(store, tmp_path):
    (report := tmp_path / "é report.txt").write_text("text")
    run_id = "scheduled__2024-03-01T06:00:00+00:00"
    outputs = encode_result({"orders": ORDERS, "report": report}, store(run_id))
    assert decode_argument(outputs["orders"], pa.Table, store(run_id)) == ORDERS
    assert store(run_id).download(outputs["report"]).read_text() == "text"


def test_a_failed_step_leaves_no_file(store):
    kept = encode_result(ORDERS, store("one"))
    with pytest.raises(ZeroDivisionError), store("one") as failing:
        encode_result([ORDERS, 1], failing)
        raise ZeroDivisionError
    assert list_files(failing) == [kept["path"]]


def test_a_store_without_its_bucket_is_reported(bucket, tmp_path):
    mistyped = Store(f"{bucket}s/outputs", tmp_path)
    with pytest.raises(PermanentError, match=f"{mistyped.location} has no bucket"), mistyped:
        encode_result(ORDERS, mistyped)


def test_only_old_outputs_of_runs_that_are_not_retained_are_deleted(store):
    expired, kept = encode_result(ORDERS, store("finished")), encode_result(ORDERS, store("running"))
    location, retained = store("finished").location, {get_run_directory("sales", "running")}
    now, minute = datetime.now(UTC), timedelta(minutes=1)

    assert (
        directories.delete_expired(location, directories.OUTPUT_PATTERNS, now - minute, retained)
        == "removed directories: 0"
    )
    assert (
        directories.delete_expired(location, directories.OUTPUT_PATTERNS, now + minute, retained)
        == "removed directories: 1"
    )

    assert list_files(store("finished")) == [kept["path"]]
    with pytest.raises(PermanentError, match="no longer in the store"):
        decode_argument(expired, pa.Table, store("finished"))


def test_old_logs_are_deleted_and_other_files_are_kept(bucket, tmp_path):
    bucket_root = Store(bucket, tmp_path)
    finished, running = (
        directories.get_log_directory("sales", f"manual__2024-03-0{day}T06:00:00+00:00") for day in (1, 2)
    )
    paths = [
        f"logs/{finished}/attempt=1.log",
        f"logs/{running}/attempt=1.log",
        f"others/{finished}/attempt=1.log",
    ]
    for path in paths:
        bucket_root.filesystem.open_output_stream(path).close()

    directories.delete_expired(
        f"{bucket}/logs", directories.LOG_PATTERNS, datetime.now(UTC) + timedelta(minutes=1), {running}
    )

    assert list_files(bucket_root) == paths[1:]
