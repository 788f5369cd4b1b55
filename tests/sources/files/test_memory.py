"""The garbage collector does not account for Arrow's memory, so reference counting must free the rows."""

import gc
import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from podsteps import warehouse
from podsteps.sources.files import read_file

ROWS = [{"id": number, "price": f"{number}.50", "day": "2024-03-01"} for number in range(50_000)]
NESTED = [{"order": row, "tags": ["new"]} for row in ROWS]
WRITERS = {
    "csv": lambda path: pyarrow.csv.write_csv(pa.Table.from_pylist(ROWS), path),
    "json": lambda path: path.write_text(json.dumps(NESTED)),
    "jsonl": lambda path: path.write_text("\n".join(map(json.dumps, NESTED))),
    "parquet": lambda path: pq.write_table(pa.Table.from_pylist(NESTED), path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_load_leaves_no_rows_in_a_reference_cycle(suffix, tmp_path, warehouse_url):
    WRITERS[suffix](path := tmp_path / f"orders.{suffix}")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert warehouse.load(path, "orders", url=warehouse_url).rows == len(ROWS)
        gc.collect()
        garbage_lengths = [len(item) for item in gc.garbage if isinstance(item, pa.Array | list | dict)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert max(garbage_lengths, default=0) < 1000


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_chunk_of_short_cells_is_limited_by_their_count(suffix, tmp_path):
    table = pa.table({f"c{number}": pa.repeat(pa.scalar(1, pa.int8()), 15_000) for number in range(200)})
    (pq.write_table if suffix == "parquet" else pyarrow.csv.write_csv)(
        table, path := tmp_path / f"a.{suffix}"
    )
    cell_counts = [batch.num_rows * batch.num_columns for batch in read_file(path)]
    assert sum(cell_counts) == 3_000_000
    assert max(cell_counts) < 1_100_000
