import errno
import os
from pathlib import Path

import pyarrow as pa
import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.runtime import tables
from podsteps.runtime.file_transfer import collect_outputs, download_inputs
from podsteps.runtime.store import Store, get_run_directory
from podsteps.runtime.values import decode_argument
from podsteps.task import Task

TABLE = pa.table({"id": [1, 2]})


def test_a_downloaded_file_keeps_its_name_and_content(store, tmp_path):
    (tmp_path / "été 1.csv.gz").write_bytes(b"\0not gzip\r\n")
    copy = store.download(store.upload(tmp_path / "été 1.csv.gz"))
    assert (copy.name, copy.read_bytes()) == ("été 1.csv.gz", b"\0not gzip\r\n")


def test_a_download_to_a_full_disk_fails(store, tmp_path, run_step):
    (tmp_path / "large.csv").write_bytes(bytes(200_000))
    source = """
import resource
from pathlib import Path

resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

def step(file: Path) -> int:
    return file.stat().st_size
"""
    result = run_step(source, file=store.upload(tmp_path / "large.csv"))
    assert (result.exit_code, "File too large" in result.log) == (1, True)


def test_the_encodings_preserve_extreme_nested_and_categorical_values(store):
    table = pa.table(
        {
            "int64": [-(2**63), 2**63 - 1, None, -(2**63)],
            "uint64": pa.array([0, 2**64 - 1, None, 2**63], pa.uint64()),
            "int32": pa.array([2**31 - 1, -(2**31), None, 2**31 - 1], pa.int32()),
            "nulls": pa.nulls(4),
            "category": pa.DictionaryArray.from_arrays([2, 0, None, 2], ["c", "b", "a"], ordered=True),
            "a": [{"b": 1, "c": 0.5, "d": [1, None]}, None, {"d": []}, {}],
            "a.b": ["text"] * 4,
            "a.c": [1] * 4,
        }
    )
    assert tables.read_table([tables.write_table(table, store)], "Table", store).equals(table)


def test_a_retry_does_not_overwrite_the_previous_output(store, tmp_path):
    first = tables.write_table(TABLE, store)
    second = tables.write_table(TABLE.slice(1), Store(store.location, tmp_path, Task("dag", "run", "task")))
    assert [len(tables.read_table([part], "Table", store)) for part in (first, second)] == [2, 1]


def test_a_step_that_fails_while_writing_leaves_no_file(store, stored_files):
    def generate_batches():
        yield TABLE
        raise ConnectionError

    with pytest.raises(ConnectionError), store:
        tables.write_table(TABLE, store)
        tables.write_table(generate_batches(), store)
    assert stored_files() == []


def test_a_missing_input_is_an_error_and_not_an_empty_table(store):
    reference = tables.write_table(TABLE, store)
    store.remove_run("dag", "run")
    with pytest.raises(PermanentError, match="no longer in the store"):
        tables.read_table([reference], "RecordBatchReader", store)


def test_a_truncated_input_is_rejected(store):
    reference = tables.write_table(TABLE, store)
    os.truncate(Path(store.location, reference["path"]), 10)
    with pytest.raises(PermanentError, match="has changed since it was stored"):
        tables.read_table([reference], "Table", store)


def test_a_full_store_is_reported_as_a_transient_error(store):
    def write_content(sink):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(PodstepsError, match=f"{store.location} is full") as raised:
        store.write("file", "big", write_content)
    assert not isinstance(raised.value, PermanentError)


@pytest.mark.parametrize(
    "path",
    ["../private", "v1/../../private", "{outside}", "v1/link", "file://{outside}", "v1//x", "v1/\0", None],
)
def test_a_reference_in_a_parameter_cannot_reach_outside_the_store(store, tmp_path, path):
    outside = tmp_path / "private"
    outside.write_text("secret")
    Path(store.location, "v1").mkdir()
    Path(store.location, "v1/link").symlink_to(outside)
    reference = {"podsteps": "file", "path": path and path.format(outside=outside), "bytes": 6}
    with pytest.raises(PermanentError, match="outside the store"):
        decode_argument(reference, Path, store)


def test_special_run_ids_map_to_distinct_directories_inside_the_store():
    run_ids = ["..", "../..", "a/b", "a_b", "a:b", "é" * 300, "è" * 300]
    directories = {get_run_directory("dag", run_id) for run_id in run_ids}
    assert len(directories) == len(run_ids)
    assert all(path.count("/") == 2 and ".." not in path and len(path) < 200 for path in directories)


def test_a_commands_files_stay_in_its_working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    (tmp_path / "private").write_text("secret")
    (tmp_path / "work/link").symlink_to(tmp_path / "private")
    monkeypatch.chdir(tmp_path / "work")
    for name in ("../private", str(tmp_path / "private"), "link"):
        with pytest.raises(PermanentError, match="outside the command's working directory"):
            collect_outputs(name)
        with pytest.raises(PermanentError, match="outside the command's working directory"):
            download_inputs({name: tmp_path / "input"})
