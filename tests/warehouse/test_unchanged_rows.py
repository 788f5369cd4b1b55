"""A merge that keeps unchanged rows out of its stage must end as one that stages every row."""

import random
from dataclasses import asdict
from decimal import Decimal

import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.sources.files.formats import tables
from podsteps.warehouse import job, transfer, unchanged
from podsteps.warehouse.modes import keyed

MERGE = {"mode": "merge", "key": "id"}


def create_rows(count=300):
    return [
        {
            "id": 3 * number,
            "part": number % 2,
            "price": Decimal(number * 2500).scaleb(-2),
            "name": f"n{number}",
        }
        for number in range(count)
    ]


@pytest.fixture(autouse=True)
def sent_counts(monkeypatch):
    """Makes batches small, and returns the row count of each COPY into a stage."""
    monkeypatch.setattr(tables, "CHUNK_BYTES", 3900)
    monkeypatch.setattr(unchanged, "MIN_BATCH_ROWS", 1)
    counts, send_rows = [], transfer.Transfer._send_rows

    def record_count(self, database, table, *arguments, **options):
        row_count = send_rows(self, database, table, *arguments, **options)
        counts.extend([row_count] if "stage" in table else [])
        return row_count

    monkeypatch.setattr(transfer.Transfer, "_send_rows", record_count)
    return counts


@pytest.mark.parametrize("mode", ["merge", "history"])
@pytest.mark.parametrize("step", [1, -1])
def test_only_changed_rows_are_sent(load, query, sent_counts, mode, step):
    rows = create_rows()[::step]
    load(pa.Table.from_pylist(rows), mode=mode, key="id")
    sent_counts.clear()
    rows[100]["name"] = None
    rows[200]["price"] += Decimal("0.01")
    result = load(pa.Table.from_pylist(rows), mode=mode, key="id")
    assert (result.rows, result.inserted, result.updated, sum(sent_counts)) == (300, 0, 2, 2)
    assert query("select id from t where name is null") == [(rows[100]["id"],)]


@pytest.mark.parametrize("seed", range(4))
def test_result_equals_that_of_a_full_stage(load, query, monkeypatch, sent_counts, seed):
    generator = random.Random(seed)
    options = {"mode": ["merge", "history"][seed % 2], "key": [["id"], ["id", "part"]][seed // 2]}
    can_skip_rows, totals = job.can_skip_rows, {"skipping": 0, "complete": 0}

    def load_and_describe(rows, table, delete_missing):
        monkeypatch.setattr(job, "can_skip_rows", can_skip_rows if table == "skipping" else lambda *_: False)
        sent_counts.clear()
        try:
            result = load(pa.Table.from_pylist(rows), table, delete_missing=delete_missing, **options)
        except PermanentError as error:
            return str(error).replace(table, "")
        totals[table] += sum(sent_counts)
        is_current = ", valid_to is null" if options["mode"] == "history" else ""
        stored = query(f"select (id, part, price, name{is_current})::text from {table} order by 1")
        return asdict(result) | {"table": ""}, stored

    for round_number in range(15):
        rows = create_rows()
        for _ in range(generator.randrange(5) if round_number else 0):
            index = generator.randrange(len(rows))
            row = rows[index] if generator.random() < 0.4 else rows.pop(index)
            changes = [{}, {}, {"name": None}, {"name": "x"}, {"id": row["id"] + 1}, {"name": "\0"}]
            if generator.random() < 0.8:
                position = generator.choice([index, generator.randrange(len(rows))])
                rows.insert(position, row | generator.choice(changes))
        delete_missing = generator.random() < 0.4
        actual = load_and_describe(rows, "skipping", delete_missing)
        assert actual == load_and_describe(rows, "complete", delete_missing)
    assert totals["skipping"] < totals["complete"] / 4


def test_changed_duplicate_of_an_unchanged_row_is_refused(load, load_error):
    rows = create_rows()
    load(pa.Table.from_pylist(rows), **MERGE)
    message = load_error(pa.Table.from_pylist([*rows, rows[7] | {"name": "x"}]), **MERGE)
    assert "row 301: duplicate key (id) = (21), with other values than at the input, row 8." in message


def test_rejected_row_is_located_among_all_rows(load, load_error):
    rows = create_rows()
    load(pa.Table.from_pylist(rows), **MERGE)
    rows[250]["name"] = "\0"
    assert "row 251, column name: the text contains a NUL" in load_error(pa.Table.from_pylist(rows), **MERGE)


def test_change_outside_the_loader_is_repaired(load, query):
    data = pa.Table.from_pylist(create_rows())
    load(data, **MERGE)
    query("update t set price = -price where id = 30; delete from t where id = 60")
    result = load(data, **MERGE)
    assert (result.inserted, result.updated) == (1, 1)


def test_every_stored_row_of_a_duplicated_key_is_updated(load, query):
    rows = create_rows()
    load(pa.Table.from_pylist([*rows, rows[7] | {"name": "x"}]))
    load(pa.Table.from_pylist(rows), **MERGE)
    assert query("select name from t where id = 21") == [("n7",), ("n7",)]


def test_unchanged_rows_are_checked(load, load_error):
    data = pa.Table.from_pylist(create_rows())
    load(data, **MERGE)
    assert "row 1" in load_error(data, checks={"range": {"id": [1, None]}}, **MERGE)


def test_fetched_bytes_are_limited(load, monkeypatch, sent_counts):
    data = pa.Table.from_pylist(create_rows())
    load(data, **MERGE)
    monkeypatch.setattr(unchanged, "MAX_FETCHED_BYTES", 100)
    result = load(data, **MERGE)
    assert (result.rows, result.updated, sum(sent_counts)) == (300, 0, 300)


def test_few_changes_of_a_large_table_are_applied_from_the_stage(load, load_error, query, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_BYTES", 100_000)
    rows = create_rows(12_000)
    load(pa.Table.from_pylist(rows), **MERGE)
    monkeypatch.setattr(keyed.KeyedMode, "_create_changes_table", None)
    query("update t set price = price * 1.0 where id = 3; alter table t add check (name <> 'bad')")
    rows[5]["name"] = None
    rows.insert(9, rows[8] | {"id": 25})
    result = load(pa.Table.from_pylist(rows), **MERGE)
    assert (result.rows, result.inserted, result.updated) == (12_001, 1, 1)
    assert query("select id from t where name is null or name = 'n8' order by 1") == [(15,), (24,), (25,)]
    rows[11_000]["name"] = "bad"
    assert "row 11001:" in load_error(pa.Table.from_pylist(rows), **MERGE)
