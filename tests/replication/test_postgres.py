"""What is particular to a PostgreSQL source: its types, its hash functions and its privileges."""

import uuid

import pytest

# A type, the type of its copy if that differs, and two values that an inexact comparison would call equal.
VALUES = [
    ("bigint", None, "0", "4294967297"),
    ("bigint", None, "-1", "4294967295"),
    ("numeric", None, "5.25", "-5.25"),
    ("numeric", None, "1.0", "1.00"),
    ("numeric", None, "NaN", "Infinity"),
    ("numeric(5,-2)", None, "100", "-100"),
    ("double precision", None, "0", "-0"),
    ("real", None, "NaN", "-Infinity"),
    ("money", None, "92233720368547758.07", "-0.01"),
    ("money[]", None, "{1.50}", "{1.51}"),
    ("timestamp with time zone", None, "infinity", "-infinity"),
    ("timestamp without time zone", None, "2000-01-01", "2000-01-01 01:11:34.967297"),
    ("timestamp(3) with time zone", None, "0044-03-15 BC", "20000-01-01"),
    ("date", None, "infinity", "5874897-12-31"),
    ("time without time zone", None, "24:00", "00:00"),
    ("time with time zone", None, "12:00+01", "11:00+00"),
    ("interval", None, "1 day", "24 hours"),
    ("interval day to hour", "interval", "1 mon", "30 days"),
    ("text", None, "", None),
    ("text collate case_insensitive", "text", "a", "A"),
    ("character(3)", None, "a", "A"),
    ("bpchar", None, "a", "a "),
    ('"char"', "text", "a", "b"),
    ("name", "text", "a", "b"),
    ("boolean", None, "false", None),
    ("integer", None, "0", None),
    ("bytea", None, r"\x00", r"\x0000"),
    ("bit(3)", None, "010", "100"),
    ("bit varying", None, "0", "00"),
    ("uuid", None, str(uuid.UUID(int=1)), str(uuid.UUID(int=2))),
    ("json", None, '{"a": 1, "a": "\\u0000"}', '{"a":1}'),
    ("jsonb", None, '{"a": 1.0}', '{"a": 1}'),
    ("xml", None, "<a/>", "<a></a>"),
    ("point", None, "(1,2)", "(1,2.0000001)"),
    ("box[]", None, "{(1,1),(0,0);(2,2),(0,0)}", "{(1,1),(0,0)}"),
    ("inet", None, "::1", "127.0.0.1/8"),
    ("tsvector", None, "a:1", "a:2"),
    ("numrange", None, "[1.0,2)", "[1,2)"),
    ("integer[]", None, "{{1,2},{3,NULL}}", "{1,2,3,NULL}"),
    ("text[]", None, "[0:0]={a}", "{a}"),
    ("oid", None, "4294967295", "1"),
    ("regclass", "text", "pg_class", "pg_type"),
    ("int2vector", "text", "1 2", "2 1"),
    ("mood", "text", "sad", "glad"),
    ("mood[]", "text[]", "{sad,NULL}", "{glad}"),
    ("pair", "text", '(1,"a b")', "(,)"),
    ("price", "numeric(6,2)", "1.50", "-1.50"),
    ("price[]", "numeric(6,2)[]", "{1.50}", "{-1.50}"),
    ("tags", "character varying(5)[]", "{a}", "{b}"),
    ("tags[]", "text[]", '{"{a}"}', '{"{b}"}'),
]
CUSTOM_TYPES = """
    create type mood as enum ('sad', 'glad'); create type pair as (a int, b text);
    create domain amount as numeric(6,2); create domain price as amount; create domain tags as varchar(5)[];
    create collation case_insensitive (provider = icu, locale = 'und-u-ks-level2', deterministic = false)
"""


def test_every_type_is_copied_exactly_and_every_change_is_detected(source, replicate, query, get_types):
    source.query(CUSTOM_TYPES)
    tables = {f"t{index:02}": case for index, case in enumerate(VALUES)}
    for table, (type_name, _, first, _) in tables.items():
        source.query(f"create table {table} (id int primary key, v {type_name})")
        source.query(f"insert into {table} values (1, %s)", [first])
    selection = " union all ".join(
        f"select '{table}', format('%L', v) from SCHEMA.{table}" for table in tables
    )
    replicate()
    assert query(selection.replace("SCHEMA", "raw")) == source.query(selection.replace("SCHEMA", "public"))
    assert [get_types(f"raw.{table}")["v"] for table in tables] == [case[1] or case[0] for case in VALUES]
    for table, (*_, second) in tables.items():
        source.query(f"update {table} set v = %s", [second])
    assert [case for case, table in zip(VALUES, replicate().tables, strict=True) if table.updated != 1] == []
    assert query(selection.replace("SCHEMA", "raw")) == source.query(selection.replace("SCHEMA", "public"))
    assert not any(table.updated for table in replicate(verify=True).tables)


def test_a_renamed_enum_label_is_a_change(source, count_changes, query):
    source.query(f"{CUSTOM_TYPES}; create table t (id uuid primary key, v mood)")
    source.query("insert into t values (gen_random_uuid(), 'sad'), (gen_random_uuid(), 'glad')")
    count_changes()
    source.query("alter type mood rename value 'sad' to 'blue'")
    assert count_changes() == (0, 1, 0)
    assert query("select v from raw.t order by v") == [("blue",), ("glad",)]


def test_extreme_keys_and_wide_tables(source, count_changes, assert_equal):
    columns = ", ".join(f"c{index} {'int' if index % 2 else 'numeric'}" for index in range(1500))
    source.query(
        f"create table t (id bigint primary key, {columns}); insert into t select generate_series(1, 200)"
    )
    source.query(f"insert into t values ({-(2**63)}), ({2**63 - 1})")
    count_changes()
    source.query("update t set c1499 = 1 where id < 0; delete from t where id > 200")
    assert count_changes() == (0, 1, 1)
    assert_equal("t", columns="id, c1499")


def test_partitions_are_read_through_their_parent_and_children_apart(source, replicate):
    source.query("""
        create table events (id int primary key, twice int generated always as (id * 2) stored)
            partition by hash (id);
        create table events_0 partition of events for values with (modulus 2, remainder 0);
        create table events_1 partition of events for values with (modulus 2, remainder 1);
        insert into events select generate_series(1, 200);
        create table parent (id int primary key); create table child () inherits (parent);
        insert into parent values (1); insert into child values (1), (2);
        create materialized view totals as select count(*) from events
    """)
    result = replicate(tables=["*", "totals"])
    expected = {"raw.child": 2, "raw.events": 200, "raw.parent": 1, "raw.totals": 1}
    assert {table.table: table.inserted for table in result.tables} == expected
    source.query("delete from events where id = 5")
    assert replicate(tables="events").tables[0].deleted == 1


@pytest.fixture
def restrict_source(source):
    """Makes `source.url` that of a new role, after running SQL in which ROLE stands for it."""

    def restrict(statements):
        role = f"reader_{uuid.uuid4().hex}"
        source.query(f"create role {role} login password 'secret-1'; grant usage on schema public to {role}")
        source.query(statements.replace("ROLE", role))
        source.url = f"postgresql://{role}:secret-1@{source.url.partition('@')[2]}"

    return restrict


def test_select_is_the_only_privilege_needed(source, restrict_source, replicate, replicate_error, query):
    source.query("create table t (id int primary key, ssn text); insert into t values (1, 'x')")
    source.query("create table hidden (id int); create table visible (id int)")
    restrict_source("grant select (id) on t to ROLE; grant select on visible to ROLE")
    assert "may not read hidden" in replicate_error()
    assert "table t of the database: permission denied" in replicate_error(exclude="hidden")
    replicate(exclude="hidden", exclude_columns="ssn")
    assert query("table raw.t") == [(1,)]


def test_row_security_is_an_error_and_not_an_empty_table(source, restrict_source, replicate_error):
    source.query("create table t (id int); insert into t values (1); alter table t enable row level security")
    restrict_source("grant select on t to ROLE")
    assert "row-level security" in replicate_error()


def test_a_source_in_another_encoding(source, server_url, replicate, query):
    name = f"latin_{uuid.uuid4().hex}"
    source.query(f"create database {name} encoding 'LATIN1' template template0")
    source.url = f"{server_url.rpartition('/')[0]}/{name}"
    source.query('create table "café" (v text); insert into "café" values (\'Ærø\')')
    replicate()
    assert query("table raw.café") == [("Ærø",)]
    # The two servers hash such keys differently.
    source.query("create table t (id text primary key); insert into t select 'é' || generate_series(1, 200)")
    replicate()
    source.query("delete from t where id = 'é7'")
    assert replicate(tables="t").tables[0].deleted == 1
    assert query("select count(*), max(id) filter (where id = 'é7') from raw.t") == [(199, None)]
