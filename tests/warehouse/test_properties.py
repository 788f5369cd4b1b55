"""Random tables round-trip through each file format and load mode."""

import json
import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

TEXT_FRAGMENTS = ["a", "NA", "007", " ", ",", ";", "\t", "\n", '"', "'", "\\", "%s", "é", "名", "😀", "1.5"]


def generate_text(rng):
    return "x" + "".join(rng.choices(TEXT_FRAGMENTS, k=rng.randint(0, 5))) + "x"


def generate_decimal(rng, digits):
    return Decimal(
        f"{rng.randint(-(10 ** rng.randint(1, digits)), 10 ** rng.randint(1, digits))}e-{rng.randint(0, 9)}"
    )


def generate_timestamp(rng):
    return datetime(1950, 1, 1) + timedelta(
        seconds=rng.randrange(4 * 10**9), microseconds=rng.randrange(10**6)
    )


COMMON = {
    "integer": lambda rng: rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64),
    "decimal": lambda rng: generate_decimal(rng, 26),
    "text": generate_text,
    "boolean": lambda rng: rng.random() < 0.5,
}
TIMES = {
    "date": lambda rng: generate_timestamp(rng).date(),
    "timestamp": generate_timestamp,
    "timestamptz": lambda rng: generate_timestamp(rng).replace(tzinfo=UTC),
}
NESTED = {
    "list": lambda rng: [generate_text(rng) for _ in range(rng.randrange(3))],
    "maybe_empty": lambda rng: generate_text(rng)[2:],
}
GENERATORS = {
    "csv": COMMON | TIMES,
    "tsv": COMMON | TIMES,
    "json": COMMON | NESTED,
    "jsonl": COMMON | NESTED,
    "parquet": COMMON
    | TIMES
    | NESTED
    | {
        "float": lambda rng: rng.gauss() * 10 ** rng.randint(-300, 300),
        "bytes": lambda rng: rng.randbytes(rng.randrange(4)),
    },
    # A sheet's numbers are floats, and its times are whole milliseconds.
    "xlsx": COMMON
    | {
        "integer": lambda rng: rng.randint(-(10**14), 10**14),
        "decimal": lambda rng: generate_decimal(rng, 14),
        "date": TIMES["date"],
        "timestamp": lambda rng: generate_timestamp(rng).replace(microsecond=0),
    },
}


def format_csv_cell(value):
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return "" if value is None else value.isoformat() if isinstance(value, date) else str(value)


def format_json_value(value):
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def write_file(path, rows):
    names, lines = list(rows[0]), [list(row.values()) for row in rows]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=7)
    elif path.suffix == ".xlsx":
        workbook = openpyxl.Workbook()
        for line in [names, *lines]:
            workbook.active.append(line)
        workbook.save(path)
    elif path.suffix in (".csv", ".tsv"):
        separator = "," if path.suffix == ".csv" else "\t"
        path.write_bytes(
            "\r\n".join(separator.join(map(format_csv_cell, line)) for line in [names, *lines]).encode()
        )
    else:
        objects = [
            "{" + ", ".join(f'"{name}": {format_json_value(v)}' for name, v in row.items()) + "}"
            for row in rows
        ]
        path.write_text(f"[{', '.join(objects)}]" if path.suffix == ".json" else "\n".join(objects))


@pytest.mark.parametrize("mode", ["replace", "append", "merge", "partition", "history"])
@pytest.mark.parametrize("suffix", GENERATORS)
def test_values_round_trip(load, query, tmp_path, suffix, mode):
    rng = random.Random(f"{suffix} {mode}")
    generators, is_keyed = GENERATORS[suffix], mode in ("merge", "history")
    expected, version_count = [], 0
    for _ in range(3):
        ids = (rng.sample if is_keyed else rng.choices)(range(40), k=rng.randint(1, 25))
        stored = {row["id"]: row for row in expected}
        rows = [
            stored[id]
            if id in stored and rng.random() < 0.3
            else {"id": id}
            | {name: None if rng.random() < 0.2 else generate(rng) for name, generate in generators.items()}
            for id in ids
        ]
        write_file(path := tmp_path / f"a.{suffix}", rows)
        assert load(path, mode=mode, key=[] if mode in ("replace", "append") else ["id"]).rows == len(rows)
        version_count += sum(row not in expected for row in rows)
        retained = [
            row for row in expected if mode == "append" or (mode != "replace" and row["id"] not in ids)
        ]
        expected = retained + rows
        current = "where valid_to is null" if mode == "history" else ""
        actual = query(f"select id, {', '.join(f'''t.{name}''' for name in generators)} from t {current}")
        assert Counter(map(to_hashable, actual)) == Counter(to_hashable(row.values()) for row in expected)
    assert query("select count(*) from t") == [(version_count if mode == "history" else len(expected),)]


def to_hashable(row):
    return tuple(tuple(value) if isinstance(value, list) else value for value in row)
