"""Values of MariaDB and SQLite that no PostgreSQL type holds as they are, from the source to the copy."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

mysql_source = pytest.mark.parametrize("source", ["mysql"], indirect=True)
sqlite_source = pytest.mark.parametrize("source", ["sqlite"], indirect=True)


@mysql_source
def test_mysql_values_do_not_change(source, replicate, query):
    source.query("""
        set time_zone = '+00:00';
        create table t (
            id bigint unsigned primary key, flag tinyint(1), duration time(6), bits bit(64),
            size enum('S', 'M'), tags set('a', 'b'), document json, content blob,
            name varchar(9) character set latin1, at timestamp null
        );
        insert into t values (
            18446744073709551615, 2, '-838:00:00.000001', 18446744073709551615, 'M', 'a,b', '{"a": 1.10}',
            x'00ff', 'Ærø €', '2024-11-03 06:30:00'
        )
    """)
    replicate()
    assert query(
        "select id, flag, duration, bits::text, size, tags, document::text, content, name, at from raw.t"
    ) == [
        (
            *(Decimal(2**64 - 1), 2, -timedelta(hours=838, microseconds=1), str(2**64 - 1), "M", "a,b"),
            *('{"a": 1.10}', b"\0\xff", "Ærø €", datetime(2024, 11, 3, 6, 30, tzinfo=UTC)),
        )
    ]


@mysql_source
def test_unsigned_keys_have_ranges_above_the_signed_limit(source, insert_rows, count_changes, assert_equal):
    source.query("create table t (id bigint unsigned primary key, n int)")
    for first_key in (0, 2**63 - 200, 2**64 - 401):
        insert_rows("t", f"cast({first_key} as unsigned) + n, n", 400)
    count_changes()
    source.query("update t set n = 0 where n = 200; delete from t where n = 400")
    assert count_changes() == (0, 3, 3)
    assert_equal("t")


@mysql_source
def test_zero_dates_become_null_and_are_counted(source, replicate, replicate_error, query):
    source.query("""
        set sql_mode = ''; create table t (id int primary key, day date not null, at datetime);
        insert into t values (1, '0000-00-00', '0000-00-00 00:00:00'), (2, '2024-03-01', null)
    """)
    for _ in range(2):
        assert "Read 2 zero dates as null." in str(replicate())
    assert query("table raw.t order by id")[0] == (1, None, None)
    source.query(
        "set sql_mode = ''; create table u (day date primary key); insert into u values ('0000-00-00')"
    )
    assert "day" in replicate_error()


@pytest.mark.parametrize("source", ["mysql", "sqlite"], indirect=True)
@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_nul_character_is_refused_by_column(is_first_run, source, replicate, replicate_error, query):
    source.query("create table t (id integer primary key, note text)")
    if not is_first_run:
        replicate()
    source.query("insert into t values (1, %s)", ["a\0b"])
    assert "Cannot replicate t, column note: the text contains a NUL character" in replicate_error()
    replicate(exclude_columns="t.note")
    assert query("table raw.t") == [(1,)]


@sqlite_source
def test_a_sqlite_column_follows_its_values(source, replicate, query, get_types):
    source.query("create table t (id integer primary key, v integer)")
    expected = []
    for literal, text, expected_type in [
        ("9007199254740993", "9007199254740993", "bigint"),
        ("0.1", "0.1", "numeric"),
        ("'N/A'", "N/A", "text"),
        ("x'00ff'", r"\x00ff", "text"),
    ]:
        source.query(f"insert into t (v) values ({literal})")
        expected.append((text,))
        replicate()
        assert (get_types()["v"], query("select v::text from raw.t order by id")) == (expected_type, expected)


@sqlite_source
def test_a_sqlite_key_beyond_64_bits(source, insert_rows, count_changes, assert_equal):
    source.query("create table t (id numeric(20,0) primary key, n integer); insert into t values (1e19, 0)")
    insert_rows("t", "n, n", 100)
    count_changes()
    source.query("update t set n = -1 where n = 0")
    assert count_changes() == (0, 1, 0)
    assert_equal("t")
