"""Random sequences of loads, with the warehouse compared to a model in Python after each step."""

import csv
import json
import random
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from decimal import Decimal

import psycopg
import pytest

from podsteps.errors import PermanentError
from podsteps.sources.records import to_table
from podsteps.task import TASK_VARIABLE
from podsteps.warehouse import Load, load_all, rewrite

STEP_COUNT = 40
DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
MODES = {"events": ["append", "append", "partition", "replace"], "merged": ["merge"], "versions": ["history"]}


class ExpectedError(Exception):
    """The model expects the load to fail with a message that matches this one."""


@dataclass
class Model:
    """A row is a dictionary without its nulls."""

    rows: dict = field(default_factory=lambda: {table: [] for table in MODES})
    appends: dict = field(default_factory=dict)  # By logical date: the rows, and the count of later removals.

    def apply_load(self, table, mode, records, *, date, keeps_omitted, allow_shrink):
        stored, rows = self.rows[table], list(map(drop_nulls, records))
        if mode == "append":
            previous_rows, removal_count = self.appends.get(date, (None, 0))
            if previous_rows is not None:
                if count_rows(previous_rows) != count_rows(rows) and not removal_count:
                    raise ExpectedError("append_again")
                stored += map(
                    dict, (count_rows(rows) - count_rows(stored)).elements() if removal_count else []
                )
            else:
                stored += rows
            self.appends[date] = (rows, 0)
        elif mode in ("replace", "partition"):
            old, new = (Counter(row["day"] for row in row_list) for row_list in (stored, rows))
            if mode == "partition" and not allow_shrink and any(2 * new[day] <= old[day] for day in new):
                raise ExpectedError("allow_shrink")
            self.remove_rows(table, lambda row: mode == "replace" or row["day"] in new)
            self.rows[table] += rows
        else:
            for record in sorted(records, key=lambda record: record["version"]):
                current = next((row for row in reversed(stored) if row["id"] == record["id"]), {})
                row = drop_nulls((current if keeps_omitted else {}) | record)
                if record["version"] >= current.get("version", 0) and row != current:
                    if mode == "merge" and current:
                        stored.remove(current)
                    stored.append(row)

    def remove_rows(self, table, predicate):
        if table == "events" and any(map(predicate, self.rows[table])):
            self.appends = {
                date: (rows, removal_count + 1) for date, (rows, removal_count) in self.appends.items()
            }
        self.rows[table] = [row for row in self.rows[table] if not predicate(row)]


def drop_nulls(record):
    return {name: value for name, value in record.items() if value is not None}


def count_rows(rows):
    return Counter(frozenset(row.items()) for row in rows)


def read_rows(connection, table):
    """Return the rows of `table`. Those of `versions` are ordered by `valid_from`."""
    order = "order by valid_from" if table == "versions" else ""
    documents = connection.execute(f"select to_jsonb(t)::text from {table} t {order}").fetchall()
    rows = [drop_nulls(json.loads(document, parse_float=Decimal)) for (document,) in documents]
    if table == "versions":
        last_rows_by_id = {row["id"]: row for row in rows}
        assert all(("valid_to" not in row) == (row is last_rows_by_id[row["id"]]) for row in rows)
    return [{name: value for name, value in row.items() if not name.startswith("valid_")} for row in rows]


def normalize_rows(table, rows):
    return sorted(rows, key=lambda row: row["id"]) if table == "versions" else count_rows(rows)


class StateMachine:
    def __init__(self, seed, directory, url, connection, open_snapshot, monkeypatch):
        self.random = random.Random(seed)
        self.directory, self.url, self.connection = directory, url, connection
        self.open_snapshot, self.monkeypatch = open_snapshot, monkeypatch
        self.model = Model()
        self.earlier_inputs = []
        self.step_number = 0

    def create_records(self, table):
        """Return random records. Later steps add fractions, which widen `amount`, and new columns."""
        rng, records = self.random, {}
        for _ in range(rng.randint(1, 6)):
            id = rng.randrange(5) + (10 * self.step_number if table == "events" else 0)
            record = {"id": id, "version": rng.randint(1, 3 + self.step_number // 3), "day": rng.choice(DAYS)}
            amount = rng.randrange(9) + (Decimal("0.5") if rng.random() < self.step_number / 100 else 0)
            optional = {"amount": amount, "note": rng.choice("abc"), f"extra_{self.step_number // 9}": id}
            record |= {
                name: rng.choice([value, value, value, None])
                for name, value in optional.items()
                if rng.random() < 0.8
            }
            records[id, record["version"]] = record
        return [*records.values(), *rng.sample(list(records.values()), rng.randrange(2))]

    def write_input(self, records, input_format):
        """Return the records in random order, divided among one or two files or tables."""
        shuffled = self.random.sample(records, len(records))
        names = sorted({name for record in records for name in record})
        boundary = self.random.randint(1, len(records))
        parts = []
        for part in filter(None, (shuffled[:boundary], shuffled[boundary:])):
            path = self.directory / f"{self.random.getrandbits(64)}.{input_format}"
            if input_format == "csv":
                with path.open("w", newline="") as file:
                    writer = csv.DictWriter(file, names)
                    writer.writeheader()
                    writer.writerows(part)
            elif input_format == "jsonl":
                path.write_text("\n".join(json.dumps(record, default=float) for record in part))
            parts.append(to_table(part) if input_format == "table" else path)
        return parts

    def plan_loads(self, table, model, date):
        """Return one input as consecutive loads, and a function that applies all of it to `model`."""
        rng = self.random
        previous_inputs = [entry for entry in self.earlier_inputs if entry[0] == table and entry[3] == date]
        if previous_inputs and rng.random() < 0.6:
            _, mode, records, _ = rng.choice(previous_inputs)
        else:
            mode, records = rng.choice(MODES[table]), self.create_records(table)
        if mode == "append" and model.appends.get(date, (None, 0))[1]:
            records = model.appends[date][0]  # After a removal, the rerun has the same rows.
        self.earlier_inputs.append((table, mode, records, date))
        input_format, options = rng.choice(["csv", "jsonl", "table"]), {"mode": mode}
        batches = [records]
        if mode in ("merge", "history"):
            options |= {"key": "id", "cursor": "version", "partial": rng.random() < 0.5}
            if input_format == "csv":
                names = {name for record in records for name in record}
                records = [dict.fromkeys(names) | record for record in records]
            split = rng.choice([0, records[0]["version"]])
            batches = [
                [record for record in records if (record["version"] >= split) == is_later]
                for is_later in (False, True)
            ]
        elif mode == "partition":
            options |= {"key": "day", "allow_shrink": rng.random() < 0.5}
        loads = [Load(self.write_input(batch, input_format), table, **options) for batch in batches if batch]
        keeps_omitted = input_format == "csv" or options.get("partial")
        return loads, lambda: model.apply_load(
            table,
            mode,
            records,
            date=date,
            keeps_omitted=keeps_omitted,
            allow_shrink=options.get("allow_shrink"),
        )

    def run_step(self):
        rng, old_model = self.random, self.model
        self.step_number += 1
        if rng.random() < 0.15:
            table, command = rng.choice(
                [("events", "truncate"), ("merged", "truncate"), ("events", "vacuum full")]
            )
            self.connection.execute(f"{command} {table}")
            old_model.remove_rows(table, lambda _: command == "truncate")
            return
        new_model, date = deepcopy(old_model), rng.choice(DAYS)
        task = {"dag_id": "d", "run_id": str(self.step_number), "task_id": "t", "logical_date": date}
        self.monkeypatch.setenv(TASK_VARIABLE, json.dumps(task))
        plans = [
            self.plan_loads(table, new_model, date) for table in rng.sample(list(MODES), rng.randint(1, 2))
        ]
        transactions = [
            [loads[0] for loads, _ in plans],
            *([load] for loads, _ in plans for load in loads[1:]),
        ]
        try:
            for _, update_model in plans:
                update_model()
        except ExpectedError as error:
            with pytest.raises(PermanentError, match=str(error)):
                load_all(transactions[0], self.url)
            return
        snapshot = self.open_snapshot()
        load_all(transactions[0], self.url)
        assert self.is_matching(snapshot, old_model) or self.is_matching(snapshot, new_model)
        snapshot.close()
        for loads in transactions[1:]:
            load_all(loads, self.url)
        self.model = new_model

    def is_matching(self, connection, model):
        return all(
            normalize_rows(table, read_rows(connection, table)) == normalize_rows(table, model.rows[table])
            for table in MODES
        )


@pytest.mark.parametrize("seed", range(6))
def test_the_warehouse_matches_the_model(seed, load, open_snapshot, warehouse_url, tmp_path, monkeypatch):
    monkeypatch.setattr(rewrite, "TRUNCATE_ABOVE_BYTES", seed % 2 << 30)
    for table in MODES:
        load("id,version\n", table, **({"mode": "history", "key": "id"} if table == "versions" else {}))
    with psycopg.connect(warehouse_url, autocommit=True) as connection:
        machine = StateMachine(seed, tmp_path, warehouse_url, connection, open_snapshot, monkeypatch)
        for _ in range(STEP_COUNT):
            machine.run_step()
            for table, rows in machine.model.rows.items():
                assert normalize_rows(table, read_rows(connection, table)) == normalize_rows(table, rows)
