"""Names, the selection of tables and columns, and changes of the source's structure."""

import struct

import pytest

from podsteps import Connection, NotFoundError, PermanentError, warehouse

every_source = pytest.mark.parametrize("source", ["postgres", "mysql", "sqlite"], indirect=True)


def list_names(result):
    return [table.table for table in result.tables]


def test_names_follow_the_loader_and_stay_text(source, replicate, query, get_types, get_key):
    source.query("""
        create table "Order Lines" ("OrderID" int, "a""; drop %s --" text, order_id int, "Xmin" int,
            "select" int, primary key ("select", "OrderID"));
        insert into "Order Lines" values (1, 'x', 2, 3, 4);
        create schema sales; create table sales."Orders" (id int)
    """)
    assert list_names(replicate(schema="Raw")) == ["raw.order_lines", "raw.sales_orders"]
    assert list(get_types("raw.order_lines")) == ["order_id_2", "a_drop_s", "order_id", "xmin_2", "select"]
    assert get_key("raw.order_lines") == 'PRIMARY KEY ("select", order_id_2)'
    source.query("""update "Order Lines" set "Xmin" = 5""")
    replicate()
    assert query("table raw.order_lines") == [(1, "x", 2, 5, 4)]


def test_two_tables_with_one_name_are_refused(source, replicate, replicate_error, get_types):
    source.query('create table "Users" (a int); create table users (b int)')
    assert "Users and users would both be copied to users" in replicate_error()
    replicate(exclude=['"users"'])
    assert list(get_types("raw.users")) == ["a"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["audit_log", "order_lines", "orders", "sales_audit_trail"]),
        ({"exclude": ["audit_*"]}, ["order_lines", "orders"]),
        ({"exclude": "sales.*, ORDERS"}, ["audit_log", "order_lines"]),
        ({"tables": "order*"}, ["order_lines", "orders"]),
        ({"tables": ["public.orders", "order_view"]}, ["order_view", "orders"]),
        ({"tables": ["order_lines"]}, ["order_lines"]),
    ],
)
def test_patterns_select_tables(options, expected, source, replicate):
    source.query("""
        create table orders (id int); create table "OrderLines" (id int); create table audit_log (id int);
        create schema sales; create table sales.audit_trail (id int); create view order_view as table orders
    """)
    assert list_names(replicate(**options)) == [f"raw.{name}" for name in expected]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"tables": ["ordrs"]}, "There is no table 'ordrs'. Did you mean 'orders'?"),
        ({"exclude": ["*"]}, "select no table"),
        ({"exclude_columns": ["orders.emial"]}, "Did you mean 'orders.email'?"),
        ({"exclude_columns": ["ordrs.email"]}, "Did you mean 'orders.email'?"),
        ({"exclude_columns": ["*"]}, "has no column to copy"),
        ({"deletes": "soft"}, "remove or mark"),
        ({"allow_shrink": True}, "the names of tables"),
        ({"tabels": ["orders"]}, "Did you mean 'tables'?"),
        ({"schema": "a.b"}, "not a valid schema"),
        ({"schema": ""}, "not a valid schema"),
        ({"schema": "podsteps"}, "not a valid schema"),
    ],
)
def test_invalid_options_are_refused(options, expected, source, replicate_error, query):
    source.query("create table orders (id int, email text)")
    assert expected in replicate_error(**options)
    assert query("select to_regnamespace('raw')") == [(None,)]


def test_a_source_without_tables_is_refused(replicate):
    with pytest.raises(NotFoundError, match="no table"):
        replicate()


@every_source
def test_new_tables_and_columns_arrive_and_vanished_ones_stay(source, replicate, query):
    source.query("""
        create table t (id integer primary key, old text); insert into t values (1, 'kept');
        create table keyless (a integer, old text); insert into keyless values (1, 'kept');
        create table gone (id integer); insert into gone values (7)
    """)
    replicate()
    source.query("""
        alter table t add added integer default 5; alter table t drop old; alter table keyless drop old;
        insert into t values (2, 6); insert into keyless values (2);
        drop table gone; create table arrived (id integer)
    """)
    vanished = [
        "raw.keyless: The column old has vanished from the source, and is kept.",
        "raw.t: The column old has vanished from the source, and is kept.",
        "raw.gone: The table has vanished from the source, and is kept.",
    ]
    result = replicate()
    assert list_names(result) == ["raw.arrived", "raw.keyless", "raw.t"]
    assert set(result.notes) == {"raw.t: Added the column added.", *vanished}
    assert query("table raw.t order by id") == [(1, "kept", 5), (2, None, 6)]
    assert query("table raw.keyless order by a") == [(1, "kept"), (2, None)]
    assert query("table raw.gone") == [(7,)]
    assert replicate().notes == vanished
    assert replicate(tables="gone").notes == vanished[2:]


@pytest.mark.parametrize(
    ("old_type", "value", "new_type", "expected_type"),
    [
        ("integer", "5", "bigint", "bigint"),
        ("bigint", "5", "smallint", "bigint"),
        ("varchar(3)", "abc", "varchar(9)", "character varying(9)"),
        ("varchar(9)", "abc", "varchar(2)", "character varying(9)"),
        ("varchar(3)", "abc", "text", "text"),
        ("char(3)", "ab", "char(5)", "character(5)"),
        ("numeric(5,2)", "1.25", "numeric(7,1)", "numeric(8,2)"),
        ("numeric(5,2)", "1.25", "integer", "integer"),
        ("integer", "5", "numeric(9,2)", "numeric(9,2)"),
        ("real", "0.1", "double precision", "double precision"),
        ("date", "2024-03-01", "timestamptz", "timestamp with time zone"),
        ("text", "007", "integer", "integer"),
        ("json", '{"b":  1}', "jsonb", "jsonb"),
        ("integer[]", "{1,2}", "bigint[]", "bigint[]"),
    ],
)
def test_types_follow_the_source(
    old_type, value, new_type, expected_type, source, replicate, query, get_types, count_changes
):
    source.query(f"create table t (id int primary key, v {old_type}); insert into t values (1, '{value}')")
    replicate()
    query("create view raw.report as select * from raw.t")
    source.query(f"alter table t alter v type {new_type} using v::{new_type}")
    replicate()
    assert get_types()["v"] == expected_type
    assert query("table raw.report") == source.query("table t")
    assert count_changes(verify=True) == (0, 0, 0)


def test_a_type_change_keeps_the_values_of_marked_rows(source, replicate, query, get_types):
    source.query(
        "create table t (id int primary key, a numeric, b text);"
        "insert into t values (1, 1.5, 'x'), (2, 2, '2')"
    )
    replicate(deletes="mark")
    source.query("delete from t where id = 1; alter table t alter a type int, alter b type int using b::int")
    replicate()
    assert query("select id, a::text, b, _deleted_at is null from raw.t order by id") == [
        (1, "1.5", "x", False),
        (2, "2", "2", True),
    ]


@pytest.mark.parametrize(("deletes", "expected_type"), [("remove", "integer"), ("mark", "text")])
def test_a_key_changes_its_type(
    deletes, expected_type, source, replicate, query, count_changes, get_types, get_key
):
    source.query("create table t (id text primary key); insert into t values ('a'), ('1')")
    replicate(deletes=deletes)
    source.query(
        "delete from t where id = 'a'; alter table t alter id type int using id::int;"
        "insert into t select generate_series(2, 200)"
    )
    count_changes()
    assert (get_types()["id"], get_key()) == (expected_type, "PRIMARY KEY (id)")
    source.query("delete from t where id = 100")
    assert count_changes() == (0, 0, 1)
    replicate(deletes="remove")
    assert query("select count(*), sum(id) from raw.t") == source.query("select count(*), sum(id) from t")


@pytest.mark.parametrize(
    ("old_type", "value", "new_type", "expression"),
    [
        ("json", '{"a":1}', "jsonb", "v::jsonb"),
        ("smallint", "2", "boolean", "v <> 0"),
        ("numeric", "NaN", "integer", "0"),
        ("text", "'' &", "tsquery", "'a'"),
    ],
)
@pytest.mark.parametrize("deletes", ["remove", "mark"])
def test_values_that_do_not_convert_are_read_again(
    deletes, old_type, value, new_type, expression, source, replicate, query, get_types
):
    source.query(
        f"create table t (id int primary key, v {old_type}); insert into t values (1, '{value}'), (2, null)"
    )
    replicate(deletes=deletes)
    source.query("delete from t where id = 2")
    replicate()
    source.query(f"alter table t alter v type {new_type} using {expression}")
    replicate()
    assert get_types()["v"] == new_type
    assert query("select v::text from raw.t where id = 1") == source.query("select v::text from t")


@pytest.mark.parametrize(
    ("key", "statement"),
    [("", "drop old, add added int default 0"), ("primary key", "rename old to added")],
)
def test_vanished_values_stay_with_their_rows_without_a_common_key(key, statement, source, replicate, query):
    source.query(
        f"create table t (old int {key}, v text); insert into t values (1, 'a'), (2, 'b'), (3, 'c'), (4, 'c')"
    )
    replicate()
    source.query(f"alter table t {statement}")
    replicate()
    # Nothing tells which of two equal rows had which value.
    assert query("select v, old from raw.t order by v") == [("a", 1), ("b", 2), ("c", None), ("c", None)]
    assert query("select v, added from raw.t order by 1, 2") == source.query(
        "select v, added from t order by 1, 2"
    )


def test_marks_survive_a_change_of_key_or_stop_the_run(source, replicate, replicate_error, query):
    source.query("create table t (a int primary key, b int not null); insert into t values (1, 1), (2, 2)")
    replicate(deletes="mark")
    source.query("delete from t where a = 1; alter table t drop constraint t_pkey, add primary key (a, b)")
    replicate()
    assert query("select a, _deleted_at is null from raw.t order by a") == [(1, False), (2, True)]
    source.query("alter table t rename a to code")
    assert 'once with deletes="remove"' in replicate_error()
    replicate(deletes="remove")
    assert query("table raw.t") == [(2, 2, 2)]


def test_a_new_deleted_at_column_is_not_the_marker(source, replicate, get_types):
    source.query("create table t (id int primary key); insert into t values (1)")
    replicate(deletes="mark")
    source.query("alter table t add deleted_at date default '2024-03-01'")
    replicate()
    assert list(get_types()) == ["id", "_deleted_at", "deleted_at"]


@pytest.mark.parametrize("statement", ["rename email to address", "rename to clients"])
def test_a_rename_does_not_reveal_an_excluded_column(statement, source, replicate, replicate_error):
    source.query("create table t (id int primary key, email text)")
    replicate(exclude_columns="t.email")
    source.query(f"alter table t {statement}")
    assert "There is no column 't.email'" in replicate_error(exclude_columns="t.email")


@pytest.mark.parametrize(
    ("statement", "expected_key"),
    [
        (
            "alter table t drop constraint t_pkey, add primary key (id, v); insert into t values (1, 3)",
            "PRIMARY KEY (id, v)",
        ),
        ("alter table t drop constraint t_pkey, alter id drop not null; insert into t values (null, 3)", ""),
        ("alter table t drop id, add primary key (v); insert into t values (3)", "PRIMARY KEY (v)"),
        ("alter table t rename id to code", "PRIMARY KEY (code)"),
    ],
)
def test_the_primary_key_follows_the_source(
    statement, expected_key, source, replicate, get_key, assert_equal, count_changes
):
    source.query("create table t (id int primary key, v int); insert into t values (1, 1), (2, 2)")
    replicate()
    source.query(statement)
    assert any("primary key" in note for note in replicate().notes)
    assert get_key() == expected_key
    source.query("delete from t where v = 2")
    inserted, updated, deleted = count_changes()
    assert (updated, deleted - inserted) == (0, 1)
    assert_equal("t", columns="v")


@every_source
def test_excluded_columns_are_never_copied_or_are_dropped(source, replicate, get_types, query):
    source.query("""
        create table t (id integer primary key, Email text, phone text); insert into t values (1, 'a', 'b');
        create table gone (id integer, phone text)
    """)
    replicate(exclude_columns=["t.email"])
    assert list(get_types()) == ["id", "phone"]
    source.query("update t set email = 'c'; drop table gone")
    assert replicate(exclude_columns={"t": ["email"]}).tables[0].updated == 0
    assert "raw.t: Dropped the column phone." in replicate(exclude_columns="t.email, phone").notes
    assert list(get_types()) == list(get_types("raw.gone")) == ["id"]
    source.query("alter table t drop email")
    assert "Did you mean" not in str(replicate(exclude_columns="t.email, phone"))
    replicate()
    assert query("table raw.t") == [(1, "b")]


def test_an_excluded_key_leaves_a_table_without_one(source, replicate, query, get_key):
    source.query("create table t (email text primary key, v int); insert into t values ('a', 1), ('b', 1)")
    replicate()
    replicate(exclude_columns=["email"])
    assert (query("table raw.t"), get_key()) == ([(1,), (1,)], "")


def test_a_pattern_may_name_a_table_that_is_not_selected(source, replicate):
    source.query("create table a (id int); create table b (id int, email text)")
    assert list_names(replicate(tables="a", exclude_columns="b.email")) == ["raw.a"]


def test_only_the_marker_itself_collides_with_a_source_column(source, replicate, replicate_error, get_types):
    source.query("create table t (id int primary key, deleted_at date); create table u (_deleted_at date)")
    assert "_deleted_at, which u already has" in replicate_error(deletes="mark")
    replicate(deletes="mark", tables="t")
    assert list(get_types()) == ["id", "deleted_at", "_deleted_at"]


@pytest.mark.parametrize("is_recreated", [False, True])
def test_a_table_that_replication_did_not_create_is_refused(
    is_recreated, source, replicate, replicate_error, query
):
    source.query("create table t (id int primary key)")
    if is_recreated:
        replicate()
        query("drop schema raw cascade")
    query("create schema raw; create table raw.t (id int primary key); insert into raw.t values (1)")
    assert "replication did not create it" in replicate_error()
    assert query("table raw.t") == [(1,)]


def test_a_copy_from_another_source_is_refused(source, empty_database, warehouse_url, query):
    other = empty_database()
    for number, database in enumerate([source, other]):
        database.query(f"create table t (id int primary key); insert into t values ({number})")

    def replicate_from(name, database, **options):
        warehouse.replicate(Connection(name, database.url), schema="raw", url=warehouse_url, **options)
        return query("table raw.t")

    assert replicate_from("shop", source) == [(0,)]
    with pytest.raises(PermanentError, match="allow_new_source=True"):
        replicate_from("crm", other)
    assert replicate_from("shop", other) == [(1,)]  # The connection's database has moved.
    assert replicate_from("crm", source, allow_new_source=True) == [(0,)]


def test_the_warehouse_can_be_its_own_source(warehouse_url, query):
    query("create table t (id int primary key); insert into t values (1)")
    for _ in range(2):
        assert list_names(warehouse.replicate(warehouse_url, schema="raw", url=warehouse_url)) == ["raw.t"]


def test_the_stored_state_keeps_its_format(source, replicate, query):
    source.query('create table t ("Id" int primary key, email text); insert into t values (32), (33)')
    replicate(deletes="mark", exclude_columns="email")
    [(state, checksums)] = query("select state - 'signature', checksums from podsteps.replicas")
    assert state == {
        "copy": "raw.t",
        "source": {"location": source.url.partition("@")[2], "connection": None},
        "source_table": {"name": "t", "schema": "public", "is_in_default_schema": True, "is_view": False},
        "columns": {"Id": "id"},
        "excluded": ["email"],
        "deletes": "mark",
        "shift": 5,
    }
    bucket, _, row_count = struct.unpack("<qQq", checksums)
    assert (bucket, row_count) == (1, 2)


def test_each_table_has_a_ledger_entry_without_the_password(source, replicate, query):
    source.query("create table t (id int primary key); insert into t values (1), (2)")
    replicate()
    source.query("delete from t where id = 1")
    replicate()
    location = source.url.partition("@")[2]
    assert query(
        "select table_name, mode, source, rows, inserted, deleted from podsteps.ledger order by id"
    ) == [
        ("raw.t", "replicate", location, 2, 2, 0),
        ("raw.t", "replicate", location, 1, 0, 1),
    ]
