"""A record's outcome is the same from JSON, from `to_table` and through the store, in any batch."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from podsteps.errors import PermanentError
from podsteps.runtime import tables
from podsteps.runtime.store import Store
from podsteps.sources.files import read_file
from podsteps.sources.records import to_table

FULL_RECORD = {"id": 1, "a": 1, "b": 2, "c": 3, "d": 4}
SELECT_ROWS = "select jsonb_strip_nulls(to_jsonb(t)) from t order by id"
NESTED_FORMATS = ["json", "jsonl", "to_table", "yielded", "mapped", "mapped table"]
ONLY_NESTED = pytest.mark.parametrize("merge", NESTED_FORMATS, indirect=True)  # read_file flattens objects.
ONLY_JSON = pytest.mark.parametrize("merge", ["jsonl"], indirect=True)


@pytest.fixture(params=[*NESTED_FORMATS, "read_file"])
def merge(request, load, tmp_path):
    store = Store(str(tmp_path / "store"), tmp_path)

    def merge_records(*records, **options):
        record_tables = (to_table([record]) for record in records)
        match request.param:
            case "json":
                data = json.dumps(records) + "\n"
            case "jsonl":
                data = "".join(json.dumps(record) + "\n" for record in records)
            case "read_file":
                (path := tmp_path / "read.json").write_text(json.dumps(records))
                data = tables.read_table(
                    [tables.write_table(read_file(path), store)], "RecordBatchReader", store
                )
            case "to_table":
                data = to_table(records)
            case "yielded":
                data = tables.read_table(
                    [tables.write_table(record_tables, store)], "RecordBatchReader", store
                )
            case _:
                type_name = "Table" if "table" in request.param else "RecordBatchReader"
                data = tables.read_table(
                    [tables.write_table(table, store) for table in record_tables], type_name, store
                )
        return load(data, name=f"a.{request.param}", **{"mode": "merge", "key": "id"} | options)

    return merge_records


@pytest.mark.parametrize(
    "other_records", [[], [{"id": 2, "total": 1, "coupon": "Y", "shop": {"town": "Oslo"}}]]
)
def test_an_omitted_field_becomes_null(merge, query, other_records):
    merge({"id": 1, "total": 5, "coupon": "X", "shop": {"name": "A", "town": "Bonn"}})
    query("alter table t add reviewed boolean; update t set reviewed = true")
    merge({"id": 1, "total": 6, "shop": {"name": "B"}}, *other_records)
    assert query(SELECT_ROWS)[0] == ({"id": 1, "total": 6, "shop_name": "B", "reviewed": True},)


def test_patches_are_refused_until_partial_is_set(merge, query):
    merge(FULL_RECORD, FULL_RECORD | {"id": 2})
    with pytest.raises(PermanentError, match=r"the record lacks 3 of the 5 .* partial=True .* partial=False"):
        merge(FULL_RECORD | {"id": 3}, {"id": 1, "a": 9})
    merge({"id": 1, "a": 9, "b": None}, {"id": 2, "c": None}, partial=True)
    merge({"id": 1, "c": 8})
    assert query("table t order by id") == [(1, 9, None, 8, 4), (2, 1, 2, None, 4)]
    merge({"id": 1, "a": 7}, partial=False)
    merge({"id": 2})
    assert query(SELECT_ROWS) == [({"id": 1, "a": 7},), ({"id": 2},)]


def test_null_fields_and_optional_fields_do_not_make_a_patch(merge):
    merge(FULL_RECORD | {"e": 5, "f": 6, "g": 7}, FULL_RECORD | {"id": 2})
    assert merge({"id": 1, "a": None, "b": None}).updated == 1


@ONLY_JSON
def test_a_patch_is_recognised_after_csv(merge, load):
    load("ID,A,B,C\n1,1,2,3\n")
    with pytest.raises(PermanentError, match="partial=True"):
        merge({"id": 1})


@ONLY_NESTED
def test_a_patch_applies_to_nested_fields(merge, query):
    merge(*({"id": id, "shop": {"name": "A", "town": "Bonn"}} for id in range(1, 6)))
    shops = [{"name": "B"}, {"name": None}, None, {}]
    merge(*({"id": id, "shop": shop} for id, shop in enumerate(shops, 1)), {"id": 5}, partial=True)
    assert query("select shop_name, shop_town from t order by id") == [
        ("B", "Bonn"),
        (None, "Bonn"),
        (None, None),
        ("A", "Bonn"),
        ("A", "Bonn"),
    ]


@pytest.mark.parametrize("mode", ["merge", "history"])
def test_the_patches_of_one_input_apply_in_order(merge, query, mode):
    options = {"mode": mode, "cursor": "v", "partial": True}
    merge(FULL_RECORD | {"v": 2}, **options)
    patches = [{"v": 5, "b": 7}, {"v": 1, "d": 0}, {"v": 3, "a": 9, "b": 0}, {"v": 4, "c": None}]
    merge(*({"id": 1} | patch for patch in patches), **options)
    assert query("select a, b, c, d from t order by v desc")[0] == (9, 7, None, 4)


@ONLY_NESTED
@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("other_value", [False, "c1", [1]])
def test_a_field_that_changes_its_shape_leaves_no_stale_value(merge, query, other_value, partial):
    merge({"id": 1, "owner": {"name": "Ada"}}, partial=partial)
    merge({"id": 1, "owner": other_value})
    assert query(SELECT_ROWS) == [({"id": 1, "owner": other_value},)]
    merge({"id": 1, "owner": {"name": "Bo"}})
    assert query(SELECT_ROWS) == [({"id": 1, "owner_name": "Bo"},)]


def test_a_struct_column_that_changes_its_shape_leaves_no_stale_value(load, query):
    for owner, expected in (
        ("c1", {"owner": "c1"}),
        ({"id": "c2"}, {"owner_id": "c2"}),
        ("c3", {"owner": "c3"}),
    ):
        load(pa.table({"id": [1], "owner": [owner]}), mode="merge", key="id")
        assert query(SELECT_ROWS) == [({"id": 1} | expected,)]


@ONLY_JSON
def test_a_field_may_mix_objects_lists_and_scalars_in_one_input(merge, query):
    merge({"id": 1, "owner": "a"})
    merge({"id": 1, "owner": {"name": "Bo"}}, {"id": 2, "owner": []}, {"id": 3, "owner": 'say "c"'})
    assert query("table t order by id") == [(1, None, "Bo"), (2, "[]", None), (3, 'say "c"', None)]


def test_the_items_of_a_list_gain_no_fields_from_others(merge, query):
    records = [{"id": 1, "items": [{"a": 1}, {"b": None}]}, {"id": 2, "items": [{"c": 2.5}, {}, None]}]
    merge(*records)
    assert query("select to_jsonb(t) from t order by id") == [(record,) for record in records]


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_an_omitted_field_takes_its_default_in_any_batch(merge, query, mode):
    query("create table t (id bigint, v text default 'default')")
    options = {"mode": mode, "key": "id" if mode == "merge" else None}
    merge({"id": 1}, **options)
    merge({"id": 2}, {"id": 3, "v": None}, {"id": 4, "v": "x"}, **options)
    assert query("select v from t order by id") == [("default",), ("default",), (None,), ("x",)]


def test_patches_that_were_reordered_after_to_table_are_refused(load, load_error, query):
    load(to_table([FULL_RECORD, FULL_RECORD | {"id": 2}]), mode="merge", key="id")
    changed = to_table([{"id": 2, "a": None}, {"id": 1}]).sort_by("id")
    assert "call to_table last" in load_error(changed, mode="merge", key="id", partial=True)
    load(changed.filter(pc.field("id") == 1), mode="merge", key="id", partial=False)
    assert query(SELECT_ROWS) == [({"id": 1},), (FULL_RECORD | {"id": 2},)]


def test_records_that_share_a_line_are_separate_rows(load, query):
    def load_line(ids, table, **options):
        return load(json.dumps([{"id": id} for id in ids]) + "\n", table, name="a.json", **options)

    assert load_line([1, 1, 2], "merged", mode="merge", key="id").inserted == 2
    assert load_line([1, -1, 2], "checked", checks={"range": {"id": [0, 9]}}, quarantine=0.5).inserted == 2
    assert query("select data from checked_quarantine") == [({"id": -1},)]
    load_line([1], "appended", mode="append", cursor="id")
    assert load_line([1, 2], "appended", mode="append", cursor="id").inserted == 1


@ONLY_JSON
def test_mixed_scalars_in_a_column_of_lists_keep_their_json_types(merge, query):
    merge({"id": 0, "v": []})
    merge({"id": 1, "v": "5"}, {"id": 2, "v": 5}, {"id": 3, "v": False})
    assert query("select v from t order by id") == [([],), ("5",), (5,), (False,)]
