"""The guards of `replace` and `partition`."""

import gzip
from itertools import permutations

import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.warehouse import Load, load_all, rewrite

DELETING_MODES = [
    {"mode": "replace"},
    {"mode": "replace", "allow_empty": True},
    {"mode": "partition", "partition": {"id": 1}},
    {"mode": "partition", "key": "id"},
]


@pytest.mark.parametrize("truncate_above_bytes", [0, 1 << 30])
def test_deleted_rows_are_counted(load, query, monkeypatch, truncate_above_bytes):
    monkeypatch.setattr(rewrite, "TRUNCATE_ABOVE_BYTES", truncate_above_bytes)
    load("id\n1\n1\n2\n")
    assert str(load("id\n1\n", mode="partition", key="id")).endswith("1 inserted, 2 deleted.")
    load([], mode="partition", partition={"id": 2})
    load("id\n5\n6\n", mode="replace")
    assert query("select deleted from podsteps.ledger order by id") == [(0,), (2,), (1,), (1,)]


@pytest.mark.parametrize("key", ["day", "shop,day"])
@pytest.mark.parametrize(
    ("value", "types"), [("2024-01-01", {}), ("2024-01-01 10:00:00", {}), ("2024-01-01", {"day": "text"})]
)
def test_a_late_row_does_not_replace_its_date_partition(load, load_error, query, key, value, types):
    def create_rows(count):
        return "shop,day\n" + f"1,{value}\n" * count

    options = {"mode": "partition", "key": key, "types": types}
    load(create_rows(6), **options)
    message = load_error(create_rows(3) + "1,2024-01-02\n", **options)
    assert f"day={value} from 6 rows to 3" in message
    assert "allow_shrink=True" in message
    assert load(create_rows(4), **options).deleted == 6
    assert load(create_rows(2), **options, allow_shrink=True).deleted == 4
    assert load(create_rows(1), mode="partition", partition={"day": value}).deleted == 2


@pytest.mark.parametrize("options", DELETING_MODES)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.json", b'{"error": "rate limit"}'),
        ("b.json", b"{}"),
        ("b.csv", b"<html>\n<body>Log in</body>\n</html>\n"),
        ("b.csv", b""),
        ("b.csv", b"\xef\xbb\xbf\r\n"),
        ("b.jsonl", b""),
        ("b.csv.gz", gzip.compress(b"")),
    ],
)
def test_a_failed_download_deletes_nothing(load, load_error, query, tmp_path, options, name, content):
    load("id\n1\n")
    (path := tmp_path / name).write_bytes(content)
    assert name in load_error(path, **options)
    assert name in load_error([pa.table({"id": [1]}), path], **options)
    assert query("table t") == [(1,)]


@pytest.mark.parametrize("action", ["cascade", "set null"])
@pytest.mark.parametrize(
    "statement",
    [
        "create table t (id int primary key, parent int references t on delete {});"
        "insert into t values (1), (2); update t set parent = 1",
        "create table t (id int primary key); insert into t values (1);"
        "create table child (id int references t on delete {}); insert into child values (1)",
        "create table t (id int primary key) partition by list (id); create table t1 partition of t default;"
        "insert into t values (1);"
        "create table child (id int references t1 on delete {}); insert into child values (1)",
        "create table p (id int primary key) partition by list (id); create table t partition of p default;"
        "insert into t values (1);"
        "create table child (id int references p on delete {}) partition by list (id);"
        "create table c1 partition of child default; insert into child values (1)",
    ],
)
def test_a_delete_that_cascades_to_other_rows_is_refused(load_error, query, statement, action):
    query(statement.format(action))
    assert "foreign key" in load_error("id\n1\n", mode="partition", key="id")


def test_an_update_that_cascades_to_other_rows_is_refused(load, load_error, query):
    query(
        "create table t (id int, code text unique, v int); insert into t values (1, 'a', 1);"
        "create table child (code text references t (code) on update set null);"
        "insert into child values ('a')"
    )
    assert load("id,code,v\n1,a,2\n", mode="merge", key="id").updated == 1
    assert "foreign key of child" in load_error("id,code\n1,b\n", mode="merge", key="id")


def test_a_cascade_within_the_deleted_rows_is_allowed(load, query):
    query("create table t (id int primary key, parent int references t on delete cascade)")
    assert [load("id,parent\n2,1\n1,\n", mode="replace").deleted for _ in range(2)] == [0, 2]


@pytest.mark.parametrize("action", ["no action", "restrict", "cascade"])
@pytest.mark.parametrize("has_cycle", [False, True])
def test_load_all_replaces_tables_linked_by_foreign_keys(query, warehouse_url, action, has_cycle):
    query(
        f"create table a (id int primary key);"
        f"create table b (id int primary key references a on delete {action});"
        f"create table c (id int references b on delete {action})"
    )
    if has_cycle:
        query(f"alter table a add foreign key (id) references b on delete {action}")
    for index, order in enumerate(permutations("abc")):
        data = pa.table({"id": [index, index + 1]})
        results = load_all([Load(data, table, mode="replace") for table in order], warehouse_url)
        assert [(result.table[-1], result.inserted, result.deleted) for result in results] == [
            (table, 2, 2 * bool(index)) for table in order
        ]
    assert query("select id from a join b using (id) join c using (id) order by 1") == [(5,), (6,)]
    with pytest.raises(PermanentError, match="foreign key"):
        load_all([Load(data, table, mode="replace") for table in "ab"], warehouse_url)
