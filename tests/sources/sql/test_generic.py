import sqlite3
import sys
import traceback
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from unittest.mock import MagicMock

import pyarrow as pa
import pytest
import sqlalchemy as sa
from sqlalchemy.dialects import mssql, oracle, postgresql, registry

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.schema.model import Schema
from podsteps.sources.sql import python_rows, read_sql
from podsteps.sources.sql.adapter import SourceTable
from podsteps.sources.sql.generic import backends, open_adapter
from podsteps.sources.sql.generic.queries import _SpooledColumn
from podsteps.sources.sql.generic.types import plan_column
from podsteps.sources.sql.python_values import InexactValueError, convert_values
from podsteps.testing.database import Database

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
NOON_UTC = datetime(2024, 1, 1, 12, tzinfo=UTC)
# The source's type, a literal, the PostgreSQL type, and the converted value.
TYPE_CASES = {
    "postgres": [
        ("smallint", "-32768", "smallint", -32768),
        ("boolean", "true", "boolean", True),
        ("real", "0.5", "real", 0.5),
        ("float8", "0.1::float8 + 0.2", "double precision", 0.1 + 0.2),
        ("numeric(38,2)", f"{10**35}.01", "numeric(38,2)", Decimal(f"{10**35}.01")),
        ("numeric(60,40)", "1e-40", "numeric(60,40)", f"0.{1:040}"),
        ("numeric(3,-2)", "12300", "numeric", "12300"),
        ("numeric", "'nan'", "numeric", "NaN"),
        ("money", "12.34", "numeric", "12.34"),
        ("char(3)", "'é'", "character varying(3)", "é  "),
        ("uuid", f"'{ID}'", "uuid", ID),
        ("jsonb", "'[1.10]'", "json", "[1.10]"),
        ("bytea", r"'\x00ff'", "bytea", b"\0\xff"),
        ("date", "'0001-01-01'", "date", date.min),
        ("time", "'23:59:59.999999'", "time", time.max),
        ("timestamp", "'9999-12-31 23:59:59.999999'", "timestamp", datetime.max),
        ("timestamptz", "'2024-01-01 14:00+02'", "timestamptz", NOON_UTC),
        ("timetz", "'12:00+02'", "text", "12:00:00+02"),
        ("interval", "'1 month'", "text", "1 mon"),
        ("int[]", "'{1,null}'", "text", "{1,NULL}"),
        ("point", "'(1,2)'", "text", "(1,2)"),
    ],
    "mariadb": [
        ("tinyint(1)", "2", "integer", 2),
        ("int unsigned", "4294967295", "bigint", 2**32 - 1),
        ("bigint unsigned", "18446744073709551615", "numeric(20,0)", 2**64 - 1),
        ("float", "16777215", "double precision", 16777215),
        ("double", "0.1e0 + 0.2e0", "double precision", 0.1 + 0.2),
        ("decimal(10,2)", "0.99", "numeric(10,2)", Decimal("0.99")),
        ("bit(9)", "257", "bytea", b"\1\1"),
        ("enum('a')", "'a'", "text", "a"),
        ("set('a','b')", "'a,b'", "text", "a,b"),
        ("year", "2024", "smallint", 2024),
        ("time", "'-838:59:59'", "text", "-838:59:59"),
        ("timestamp null", "'2024-01-01 07:00'", "timestamptz", NOON_UTC),
        ("datetime(6)", "'9999-12-31 23:59:59.999999'", "timestamp", datetime.max),
        ("mediumblob", "x'00ff'", "bytea", b"\0\xff"),
    ],
    "sqlite": [
        ("integer", "9223372036854775807", "bigint", 2**63 - 1),
        ("real", "0.1", "double precision", 0.1),
        ("numeric(10,2)", "0.99", "numeric(10,2)", Decimal("0.99")),
        ("datetime", "'2024-01-01 12:00:00'", "timestamp", datetime(2024, 1, 1, 12)),
        ("boolean", "1", "boolean", True),
    ],
}


class DerivedDialect(postgresql.psycopg.dialect):
    """A dialect of another package, such as CockroachDB's."""

    name = "derived"
    supports_statement_cache = True


class SqliteDatabase:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"
        self.query("pragma journal_mode = wal")

    def query(self, script):
        with closing(sqlite3.connect(self.path, autocommit=True)) as connection:
            connection.executescript(script)


@pytest.fixture(scope="module")
def postgres(new_database):
    """A database whose `derived_url` reaches the generic adapter."""
    database = Database(new_database())
    database.derived_url = f"derived://{database.url.partition('://')[2]}"
    database.query("create table sales as select n from generate_series(1, 3) n; create sequence ids")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.impls, "derived", lambda: DerivedDialect)
        yield database


@pytest.fixture(params=TYPE_CASES)
def family(request):
    return request.param


@pytest.fixture
def database(family, request, tmp_path):
    """An empty database with a `query` method, and its SQLAlchemy URL as `generic_url`."""
    if family == "sqlite":
        database, scheme = SqliteDatabase(tmp_path / "shop.db"), "sqlite"
    elif family == "postgres":
        database, scheme = request.getfixturevalue("empty_database")(), "postgresql+psycopg"
    else:
        database, scheme = request.getfixturevalue("mysql_database")(), "mariadb+pymysql"
    database.generic_url = f"{scheme}://{database.url.partition('://')[2]}"
    return database


def open_database(database, timeout=None):
    return open_adapter(database.generic_url, "the database", timeout)


def read_table(adapter, definition, ranges=None):
    names = [column.name for column in definition.columns]
    batches = adapter.read_table(definition, ranges)
    return [row for batch in batches for row in pa.record_batch(batch.arrays, names).to_pylist()]


def test_types_and_values_are_exact(family, database):
    source_types, literals, expected_types, expected_values = zip(*TYPE_CASES[family], strict=True)
    database.query(f"""
        create table t ({", ".join(f"c{index} {name}" for index, name in enumerate(source_types))});
        insert into t values ({", ".join(literals)}), ({", ".join(["null"] * len(literals))})
    """)
    with open_database(database) as adapter:
        [definition] = adapter.describe_tables(adapter.list_tables())
        assert tuple(column.type for column in definition.columns) == expected_types
        rows = [tuple(row.values()) for row in read_table(adapter, definition)]
    assert rows == [expected_values, (None,) * len(literals)]


def test_keys_views_and_ranges_in_one_snapshot(family, database):
    script = f"""
        create table "Order %s" ("Id :a" integer not null primary key);
        create table pairs (a integer not null, b varchar(5) not null, primary key (b, a));
        create view newest as select "Id :a" as n from "Order %s" where "Id :a" = 3299;
        insert into "Order %s" values {", ".join(f"({n})" for n in range(3300))}
    """
    quoted = (lambda text: text.replace('"', "`")) if family == "mariadb" else str
    database.query(quoted(script))
    with open_database(database) as adapter:
        database.query(quoted('delete from "Order %s"'))
        orders, newest, pairs = adapter.describe_tables(adapter.list_tables())
        assert [orders.key, pairs.key, newest.key] == [("Id :a",), ("b", "a"), ()]
        assert newest.table.is_view
        assert read_table(adapter, newest) == [{"n": 3299}]
        rows = read_table(adapter, orders, [(n, n + 1) for n in range(0, 3300, 3)])
        assert sorted(row["Id :a"] for row in rows) == [n for n in range(3300) if n % 3 < 2]
        assert not adapter.notes
        with pytest.raises(NotFoundError, match="'missing'"):
            adapter.describe_tables([SourceTable("missing")])


def test_a_query_has_bound_parameters(family, database):
    query = r"select %(a)s as a, ':b \\:c 1:2::d %%' as b, %(n)s + 1 as n -- d; e"
    with open_database(database) as adapter:
        [batch] = adapter.read_query(query, {"a": "'; -- :n %s", "n": 1}).batches
        [row] = batch.to_pylist()
        backslashes = "\\" if family == "mariadb" else "\\\\"
        assert row == {"a": "'; -- :n %s", "b": f":b {backslashes}:c 1:2::d %", "n": 2}
        with pytest.raises(NotFoundError, match="missing"):
            adapter.read_query("select * from missing", None)


def test_a_timeout_is_transient(family, database):
    query = {
        "postgres": "select pg_sleep(60)",
        "mariadb": "select sum(seq % 7) from seq_1_to_1000000000000",
        "sqlite": "with s(n) as (select 1 union all select n + 1 from s) select n from s",
    }[family]
    with pytest.raises(PodstepsError) as error_info, open_database(database, timeout=0.2) as adapter:
        adapter.read_query(query, None)
    assert error_info.type is PodstepsError


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["postgres", "mariadb"])
def test_a_table_is_streamed_and_can_be_abandoned(family, database, monkeypatch):
    monkeypatch.setattr(python_rows, "BATCH_BYTES", 1000)
    rows = "generate_series(1, 1000000000000) as n" if family == "postgres" else "* from seq_1_to_10000"
    database.query(f"create view numbers as select {rows}")
    with open_database(database) as adapter:
        batches = adapter.read_table(*adapter.describe_tables(adapter.list_tables()))
        assert next(batches).arrays[0][0].as_py() == 1
    del batches


@pytest.mark.parametrize("family", ["postgres"])
def test_other_schemas_are_listed(database):
    database.query(
        "create schema crm; create materialized view crm.t as select 1 as n; create table t (n int)"
    )
    with open_database(database) as adapter:
        tables = adapter.list_tables()
        assert tables == [SourceTable("t", "public"), SourceTable("t", "crm", False, is_view=True)]
        assert [read_table(adapter, item) for item in adapter.describe_tables(tables)] == [[], [{"n": 1}]]
        assert adapter.location == database.url.partition("@")[2]


@pytest.mark.parametrize("family", ["sqlite"])
@pytest.mark.parametrize(
    ("source_type", "literal"), [("numeric(10,2)", "0.001"), ("integer", "0.5"), ("", "1")]
)
def test_an_inexact_column_is_refused_unless_it_is_excluded(database, source_type, literal):
    database.query(f"create table t (id integer, x {source_type}); insert into t values (1, {literal})")
    with open_database(database) as adapter:
        [definition] = adapter.describe_tables(adapter.list_tables())
        with pytest.raises(PermanentError, match=r"'x' of the table 't'.*exclude_columns"):
            read_table(adapter, definition)
        assert read_table(adapter, replace(definition, columns=definition.columns[:1])) == [{"id": 1}]


@pytest.mark.parametrize("family", ["sqlite"])
@pytest.mark.parametrize(("levels", "note_count"), [(["READ UNCOMMITTED"], 1), (["SERIALIZABLE"], 0)])
def test_an_unknown_dialect_without_snapshots_is_reported(database, monkeypatch, levels, note_count):
    monkeypatch.delitem(backends.BACKENDS, "sqlite")
    dialect = sa.make_url(database.generic_url).get_dialect()
    monkeypatch.setattr(dialect, "get_isolation_level_values", lambda *_: levels)
    with open_database(database) as adapter:
        assert len(adapter.notes) == note_count


def test_read_sql_takes_types_from_all_rows(postgres, monkeypatch):
    monkeypatch.setattr(python_rows, "BATCH_BYTES", 1000)
    query = """
        select case when n < 999 then n else 0.123456789012345678901 end as amount, %s::uuid as id,
            case when n = 999 then %s end as time, null as empty
        from generate_series(1, 999) n;
    """
    table = read_sql(postgres.derived_url, query, [ID, NOON_UTC]).read_all()
    assert table["amount"].to_pylist() == [*range(1, 999), Decimal("0.123456789012345678901")]
    assert table["time"].to_pylist() == [*[None] * 998, NOON_UTC]
    types = [str(column.database_type) for column in Schema.from_arrow(table.schema).columns]
    assert types == ["numeric", "uuid", "timestamptz", "None"]


def test_a_result_without_rows_keeps_its_columns(postgres):
    table = read_sql(postgres.derived_url, "select n from sales where false").read_all()
    assert (table.column_names, table.num_rows) == (["n"], 0)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("delete from sales returning n", "one SELECT"),
        ("select 1; commit; delete from sales", "one SELECT"),
        ("select nextval('ids')", "read-only"),
        ("select 1 as a, 2 as a", "2 columns named 'a'"),
        ("select interval '1 month' as a", "column 'a'"),
        ("select 'nan'::numeric as a", "column 'a'"),
        ("select s.n from sales", "FROM-clause"),
        ("select timeout from sales", "does not exist"),
    ],
)
def test_invalid_queries_are_permanent_and_change_nothing(postgres, query, message):
    with pytest.raises(PermanentError, match=message) as error_info:
        read_sql(postgres.derived_url, query).read_all()
    assert error_info.type is PermanentError
    assert postgres.query("select count(*) from sales") == [(3,)]


@pytest.mark.parametrize("password", ["secret", "a@secret", "a@secret/b", "1/secret", "a/b?secret"])
def test_an_invalid_password_is_permanent_and_not_shown(postgres, password):
    with pytest.raises(PermanentError) as error_info:
        read_sql(f"derived://podsteps:{password}@{postgres.url.partition('@')[2]}", "select 1")
    assert "secret" not in "".join(traceback.format_exception(error_info.value))
    assert error_info.value.__context__ is None


def test_a_lost_or_refused_connection_is_transient(postgres, closed_port):
    for url in (postgres.derived_url, f"derived://me:secret@127.0.0.1:{closed_port}/shop"):
        with pytest.raises(PodstepsError) as error_info:
            read_sql(url, "select pg_terminate_backend(pg_backend_pid())")
        assert error_info.type is PodstepsError


@pytest.mark.parametrize(
    ("scheme", "message"),
    [("mssql+pymssql", "Add pymssql to"), ("oracle", "Add oracledb to"), ("missing", "no dialect 'missing'")],
)
def test_a_missing_driver_is_named(monkeypatch, closed_port, scheme, message):
    for module in ("pymssql", "oracledb"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(PermanentError, match=f"{message}.*requirements.in"):
        read_sql(f"{scheme}://127.0.0.1:{closed_port}/shop", "select 1")


# No SQL Server or Oracle server is available, so these test only what is decided without one.
SQL_SERVER_TEXT = "replace(replace(convert(varchar(40), x, 121), ' +', '+'), ' -', '-')"


@pytest.mark.parametrize(
    ("module", "source_type", "expected_type", "expected_sql"),
    [
        (mssql, mssql.MONEY(), "numeric(19,4)", "CAST(x AS NUMERIC(19, 4))"),
        (mssql, mssql.DATETIME2(), "timestamp", SQL_SERVER_TEXT),
        (mssql, mssql.DATETIMEOFFSET(), "timestamptz", SQL_SERVER_TEXT),
        (mssql, mssql.TIME(), "time", SQL_SERVER_TEXT),
        (mssql, mssql.UNIQUEIDENTIFIER(), "uuid", "lower(CAST(x AS CHAR(36)))"),
        (mssql, mssql.TIMESTAMP(), "bytea", "x"),
        (mssql, mssql.BIT(), "boolean", "x"),
        (mssql, mssql.NVARCHAR(), "text", "x"),
        (mssql, mssql.SQL_VARIANT(), None, None),
        (oracle, oracle.NUMBER(), "numeric", "x"),
        (oracle, oracle.NUMBER(18, 0), "bigint", "x"),
        (oracle, oracle.NUMBER(19, 0), "numeric(19,0)", "x"),
        (oracle, oracle.NUMBER(3, 5), "numeric", "x"),
        (oracle, sa.INTEGER(), "numeric(38,0)", "x"),
        (oracle, oracle.DOUBLE_PRECISION(), "numeric", "x"),
        (oracle, oracle.BINARY_DOUBLE(), "double precision", "x"),
        (oracle, oracle.DATE(), "timestamp", "x"),
        (oracle, oracle.TIMESTAMP(), "timestamp", "ltrim(to_char(x, 'SYYYY-MM-DD HH24:MI:SS.FF9'))"),
        (
            oracle,
            oracle.TIMESTAMP(local_timezone=True),
            "timestamptz",
            """ltrim(to_char(sys_extract_utc(x), 'SYYYY-MM-DD HH24:MI:SS.FF9"Z"'))""",
        ),
        (oracle, oracle.NCLOB(), "text", "x"),
        (oracle, oracle.BLOB(), "bytea", "x"),
        (oracle, oracle.BFILE(), None, None),
    ],
)
def test_sql_server_and_oracle_types(module, source_type, expected_type, expected_sql):
    plan = plan_column(source_type, backends.select_backend(module.dialect).type_rules)
    assert (plan and str(plan.database_type)) == expected_type
    assert (
        plan and str(plan.build_expression(sa.column("x")).compile(dialect=module.dialect()))
    ) == expected_sql


def test_a_seventh_fractional_digit_is_never_dropped(tmp_path):
    timestamptz = plan_column(mssql.DATETIMEOFFSET(), backends.SqlServerBackend.type_rules).database_type
    assert convert_values(["2024-01-01 14:00:00.0000000+02:00"], timestamptz).to_pylist() == [NOON_UTC]
    with pytest.raises(InexactValueError):
        convert_values(["2024-01-01 14:00:00.0000001+02:00"], timestamptz)
    with pytest.raises(PermanentError, match="'sold_at' has 7 fractional digits"):
        _SpooledColumn(("sold_at", datetime, None, 27, 27, 7, True), None).describe_column()


def test_sql_server_without_snapshot_isolation_is_reported():
    connection = MagicMock()
    connection.exec_driver_sql().scalar.return_value = 0
    assert "ALLOW_SNAPSHOT_ISOLATION" in backends.SqlServerBackend().begin_snapshot(connection, None)
    connection.execution_options.assert_not_called()
