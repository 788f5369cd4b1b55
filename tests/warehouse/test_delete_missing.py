"""The option `delete_missing`: a full extract also deletes, or ends, the keys that it lacks."""

import random

import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.warehouse import Load, load_all

MERGE = {"mode": "merge", "key": "id", "delete_missing": True}


@pytest.fixture(params=["merge", "history"])
def options(request):
    return MERGE | {"mode": request.param}


@pytest.fixture
def read_current(query, options):
    condition = "valid_to is null" if options["mode"] == "history" else "true"
    return lambda columns="id, name": query(f"select {columns} from t where {condition} order by 1")


def create_ids(*bounds):
    return pa.table({"id": pa.array(range(*bounds), pa.int64())})


def test_missing_keys_are_removed_and_counted(load, query, options, read_current):
    load("id,name\n1,a\n2,b\n3,c\n", **options)
    results = [load("id,name\n1,a\n3,x\n4,d\n", **options) for _ in range(2)]
    assert [(loaded.inserted, loaded.updated, loaded.deleted) for loaded in results] == [(1, 1, 1), (0, 0, 0)]
    assert read_current() == [(1, "a"), (3, "x"), (4, "d")]
    assert query("select deleted from podsteps.ledger order by id") == [(0,), (1,), (0,)]


def test_a_key_that_returns_gets_a_new_version(load, query):
    for content in ("id,name\n1,a\n2,b\n", "id,name\n1,a\n", "id,name\n1,a\n2,b\n"):
        load(content, **MERGE | {"mode": "history"})
    [(_, first_end), (second_start, second_end)] = query(
        "select valid_from, valid_to from t where id = 2 order by 1"
    )
    assert first_end < second_start
    assert second_end is None


def test_a_composite_key_is_compared_as_a_whole(load, options, read_current):
    options |= {"key": "id,name"}
    load("id,name\n1,a\n1,b\n2,a\n2,b\n", **options)
    load("id,name\n1,a\n2,b\n", **options)
    assert read_current() == [(1, "a"), (2, "b")]


def test_the_guard_refuses_to_lose_most_of_a_large_table(load, load_error, options, read_current):
    load(create_ids(1002), **options)
    message = load_error(create_ids(502, 5000), **options)
    assert "would lose 502 of its 1,002 rows" in message
    assert "allow_shrink=True" in message
    assert len(read_current("id")) == 1002
    assert load(create_ids(1), allow_shrink=True, **options).deleted == 1001


@pytest.mark.parametrize(("stored_count", "input_count"), [(1002, 501), (1000, 1)])
def test_the_guard_allows_half_and_any_part_of_a_small_table(load, options, stored_count, input_count):
    load(create_ids(stored_count), **options)
    assert load(create_ids(input_count), **options).deleted == stored_count - input_count


@pytest.mark.parametrize(("content", "name"), [("id,name\n", "a.csv"), ("[]\n", "a.json"), ([], "")])
def test_an_empty_input_needs_allow_empty(load, load_error, options, read_current, content, name):
    load("id,name\n1,a\n", **options)
    assert "allow_empty=True" in load_error(content, name=name, allow_shrink=True, **options)
    assert load(content, name=name, allow_empty=True, **options).deleted == 1
    assert read_current() == []
    assert load(content, name=name, **options).deleted == 0


@pytest.mark.parametrize(
    ("content", "expected"),
    [("", "b.csv is empty"), ("<html>\n<p>Sign in</p>\n", "error response"), ("id,name\n,b\n", "null")],
)
def test_a_bad_file_among_others_deletes_nothing(
    load, load_error, options, read_current, tmp_path, content, expected
):
    load("id,name\n1,a\n2,b\n", **options)
    (tmp_path / "a.csv").write_text("id,name\n1,a\n")
    (tmp_path / "b.csv").write_text(content)
    options |= {"allow_empty": True, "checks": {"not_null": ["id"]}, "quarantine": 1}
    assert expected in load_error(tmp_path / "*.csv", **options)
    assert len(read_current()) == 2


def test_a_quarantined_key_keeps_its_row(load, options, read_current):
    load("id,name\n1,a\n2,b\n3,c\n", **options)
    result = load("id,name\n1,a\n2,\n", checks={"not_null": ["name"]}, quarantine=0.5, **options)
    assert (result.quarantined, result.deleted) == (1, 1)
    assert read_current() == [(1, "a"), (2, "b")]


def test_a_unique_value_can_move_from_a_missing_key(load, query):
    load("id,name\n1,a\n", **MERGE)
    query("alter table t add unique (name)")
    load("id,name\n2,a\n", checks={"unique": ["name"]}, **MERGE)
    assert query("table t") == [(2, "a")]


@pytest.mark.parametrize(
    ("invalid_options", "expected"),
    [
        (MERGE | {"cursor": "id"}, "cannot be combined with `cursor`"),
        ({"mode": "append", "delete_missing": True}, 'needs mode="merge" or "history"'),
    ],
)
def test_invalid_combinations_are_refused(invalid_options, expected):
    with pytest.raises(PermanentError, match=expected):
        Load([], "t", **invalid_options)


@pytest.mark.parametrize("action", ["no action", "restrict", "cascade", "set null"])
class TestForeignKeys:
    @pytest.fixture(autouse=True)
    def create_tables(self, query, action):
        query(
            "create table parent (id bigint primary key); insert into parent values (1), (2);"
            f"create table child (id int primary key, parent_id int references parent on delete {action});"
            "insert into child values (10, 1), (20, 2), (21, 2)"
        )

    def test_a_referenced_key_is_not_deleted(self, load_error, query):
        assert "foreign key" in load_error("id\n1\n", "parent", **MERGE)
        assert query("select count(parent_id) from child") == [(3,)]

    @pytest.mark.parametrize("children", [{10: 1}, {10: 1, 20: 3}])
    def test_load_all_deletes_or_updates_the_referencing_rows(self, query, warehouse_url, children):
        child_rows = pa.table({"id": list(children), "parent_id": list(children.values())})
        loads = [Load(child_rows, "child", **MERGE), Load(pa.table({"id": [1, 3]}), "parent", **MERGE)]
        assert [loaded.deleted for loaded in load_all(loads, warehouse_url)] == [3 - len(children), 1]
        assert dict(query("table child")) == children
        assert query("table parent order by 1") == [(1,), (3,)]


def test_row_security_limits_the_missing_keys(load, load_error, query, role_url, options, read_current):
    options |= {"url": role_url}
    load("id,name\n1,own\n2,own\n3,other\n", **options)
    query(
        "alter table t enable row level security, force row level security;"
        "create policy reading on t for select using (name = 'own')"
    )
    assert "only 0 of the 1 rows" in load_error("id,name\n1,own\n", **options)
    query("create policy updating on t for update using (true); create policy d on t for delete using (true)")
    assert load("id,name\n1,own\n", **options).deleted == 1
    assert read_current() == [(1, "own"), (3, "other")]


def test_a_rerun_appends_the_rows_that_were_deleted(load, query, set_task):
    set_task()
    load(create_ids(2), mode="append")
    load(create_ids(1), **MERGE)
    assert load(create_ids(2), mode="append").inserted == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_table_follows_random_extracts(load, query, options, read_current, seed):
    rng, expected, version_count = random.Random(seed), {}, 0
    options |= {"checks": {"allowed": {"name": ["a", "b"]}}, "quarantine": 1, "allow_empty": True}
    for _ in range(15):
        extract = {key: rng.choice("aabx") for key in rng.sample(range(8), rng.randrange(9))}
        lines = [f"{key},{name}\n" for key, name in extract.items()]
        content = "".join(["id,name\n", *lines, *lines[: rng.randrange(2)]])
        result = load(content, types={"id": "bigint"}, **options)
        assert result.deleted == len(expected.keys() - extract.keys())
        valid_rows = {key: name for key, name in extract.items() if name != "x"}
        version_count += len(valid_rows.items() - expected.items())
        expected = {key: name for key, name in expected.items() if key in extract} | valid_rows
        assert read_current() == sorted(expected.items())
    stored_count = version_count if options["mode"] == "history" else len(expected)
    assert query("select count(*) from t") == [(stored_count,)]
