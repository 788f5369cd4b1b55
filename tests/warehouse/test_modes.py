from typing import get_args

import pyarrow as pa
import pytest

from podsteps.option_syntax import use_flag_syntax
from podsteps.warehouse.modes import MODES
from podsteps.warehouse.options import Mode


def test_each_value_of_the_mode_option_has_a_class_of_that_name():
    expected = {None: "create"} | {name: name for name in get_args(Mode)}
    assert {option: mode.name for option, mode in MODES.items()} == expected


def test_without_a_mode_a_table_is_only_created(load, load_error, query):
    assert load("a\n1\n", "Sales.Orders").table == "sales.orders"
    assert "`mode`" in load_error("a\n2\n", "sales.orders")
    assert query("table sales.orders") == [(1,)]


def test_without_a_mode_a_table_created_during_the_read_is_not_changed(load_error, query):
    def generate_batches():
        query("create table t as select 1::bigint as a")
        yield pa.record_batch({"a": [2]})

    data = pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), generate_batches())
    assert "already exists" in load_error(data)
    assert query("table t") == [(1,)]


def test_replace_keeps_views_indexes_and_grants(load, query):
    load("a\n1\n")
    query("create view v as table t; create index i on t (a); grant select on t to public")
    load("a\n2\n2\n", mode="replace")
    assert query("table v") == [(2,), (2,)]
    assert query("select to_regclass('i')::text, has_table_privilege('public', 't', 'select')") == [
        ("i", True)
    ]


@pytest.mark.parametrize(("content", "name"), [("a\n", "a.csv"), ("[]\n", "a.json")])
def test_replace_with_an_empty_input_requires_allow_empty(load, load_error, query, content, name):
    load("a\n1\n")
    assert "allow_empty=True" in load_error(content, name=name, mode="replace")
    assert query("table t") == [(1,)]
    load(content, name=name, mode="replace", allow_empty=True)
    assert query("table t") == []


def test_merge_writes_only_what_changed(load, query):
    load("a,b,v\n1,x,1.5\n1,y,\n2,x,3\n", mode="merge", key=["a", "b"])
    row_versions = query("select xmin::text, ctid from t where a = 1")
    loaded = load("a,b,v\n1,x,1.50\n1,y,\n2,x,\n2,x,\n3,x,4\n3,x,4\n", mode="merge", key=["a", "b"])
    assert (loaded.rows, loaded.inserted, loaded.updated) == (6, 1, 1)
    assert query("select xmin::text, ctid from t where a = 1") == row_versions
    assert query("select v from t where a > 1 order by a") == [(None,), (4,)]


def test_merge_keeps_a_column_that_one_of_several_inputs_lacks(load, query):
    load("id,note\n1,kept\n2,old\n", mode="merge", key="id")
    load([pa.table({"id": [1], "n": [5]}), pa.table({"id": [2], "note": ["new"]})], mode="merge", key="id")
    assert query("table t order by id") == [(1, "kept", 5), (2, "new", None)]


def test_an_object_that_becomes_null_clears_its_columns(load, query):
    for content in ('{"id": 1, "a": {"b": 2}}\n', '{"id": 1, "a": null}\n'):
        load(content, name="a.json", mode="merge", key="id")
    assert query("table t") == [(1, None)]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_duplicates_of_a_key_must_be_identical(load, load_error, query, mode):
    load("id,v\n7,a\n7,a\n", mode=mode, key="id")
    message = load_error("id,v\n7,a\n8,b\n7,c\n", mode=mode, key="id")
    assert all(fragment in message for fragment in ("(id) = (7)", "line 2", "line 4"))
    assert query("select id, v from t") == [(7, "a")]


@pytest.mark.parametrize("mode", ["merge", "history", "partition"])
def test_null_keys_are_refused(load_error, mode):
    assert "line 3, column id" in load_error("id,v\n1,a\n,b\n", mode=mode, key="id")


@pytest.mark.parametrize("mode", ["merge", "history", "partition"])
def test_keys_that_are_equal_only_as_numbers_differ(load, query, mode):
    load("version,n\n1.1,1\n", mode=mode, key="version")
    load("version,n\n1.10,2\n", mode=mode, key="version")
    assert query("select version, n from t order by n") == [("1.1", 1), ("1.10", 2)]


def test_a_named_partition_replaces_only_its_rows(load, load_error, query):
    options = {"mode": "partition", "partition": {"day": "2024-01-02"}}
    load("day,n\n2024-01-01,1\n2024-01-02,2\n", mode="partition", key="day")
    assert "line 3: '2024-01-03' is outside" in load_error("day,n\n2024-01-02,3\n2024-01-03,4\n", **options)
    load("day,n\n2024-01-02,3\n2024-01-02,3\n", **options)
    assert query("select n from t order by n") == [(1,), (3,), (3,)]
    for empty_input in ("day,n\n", [], pa.table({})):
        load("day,n\n2024-01-02,3\n", **options)
        load(empty_input, **options)
        assert query("select n from t") == [(1,)]


def test_a_first_partition_may_be_empty(load, query):
    load("day,n\n", mode="partition", partition={"day": "2024-01-01"})
    load("day,n\n2024-01-02,3\n", mode="partition", partition={"day": "2024-01-02"})
    assert query("select pg_typeof(day)::text, n from t") == [("date", 3)]


@pytest.mark.parametrize("content", ["id,v\n1,a\n2,b\n", "id,v\n1,a\n2,b\n1,a\n"])
def test_the_first_versions_share_a_start_and_leave_no_default(load, query, content):
    [(start,)] = query("select now()")
    assert load(content, mode="history", key="id").inserted == 2
    assert query(
        "select count(*), count(distinct valid_from), count(valid_to) from t "
        "where valid_from between %s and now()",
        [start],
    ) == [(2, 1, 0)]
    assert query(
        "select column_name, is_nullable, column_default from information_schema.columns "
        "where table_name = 't' and column_name like 'valid%' order by 1"
    ) == [("valid_from", "NO", None), ("valid_to", "YES", None)]


def test_history_keeps_each_version(load, query):
    load("id,v,note\n1,a,kept\n2,b,\n", mode="history", key="id")
    for content in ("id,v\n1,c\n2,b\n3,d\n", "id,v\n1,c\n", "id,v\n1,a\n"):
        load(content, mode="history", key="id")
    assert query(
        "select id, v, note, valid_to is not distinct from lead(valid_from) over (partition by id order by "
        "valid_from) from t order by id, valid_from"
    ) == [(1, v, "kept", True) for v in "aca"] + [(2, "b", None, True), (3, "d", None, True)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"mode": "merge"}, "needs --key"),
        ({"mode": "upsert"}, "no mode 'upsert'. Choose from: append"),
        ({"mode": "append", "key": ["a"]}, "--key needs"),
        ({"mode": "merge", "key": ["b"]}, "no column 'b'"),
        ({"mode": "append", "partial": True}, "--partial needs --mode merge or history"),
        ({"keys": ["a"]}, "Did you mean 'key'?"),
        ({"checks": {"notnull": ["a"]}}, "notnull"),
    ],
)
def test_invalid_options_are_refused(load_error, options, expected):
    with use_flag_syntax():
        assert expected in load_error("a\n1\n", **options)


@pytest.mark.parametrize("mode", ["merge", "partition"])
def test_ambiguous_keys_in_a_numeric_column_require_a_type(load, load_error, query, mode):
    load("version,n\n1.1,1\n")
    assert "1.1 and 1.10" in load_error("version,n\n1.10,2\n", mode=mode, key="version")
    load("version,n\n1.10,2\n", mode=mode, key="version", types={"version": "text"})
    assert query("table t order by n") == [("1.1", 1), ("1.10", 2)]


def test_a_partition_is_not_named_by_an_ambiguous_date(load, load_error, query):
    load("day\n2024-03-04\n2024-04-03\n")
    assert "03/04/2024" in load_error("day\n", mode="partition", partition={"day": "03/04/2024"})
    assert query("select count(*) from t") == [(2,)]


@pytest.mark.parametrize("options", [{"mode": "merge", "key": "id"}, {"mode": "history", "key": "v"}])
def test_history_is_not_overwritten(load, load_error, options):
    load("id,v\n1,a\n", mode="history", key="id")
    assert 'mode="history" and key="id"' in load_error("id,v\n1,b\n", **options)


def test_a_duplicate_key_across_two_sorted_inputs_is_refused(load, load_error):
    load("id,v\n1,a\n", mode="merge", key="id")
    inputs = [pa.table({"id": [1, 2], "v": ["a", "b"]}), pa.table({"id": [2, 3], "v": ["c", "d"]})]
    assert "(id) = (2)" in load_error(inputs, mode="merge", key="id")


def test_history_in_a_table_with_date_validity_columns(load, query):
    query("create table t (version serial, id int, v text, valid_from date, valid_to date)")
    for value in "abc":
        load(f"id,v\n1,{value}\n", mode="history", key="id")
    assert query("select version, v, valid_to is null from t order by 1") == [
        (1, "a", False),
        (2, "b", False),
        (3, "c", True),
    ]


@pytest.mark.parametrize(
    ("first_options", "content", "options", "expected"),
    [
        ({}, "day\n2024-01-01\n", {}, "Set --mode to"),
        ({}, "day\n", {"mode": "replace"}, "pass --allow-empty."),
        ({}, "day\n2024-01-01\n", {"mode": "partition", "key": "day"}, "pass --allow-shrink,"),
        ({"mode": "history", "key": "day,n"}, "day\n", {"mode": "append"}, "--mode history and --key day,n."),
        (
            {},
            "day,n\n2024-01-01,1\n",
            {"mode": "partition", "key": "n", "partition": {"day": "2024-01-01"}},
            "--key n has a column that --partition day=2024-01-01 lacks",
        ),
        (
            {},
            "day,n\n2024-01-01,\n",
            {"mode": "append", "checks": {"not_null": ["n"]}, "quarantine": 0.5},
            "more than --quarantine 0.5 allows",
        ),
    ],
)
def test_errors_of_the_command_name_flags(load, load_error, first_options, content, options, expected):
    load("day,n\n2024-01-01,1\n2024-01-01,2\n", **first_options)
    with use_flag_syntax():
        assert expected in load_error(content, **options)


def test_rows_of_small_files_keep_their_locations(load_error, tmp_path):
    for number in range(5):
        (tmp_path / f"{number}.csv").write_text(f"id,n\n{number}0,1\n{number}1,{'x' if number == 3 else 2}\n")
    assert "3.csv, line 3, column n: 'x'" in load_error(f"{tmp_path}/*.csv", types={"n": "bigint"})
