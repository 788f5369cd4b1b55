import pyarrow as pa
import pytest

ROWS = "id,qty,size\n1,5,S\n2,-1,M\n2,7,XL\n4,,S\n"


@pytest.mark.parametrize(
    ("checks", "expected"),
    [
        ({"not_null": ["qty"]}, "line 5: NULL fails the check 'qty is not null'"),
        ({"unique": ["id"]}, "line 4: '2' fails the check 'id is unique'"),
        ({"range": {"qty": [0, None]}}, "line 3: '-1' fails the check 'qty >= 0'"),
        ({"range": {"qty": [None, 6.5]}}, "line 4"),
        ({"allowed": {"size": ["S", "M"]}}, "line 4: 'XL'"),
        ({"sql": ["qty % 7 <> 0 -- no weeks"]}, "line 4"),
        ({"not_null": ["id", "qty"], "allowed": {"size": ["S"]}}, "line 5: NULL fails the check 'qty is not"),
        ({"not_null": ["id"], "range": {"size": [0, None]}}, "The check 'size >= 0' cannot be run"),
        ({"not_null": ["qty"], "range": {"size": [0, None]}}, "line 5: NULL fails the check 'qty is not"),
        ({"rows": [5, None]}, "at least 5"),
        ({"rows": [None, 3]}, "at most 3"),
        ({"sql": ["qyt > 0"]}, '"qyt" does not exist'),
        ({"sql": ["true); drop table t; select (true"]}, "cannot be run"),
    ],
)
def test_a_failed_check_publishes_nothing(load, load_error, query, checks, expected):
    load("id\n9\n")
    assert expected in load_error(ROWS, mode="replace", checks=checks)
    assert query("table t") == [(9,)]


def test_rows_that_pass_every_check_are_loaded(load):
    checks = {"not_null": ["id"], "unique": [["id", "size"]], "range": {"qty": [-1, 7]}, "rows": [4, 4]}
    assert load(ROWS, checks=checks).rows == 4


def test_unique_includes_the_retained_rows(load, load_error):
    unique = {"checks": {"unique": ["mail"]}}
    load("id,mail\n1,a\n2,b\n")
    assert "line 2" in load_error("id,mail\n3,a\n", mode="append", **unique)
    assert "line 2" in load_error("id,mail\n3,a\n", mode="merge", key="id", **unique)
    assert load("id,mail\n1,b\n1,b\n2,a\n", mode="merge", key="id", **unique).updated == 2
    assert load("id,mail\n3,a\n", mode="replace", **unique).rows == 1


def test_unique_counts_only_the_rows_that_become_current(load, query):
    options = {"mode": "merge", "key": "id", "cursor": "at", "quarantine": 1}
    options["checks"] = {"unique": ["id", "mail"], "range": {"at": [1, None]}}
    load("id,at,mail\n1,1,a\n", **options)
    rows = ["2,1,a", "2,2,b", "3,0,c", "4,1,c", "5,1,c", "6,1,a", "7,1,a", "8,1,", "9,1,"]
    load("id,at,mail\n" + "\n".join(rows), **options)
    assert query("select id, mail from t order by 1") == [(1, "a"), (2, "b"), (4, "c"), (8, None), (9, None)]
    assert query("select (data ->> 'id')::int, reason from t_quarantine order by 1") == [
        (3, "at >= 1"),
        *((id, "mail is unique") for id in (5, 6, 7)),
    ]


def test_failing_rows_are_quarantined_up_to_the_allowed_fraction(load, load_error, query, tmp_path):
    options = {
        "mode": "replace",
        "checks": {"range": {"qty": [0, None]}, "not_null": ["qty"], "unique": ["id"]},
    }
    assert "2 of 4 rows" in load_error(ROWS, quarantine=0.25, **options)
    assert query("select to_regclass('t'), to_regclass('t_quarantine')") == [(None, None)]
    for _ in range(2):
        loaded = load(ROWS, quarantine=0.5, **options)
    assert (loaded.rows, loaded.quarantined) == (2, 2)
    assert query("select qty from t order by 1") == [(5,), (7,)]
    assert query("select place, reason, data from t_quarantine order by 1") == [
        (f"{tmp_path}/a.csv, line 3", "qty >= 0", {"id": 2, "qty": -1, "size": "M"}),
        (f"{tmp_path}/a.csv, line 5", "qty is not null", {"id": 4, "qty": None, "size": "S"}),
    ]


def test_an_empty_input_passes_whatever_its_column_types(load):
    assert load("qty\n", checks={"sql": ["qty > 0"]}).rows == 0


def test_nan_fails_a_range_check(load_error):
    assert "row 2" in load_error(pa.table({"v": [1.0, float("nan")]}), checks={"range": {"v": [0, None]}})
