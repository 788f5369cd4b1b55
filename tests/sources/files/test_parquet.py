"""How a Parquet file is read. The size of its chunks bounds a load's memory."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.sources.files import read_file
from podsteps.sources.files.chunks import CHUNK_BYTES
from podsteps.sources.files.formats.parquet import MAX_FIRST_BATCH_BYTES


def read_batches(path):
    """Return the ids, the size of each batch, which is one chunk, and the peak of Arrow's memory."""
    initial_bytes, peak_bytes, identifiers, sizes = pa.total_allocated_bytes(), 0, [], []
    for batch in read_file(path):
        peak_bytes = max(peak_bytes, pa.total_allocated_bytes() - initial_bytes)
        identifiers += batch["id"].to_pylist()
        sizes.append(batch.nbytes)
    return identifiers, sizes, peak_bytes


@pytest.mark.parametrize("group_rows", [300, 70_000, 10**6])
def test_chunks_have_similar_sizes_for_any_size_of_row_group(tmp_path, group_rows):
    table = pa.table({"id": np.arange(150_000), "note": pa.repeat("x" * 100, 150_000)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=group_rows)
    identifiers, sizes, _ = read_batches(tmp_path / "a.parquet")
    assert identifiers == list(range(len(table)))
    assert all(CHUNK_BYTES / 2 < size < 2 * CHUNK_BYTES for size in sizes[:-1])


@pytest.mark.parametrize(
    ("first_length", "byte_limit"), [(50_000, 10 * CHUNK_BYTES), (1, MAX_FIRST_BATCH_BYTES)]
)
def test_a_row_group_that_repeats_a_long_value_is_not_decoded_at_once(tmp_path, first_length, byte_limit):
    def create_group(first_id, text):
        notes = pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), [text])
        return pa.table({"id": np.arange(first_id, first_id + 4000), "note": notes})

    groups = create_group(0, "x" * first_length), create_group(4000, "x" * 50_000)
    with pq.ParquetWriter(tmp_path / "a.parquet", groups[0].schema, store_schema=False) as writer:
        for group in groups:
            writer.write(group)
    identifiers, _, peak_bytes = read_batches(tmp_path / "a.parquet")
    assert identifiers == list(range(8000))
    assert peak_bytes < byte_limit


def test_empty_row_groups_are_skipped(tmp_path):
    table = pa.table({"id": [1, 2]})
    with pq.ParquetWriter(tmp_path / "a.parquet", table.schema) as writer:
        for group in (table[:0], table[:1], table[:0], table[1:], table[:0]):
            writer.write(group)
    assert read_batches(tmp_path / "a.parquet")[0] == [1, 2]


def test_an_int96_column_may_share_its_name(tmp_path):
    table = pa.table([pa.array(["x"]), pa.array([0], pa.timestamp("us"))], names=["at", "at"])
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    assert read_file(tmp_path / "a.parquet").read_all().columns == table.columns
