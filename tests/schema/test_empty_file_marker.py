"""A load that deletes rows refuses an empty file also when a step has read it with `read_file`."""

import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.runtime import tables
from podsteps.runtime.store import Store
from podsteps.sources.files import read_file
from podsteps.task import Task
from podsteps.warehouse import load

PARTITION = {"mode": "partition", "partition": {"day": "1"}}
CONTENT = {"csv": "day,v\n1,2\n", "jsonl": '{"day": 1, "v": 2}\n'}


@pytest.fixture(params=["reader", "table", "stored", "stored twice", "gathered"])
def pass_on(request, tmp_path):
    """Passes a reader to the loader in one of the ways that a step can."""
    store = Store(str(tmp_path), tmp_path, Task("dag", "run", "task"))

    def round_trip(outputs, table_type):
        return tables.read_table([tables.write_table(output, store) for output in outputs], table_type, store)

    return {
        "reader": lambda reader: reader,
        "table": lambda reader: reader.read_all(),
        "stored": lambda reader: round_trip([reader], "RecordBatchReader"),
        "stored twice": lambda reader: round_trip([round_trip([reader], "RecordBatchReader")], "Table"),
        "gathered": lambda reader: round_trip([pa.table({}), reader], "RecordBatchReader"),
    }[request.param]


@pytest.mark.parametrize("suffix", CONTENT)
@pytest.mark.parametrize("has_other_file", [False, True])
def test_an_empty_file_deletes_no_rows(pass_on, tmp_path, warehouse_url, query, suffix, has_other_file):
    load(pa.table({"day": [1], "v": [1]}), "t", url=warehouse_url)
    (tmp_path / f"empty.{suffix}").touch()
    if has_other_file:
        (tmp_path / f"other.{suffix}").write_text(CONTENT[suffix])
    pattern = f"{tmp_path}/*.{suffix}"
    for options in (PARTITION, {"mode": "replace", "allow_empty": True}):
        with pytest.raises(PermanentError, match=f"empty.{suffix} is empty"):
            load(pass_on(read_file(pattern)), "t", url=warehouse_url, **options)
    assert query("table t") == [(1, 1)]
    assert load(pass_on(read_file(pattern)), "t", url=warehouse_url, mode="append").rows == has_other_file


def test_a_file_with_only_a_header_clears_the_partition(pass_on, tmp_path, warehouse_url, query):
    load(pa.table({"day": [1], "v": [1]}), "t", url=warehouse_url)
    (tmp_path / "a.csv").write_text("day,v\n")
    load(pass_on(read_file(tmp_path / "a.csv")), "t", url=warehouse_url, **PARTITION)
    assert query("table t") == []
