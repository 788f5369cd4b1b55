"""Loading a stored table, which is read in place and not spooled."""

import pickle

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps import PermanentError, warehouse
from podsteps.runtime import tables
from podsteps.runtime.store import Store
from podsteps.schema.database_types import parse_database_type
from podsteps.schema.model import Column
from podsteps.testing.file_servers import moto_server, s3_bucket  # noqa: F401

GROUP_COUNT, GROUP_ROWS = 3, 30_000
ROW_COUNT = GROUP_COUNT * GROUP_ROWS
DAYS = ["2024-03-01"] * ROW_COUNT
TABLE = pa.table({"id": range(ROW_COUNT), "ordered": DAYS, "paid": DAYS, "shipped": DAYS})
ANNOTATED = TABLE.cast(
    TABLE.schema.set(1, Column("ordered", pa.string(), parse_database_type("character(10)")).to_arrow())
)


@pytest.fixture(scope="module")
def database_url(new_database):
    return new_database()


@pytest.fixture
def url(database_url, reset_database):
    return reset_database(database_url)


@pytest.fixture
def without_spool(monkeypatch):
    monkeypatch.setattr(pickle, "dump", lambda *_, **__: pytest.fail("The input was spooled."))


def open_reader(store, *parts):
    references = [tables.write_table(iter(part.to_batches(GROUP_ROWS)), store) for part in parts]
    return tables.read_table(references, "RecordBatchReader", store)


def query(url, statement):
    with psycopg.connect(url) as connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("table", [TABLE, ANNOTATED], ids=["plain", "annotated"])
def test_a_stored_table_is_loaded_without_a_spool(store, url, without_spool, table):
    warehouse.load(open_reader(store, table), "t", url=url, types={"paid": "date"})
    assert query(url, "select count(distinct id), max(paid)::text from t") == [(ROW_COUNT, DAYS[0])]
    assert query(url, "select pg_typeof(ordered)::text from t limit 1") == [
        ("text" if table is TABLE else "character",)
    ]


def test_gathered_tables_are_loaded_with_their_unified_schema(store, url, without_spool):
    parts = pa.table({"id": [1], "note": [None]}), pa.table({"note": ["a"], "id": [2.5]})
    warehouse.load(open_reader(store, *parts), "t", url=url)
    assert query(url, "select * from t order by id") == [(1.0, None), (2.5, "a")]


@pytest.mark.parametrize("form", ["stored", "file", "table"])
@pytest.mark.parametrize("column", ["a_b", "a_b_2", "day"])
def test_a_scan_of_one_column_locates_its_invalid_value(store, url, tmp_path, form, column):
    days = {name: [DAYS[0], "never" if name == column else DAYS[0]] for name in ("a_b", "a_b_2", "day")}
    members = pa.StructArray.from_arrays([days["a_b"], [1, 2]], ["b", "c"])
    table = pa.table({"a": members, "a.b": days["a_b_2"], "day": days["day"]})
    pq.write_table(table, tmp_path / "a.parquet")
    data = {"stored": open_reader(store, table), "file": tmp_path / "a.parquet", "table": table}[form]
    with pytest.raises(PermanentError, match=f"row 2, column {column}: 'never'"):
        warehouse.load(data, "t", url=url, types=dict.fromkeys(days, "date"))


def test_a_scan_of_one_column_counts_the_rows_of_a_gathered_table_that_lacks_it(store, url):
    reader = open_reader(store, pa.table({"id": [1, 2, 3]}), pa.table({"id": [4], "day": ["never"]}))
    with pytest.raises(PermanentError, match="row 4, column day: 'never'"):
        warehouse.load(reader, "t", url=url, types={"day": "date"})


@pytest.mark.parametrize("read_batch", [next, lambda reader: next(reader.cast(reader.schema))])
def test_only_the_remaining_rows_of_a_partly_read_table_are_loaded(store, url, read_batch):
    read_batch(reader := open_reader(store, TABLE))
    warehouse.load(reader, "t", url=url)
    assert query(url, "select min(id), count(*) from t") == [(GROUP_ROWS, ROW_COUNT - GROUP_ROWS)]


def test_a_load_exhausts_the_reader(store, url):
    reader = open_reader(store, TABLE)
    assert warehouse.load([reader, reader], "t", url=url).rows == ROW_COUNT
    assert list(reader) == []


def test_a_load_that_fails_before_reading_leaves_the_reader_unread(store, url, tmp_path):
    reader = open_reader(store, TABLE)
    with pytest.raises(PermanentError, match=r"missing\.csv"):
        warehouse.load([reader, tmp_path / "missing.csv"], "t", url=url)
    assert len(reader.read_all()) == ROW_COUNT


@pytest.mark.parametrize(
    ("table", "types"),
    [(TABLE, {}), (ANNOTATED, {}), (TABLE, dict.fromkeys(["ordered", "paid", "shipped"], "date"))],
    ids=["plain", "validated", "scanned for each column"],
)
def test_a_table_in_s3_is_downloaded_once(s3_bucket, url, tmp_path, table, types):  # noqa: F811
    reader = open_reader(Store(s3_bucket.url, tmp_path), table)
    s3_bucket.requests.clear()
    assert warehouse.load(reader, "t", url=url, types=types).rows == ROW_COUNT
    assert len(s3_bucket.list_downloads()) == 1
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
