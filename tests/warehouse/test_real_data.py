"""Loads of real data sets, and of the shared load cases."""

import csv
import json
import math
import tomllib
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.errors import PermanentError
from podsteps.schema.names import to_snake_case


@pytest.mark.parametrize("file_name", ["load-cases.toml", "regressions/load-cases.toml"])
def test_the_shared_load_cases_give_their_expected_results(shared, command, query, tmp_path, file_name):
    cases = tomllib.loads((shared / file_name).read_text())
    assert cases
    for name, case in cases.items():
        query("drop table if exists t, child")
        has_failed = False
        for step in case["loads"]:
            if "sql" in step:
                query(step["sql"])
                continue
            (tmp_path / step["file"]).write_bytes(step["text"].encode(step.get("encoding", "utf-8")))
            error = command(tmp_path / step["file"], "t", *step.get("args", [])).exception
            if has_failed := bool("error" in step or (error and "may_fail" in step)):
                assert isinstance(error, PermanentError), name
                expected_words = step.get("error") or step["may_fail"]
                assert all(word.lower() in str(error).lower() for word in expected_words), name
            else:
                assert error is None, name
        if not (has_failed and "may_fail" in step and query("select to_regclass('t')") == [(None,)]):
            assert query(case["check"]) == [(True,)], name


def test_csv_spectrum_files_load_as_their_json_equivalents(shared, load, query):
    paths = sorted((shared / "data/csv-spectrum/csvs").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        load(path, path.stem)
        rows = query(
            "select (select jsonb_object_agg(key, value) from jsonb_each_text(to_jsonb(t))) "
            f"from {path.stem} t"
        )
        assert [row for (row,) in rows] == json.loads(
            (path.parents[1] / f"json/{path.stem}.json").read_bytes()
        )


def test_online_retail_totals_are_exact(shared, load, query):
    load(shared / "data/online-retail/*.csv", types={"customer_id": "bigint"})
    assert query("select count(*), sum(quantity * unit_price), min(customer_id) from t") == [
        (42481, Decimal("748957.02"), 12347)
    ]


def flatten_record(record, prefix=""):
    for key, value in record.items():
        if isinstance(value, dict):
            yield from flatten_record(value, f"{prefix}{key} ")
        elif value is not None:
            yield to_snake_case(prefix + key), value


def test_tate_json_and_csv_values_are_preserved(shared, load, query):
    directory = shared / "data/tate"
    load(directory / "artworks/*.json", "artworks")
    loaded = [row for (row,) in query("select to_jsonb(artworks) from artworks")]
    paths = sorted(directory.glob("artworks/*.json"))
    assert len(paths) == 693
    for path, row in zip(paths, loaded, strict=True):
        # A field that is a number in some records and a string in others is text.
        expected = {
            name: str(value) if isinstance(row[name], str) else value
            for name, value in flatten_record(json.loads(path.read_bytes()))
        }
        assert {name: value for name, value in row.items() if value is not None} == expected

    load(directory / "artist_data.csv", "artists")
    with (directory / "artist_data.csv").open(encoding="utf-8-sig", newline="") as file:
        expected = list(csv.reader(file))[1:]
    assert [["" if v is None else str(v) for v in row] for row in query("select * from artists")] == expected


def to_json_value(value, data_type):
    if value is None:
        return None
    if pa.types.is_map(data_type):
        return {str(key): to_json_value(item, data_type.item_type) for key, item in value}
    if pa.types.is_struct(data_type):
        return {field.name: to_json_value(value[field.name], field.type) for field in data_type}
    if pa.types.is_list(data_type):
        return [to_json_value(item, data_type.value_type) for item in value]
    return value


def normalize_nan(value):
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


def test_parquet_testing_values_are_preserved(shared, load, load_error, query):
    paths = sorted((shared / "data/parquet-testing").glob("*.parquet"))
    assert len(paths) == 57
    for path in paths:
        if path.stem == "int96_from_spark":
            assert "column a " in load_error(path, "spark")
            continue
        query("drop table if exists t")
        source = pq.read_table(path)
        assert load(path).rows == len(source), path.name
        while any(pa.types.is_struct(field.type) for field in source.schema):
            source = source.flatten()
        expressions, expected = [], []
        for field, column in zip(source.schema, source.columns, strict=True):
            name = f'"{to_snake_case(field.name)}"'
            if pa.types.is_timestamp(field.type):  # Some exceed Python's maximum year, 9999.
                name = f"(extract(epoch from {name}) * 1000000)::bigint"
                column = column.cast(pa.timestamp("us")).cast(pa.int64())
            elif field.type in (pa.float16(), pa.float32()):
                name += "::float8"
            expressions.append(name)
            expected.append([normalize_nan(to_json_value(value, field.type)) for value in column.to_pylist()])
        rows = query(f"select {', '.join(expressions)} from t order by ctid")
        for index, values in enumerate(expected):
            loaded = [normalize_nan(row[index]) for row in rows]
            if "pages" in path.stem or "alltypes" in path.stem:
                # The server may put a short row into a gap on an earlier page.
                loaded, values = sorted(loaded, key=repr), sorted(values, key=repr)
            assert loaded == values, (path.name, expressions[index])
