"""The load benchmark's comparison detects a table that differs from the input."""

from importlib import import_module

import pytest

from podsteps.warehouse import load

HEADER = "id,quantity,unit_price,country\n"
FIRST_ROWS = "1,5,2.50,Norway\n2,7,0.10,\n"
CHANGED_ROWS = "1,6,2.50,Norway\n2,7,0.10,\n"


@pytest.fixture
def load_inputs(request, monkeypatch, tmp_path, new_database, warehouse_url):
    """`load_inputs(mode, *contents)` loads each CSV text into `t`, and returns its comparison function."""
    monkeypatch.syspath_prepend(request.config.rootpath)
    cases, comparison, inputs = (
        import_module(f"benchmarks.load.{name}") for name in ("cases", "comparison", "inputs")
    )
    monkeypatch.setattr(inputs, "INPUTS", tmp_path)

    def load_contents(mode, *contents):
        group = []
        for index, content in enumerate(contents):
            path = tmp_path / f"input{index}-2.csv"
            path.write_text(HEADER + content)
            group.append(cases.Case("", inputs.Input(f"input{index}", 2, "csv"), mode))
            load(path, "public.t", url=warehouse_url, **group[-1].options)
        *_, expected = comparison.build_references(new_database(), group, tmp_path / "rows.binary")
        return lambda: comparison.compare_table(warehouse_url, expected)

    return load_contents


@pytest.mark.parametrize(
    ("statement", "problem", "type_differences"),
    [
        ("update t set unit_price = -unit_price where id = 2", "wrong values in unit_price", ""),
        ("update t set quantity = 12 - quantity", "wrong values in quantity", ""),
        ("update t set country = '' where country is null", "wrong values in country", ""),
        ("delete from t where id = 1", "1 rows instead of 2", ""),
        ("alter table t drop country", 'column "country" does not exist', ""),
        ("alter table t set unlogged", "not durable", ""),
        ("alter table t alter unit_price type float8", "", "unit_price is double precision"),
        ("alter table t alter country type varchar", "", "country is character varying"),
    ],
)
def test_a_difference_is_reported(load_inputs, query, statement, problem, type_differences):
    compare_table = load_inputs("replace", FIRST_ROWS)
    assert compare_table() == ("", "")
    query(statement)
    assert compare_table() == (problem, type_differences)


def test_a_merge_must_keep_the_keys_that_its_input_lacks(load_inputs, query):
    compare_table = load_inputs("merge", FIRST_ROWS, "1,6,2.50,Norway\n")
    assert compare_table() == ("", "")
    query("update t set quantity = 8 where id = 2")
    assert compare_table().problem == "wrong values in quantity"


def test_history_must_end_the_older_version(load_inputs, query):
    compare_table = load_inputs("history", FIRST_ROWS, CHANGED_ROWS)
    assert compare_table() == ("", "")
    query("update t set quantity = 11 - quantity where id = 1")
    assert compare_table().problem == "wrong values in quantity"
