"""What replication needs from MariaDB: tables, keys, key ranges and one snapshot."""

import time
from contextlib import closing
from dataclasses import replace
from itertools import product
from urllib.parse import quote, urlsplit

import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.sql.adapter import SourceTable
from podsteps.sources.sql.factory import open_adapter


@pytest.fixture
def database(mysql_database):
    return mysql_database()


def create_reader(database, privileges="select on *"):
    """Return the URL of a new user."""
    parts = urlsplit(database.url)
    user = parts.path[1:]
    database.query(f"create user {user}@'127.0.0.1'; grant {privileges} to {user}@'127.0.0.1'")
    return f"mysql://{user}@127.0.0.1:{parts.port}{parts.path}"


def describe_tables(adapter):
    return {each.table.name: each for each in adapter.describe_tables(adapter.list_tables())}


def read_rows(adapter, definition, ranges=None):
    batches = list(adapter.read_table(definition, ranges))
    assert all(len(batch.arrays[0]) for batch in batches)
    return [
        row for batch in batches for row in zip(*(each.to_pylist() for each in batch.arrays), strict=True)
    ]


def test_lists_tables_and_views_of_the_database(database):
    database.query("create table b (a int); create view a as select 1; create sequence c")
    with open_adapter(create_reader(database)) as adapter:
        assert adapter.list_tables() == [SourceTable("a", is_view=True), SourceTable("b")]
        assert adapter.location == database.url.partition("@")[2]
        assert read_rows(adapter, describe_tables(adapter)["b"]) == []


def test_url_without_database_is_refused(mysql_server_url):
    with open_adapter(mysql_server_url) as adapter, pytest.raises(PermanentError, match="has no database"):
        adapter.list_tables()


def test_invalid_view_is_refused_only_if_it_is_described(database):
    database.query("create table a (a int); create view v as select * from a; rename table a to b")
    with open_adapter(database.url) as adapter:
        table, view = adapter.list_tables()
        assert len(adapter.describe_tables([table])) == 1
        with pytest.raises(PermanentError, match=r"View '\w+\.v' references invalid table"):
            adapter.describe_tables([view])


def test_keys(database):
    tables = {
        "(a int, b int, c int not null unique, primary key (b, a))": ("b", "a"),
        "(a int not null, b int not null, c char(9) not null, unique (a, b), unique (c(3)))": ("c",),
        "(a int unique, b int not null, key (b))": (),
        "(a date not null unique, b text not null unique)": (),
        "(a text, primary key (a(5)))": ("a",),
        "(a int primary key) with system versioning": ("a",),
        "(a int primary key invisible default 0, b int)": ("a",),
    }
    database.query(";".join(f"create table t{index} {columns}" for index, columns in enumerate(tables)))
    with open_adapter(create_reader(database)) as adapter:
        assert [each.key for each in describe_tables(adapter).values()] == list(tables.values())


def test_part_of_a_key_is_no_key(database):
    database.query("create table t (a int, b int, primary key (a, b)); insert into t values (1, 1), (1, 2)")
    with open_adapter(create_reader(database, "select (a) on t")) as adapter:
        definition = describe_tables(adapter)["t"]
        assert (definition.key, read_rows(adapter, definition)) == ((), [(1,), (1,)])


def test_reads_invisible_and_generated_columns_and_current_versions(database):
    database.query(
        """create table t (a int primary key, b int invisible default 7, c int as (a + 1),
        d int as (-a) stored) with system versioning;
        insert into t (a) values (1), (2); delete from t where a = 2"""
    )
    with open_adapter(create_reader(database)) as adapter:
        definition = describe_tables(adapter)["t"]
        assert read_rows(adapter, definition) == [(1, 7, 2, -1)]
        assert read_rows(adapter, replace(definition, columns=definition.columns[2:], key=())) == [(2, -1)]


@pytest.mark.parametrize(
    "settings",
    [
        "sql_select_limit = 1, max_join_size = 1, autocommit = 1, character_set_results = latin1",
        "sql_mode = 'ansi,pad_char_to_full_length,no_backslash_escapes'",
        "sql_mode = 'oracle,empty_string_is_null,traditional'",
    ],
)
def test_any_name_under_any_server_settings(database, settings):
    database.query(
        """create table `a ``%s' {0}?` (`%(b)s ``{` int primary key,
        `é.c` char(4) charset sjis, d timestamp null);
        insert into `a ``%s' {0}?` values (1, '表?', 0), (2, '', null);
        create table `A ``%s' {0}?` (a bit(2)); create view v as select * from `a ``%s' {0}?`"""
    )
    with open_adapter(f"{database.url}?init_command={quote(f'set {settings}')}") as adapter:
        definitions = describe_tables(adapter)
        definition, expected = definitions["a `%s' {0}?"], [(1, "表?", None), (2, "", None)]
        assert [column.name for column in definition.columns] == ["%(b)s `{", "é.c", "d"]
        assert read_rows(adapter, definition) == read_rows(adapter, definition, [(1, 2)]) == expected
        assert read_rows(adapter, definitions["v"]) == expected
        assert read_rows(adapter, definitions["A `%s' {0}?"]) == []


@pytest.mark.parametrize(
    ("key_type", "keys", "ranges", "expected"),
    [
        ("int", range(-9, 9000), [(key, key) for key in range(-9, 9000, 3)], range(-9, 9000, 3)),
        ("int", [1], [], []),
        ("bigint unsigned", [0, 2**64 - 2, 2**64 - 1], [(-5, -1), (2**64 - 1, 2**65)], [2**64 - 1]),
        ("year", [0, 2020], [(0, 63)], [0]),
        ("bit(20)", [0, 49, 64], [(0, 63)], [0, 49]),
    ],
)
def test_reads_key_ranges(database, key_type, keys, ranges, expected):
    rows = ", ".join(f"({key})" for key in keys)
    database.query(f"create table t (a {key_type} primary key); insert into t values {rows}")
    with open_adapter(database.url) as adapter:
        assert sorted(read_rows(adapter, describe_tables(adapter)["t"], ranges)) == [
            (key,) for key in expected
        ]


def test_all_reads_see_one_snapshot(database):
    database.query("create table a (a int); insert into a values (1); create table b select * from a")
    isolation = quote("set session transaction isolation level read uncommitted")
    with open_adapter(f"{create_reader(database)}?init_command={isolation}") as adapter:
        database.query("update a set a = 2")
        definitions = describe_tables(adapter)
        assert read_rows(adapter, definitions["a"]) == [(1,)]
        with closing(database.connect()) as writer:
            writer.query("delete from b")
        assert read_rows(adapter, definitions["b"]) == read_rows(adapter, definitions["a"]) == [(1,)]
        assert adapter.notes == []


DDL_STATEMENTS = [
    "truncate t",
    "drop table t",
    "alter table t force",
    "alter table t modify b text",
    "drop table t; create table t (a int primary key, b int); insert into t values (1, 1)",
    "insert into spare select * from t; rename table t to old, spare to t",
    *(f"alter table t {action} partition p0" for action in ("truncate", "drop")),
]


@pytest.fixture(scope="module")
def aged_databases(mysql_database):
    """A database for each DDL test. The server's creation times are in seconds, so the next must begin."""
    databases = {}
    for statement, is_described in product(DDL_STATEMENTS, [False, True]):
        databases[statement, is_described] = database = mysql_database()
        partitions = "partition by list (a) (partition p0 values in (0), partition p1 values in (1))"
        database.query(
            f"""create table t (a int primary key, b int) {partitions if "partition" in statement else ""};
            create table spare (a int primary key, b int); insert into t values (0, 0), (1, 1)"""
        )
    time.sleep(1.05)
    return databases


@pytest.mark.parametrize("is_described", [False, True])
@pytest.mark.parametrize("statement", DDL_STATEMENTS)
def test_ddl_during_the_run_is_transient_error(aged_databases, statement, is_described):
    database, tables = aged_databases[statement, is_described], [SourceTable("t")]
    with open_adapter(database.url) as adapter:
        adapter.list_tables()
        definitions = adapter.describe_tables(tables) if is_described else None
        database.query(statement)
        with pytest.raises(PodstepsError) as failure:
            read_rows(adapter, *(definitions or adapter.describe_tables(tables)))
    assert not isinstance(failure.value, PermanentError)


def test_notes_name_tables_outside_the_snapshot(database):
    database.query(
        "create table a (a int) engine myisam; create table b (a int) engine aria; create table c (a int)"
    )
    with open_adapter(database.url) as adapter:
        adapter.describe_tables(adapter.list_tables()[1:])
        [note] = adapter.notes
    assert note.endswith("outside the snapshot: b (Aria).")


def test_unfinished_result_is_never_read_as_another(database):
    database.query("create table t select repeat('a', 100000) as a from seq_1_to_100")
    with open_adapter(database.url) as adapter:
        definition = describe_tables(adapter)["t"]
        next(adapter.read_table(definition))
        with pytest.raises(PodstepsError, match="not read to its end"):
            read_rows(adapter, definition)
