import math
import traceback
from datetime import UTC, date, datetime, time
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg import sql

from podsteps.credentials import Connection
from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.sql import read_sql
from podsteps.sources.sql.postgres import rows

UTC_TIMESTAMP = pa.timestamp("us", "UTC")
ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
EXACT_CASES = [
    ("true", pa.bool_(), True),
    ("false", pa.bool_(), False),
    ("(-32768)::int2", pa.int16(), -32768),
    ("9223372036854775807", pa.int64(), 2**63 - 1),
    ("0.1::float8 + 0.2", pa.float64(), 0.1 + 0.2),
    ("'-infinity'::float4", pa.float32(), -math.inf),
    ("1.5::numeric(10, 2)", pa.decimal128(10, 2), Decimal("1.50")),
    ("1.5::numeric(60, 30)", pa.decimal256(60, 30), Decimal("1.5")),
    ("12345::numeric(3, -2)", pa.decimal128(38, 0), 12300),
    ("0.00123::numeric(3, 5)", pa.decimal128(38, 5), Decimal("0.00123")),
    ("-1e40 - 0.5", pa.decimal256(76, 1), Decimal(f"-{10**40}.5")),
    ("''::text", pa.string(), ""),
    ("'NULL'::char(6)", pa.string(), "NULL  "),
    ("date '0001-02-03'", pa.date32(), date(1, 2, 3)),
    ("time '23:59:59.000001'", pa.time64("us"), time(23, 59, 59, 1)),
    ("timestamp '9999-12-31 01:02:03.5'", pa.timestamp("us"), datetime(9999, 12, 31, 1, 2, 3, 500000)),
    ("timestamptz '1800-01-01 12:00+02'", UTC_TIMESTAMP, datetime(1800, 1, 1, 10, tzinfo=UTC)),
    ("interval '1 month -2 days 3.5 s'", pa.string(), "P1M-2DT3.5S"),
    (f"uuid '{ID}'", pa.string(), ID),
    ("""jsonb '{"a": 1.10}'""", pa.string(), '{"a": 1.10}'),
    (r"bytea '\x00ff5c'", pa.binary(), b"\0\xff\\"),
    ("bytea ''", pa.binary(), b""),
    ("array[1, null]", pa.list_(pa.int32()), [1, None]),
    ("array[]::bool[]", pa.list_(pa.bool_()), []),
    ("array[true, false]", pa.list_(pa.bool_()), [True, False]),
    ("array['a,\"b', 'NULL', '']", pa.list_(pa.string()), ['a,"b', "NULL", ""]),
    ("array[1.5, 2.125]", pa.list_(pa.decimal128(38, 3)), [Decimal("1.5"), Decimal("2.125")]),
    ("array[timestamptz '2024-01-01 00:00Z']", pa.list_(UTC_TIMESTAMP), [datetime(2024, 1, 1, tzinfo=UTC)]),
    ("int4range(1, 3)", pa.string(), "[1,3)"),
]


@pytest.fixture(scope="module")
def url(new_database):
    """A database with non-default settings for every output format."""
    url = new_database()
    with psycopg.connect(url) as session:
        session.execute("create table sales as select n from generate_series(1, 3) n; create sequence ids")
        for setting in (
            "timezone='Asia/Kolkata'",
            "datestyle=german",
            "extra_float_digits=-3",
            "bytea_output=escape",
        ):
            session.execute(f"alter database {session.info.dbname} set {setting}")
    return url


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(rows, "BATCH_BYTES", 1000)


def read_first_column(*arguments, **options):
    return read_sql(*arguments, **options).read_all().column(0).to_pylist()


@pytest.mark.parametrize(
    ("expression", "arrow_type", "value"), EXACT_CASES, ids=[case[0] for case in EXACT_CASES]
)
def test_arrow_types_and_values_are_exact(url, expression, arrow_type, value):
    table = read_sql(url, f"select {expression} as x union all select null").read_all()
    assert table["x"].to_pylist() == [value, None]
    assert read_sql(url, f"select {expression} as x").schema.types == [arrow_type]


def test_float_nan_is_not_null(url):
    assert math.isnan(read_first_column(url, "select 'nan'::float8")[0])


@pytest.mark.parametrize(
    "expression",
    [
        "'nan'::numeric",
        "'nan'::numeric(5, 2)",
        "'infinity'::numeric",
        "1e80",
        "date 'infinity'",
        "date '0044-03-15 BC'",
        "timestamptz '-infinity'",
        "timestamp '12000-01-01'",
        "time '24:00'",
        "array[[1], [2]]",
    ],
)
def test_a_value_that_arrow_cannot_represent_is_refused_by_column(url, expression):
    with pytest.raises(PermanentError, match="column 'invalid'"):
        read_first_column(url, f"select 1 as valid, {expression} as invalid")


@settings(max_examples=15, deadline=None)
@given(st.lists(st.none() | st.text('\\",()\r\n \t\ufeffé😀N.'), max_size=30))
def test_any_text_is_read_unchanged(url, texts):
    assert read_first_column(url, "select unnest(%s::text[])", [texts]) == texts


def test_a_larger_scale_in_the_last_batch_is_not_rounded(url, small_batches):
    query = "select case when n < 999 then n else 0.123456789012345678901 end from generate_series(1, 999) n"
    assert read_first_column(url, query) == [*range(1, 999), Decimal("0.123456789012345678901")]


def test_batches_arrive_in_order_before_the_query_ends(url, small_batches):
    reader = read_sql(url, "select n, 1 / (5000 - n) as x from generate_series(1, 5000) n")
    assert reader.read_next_batch()["n"].to_pylist()[:3] == [1, 2, 3]
    with pytest.raises(PermanentError, match="division by zero"):
        reader.read_all()


def test_a_deleted_reader_cancels_its_query(url, small_batches):
    reader = read_sql(url, "select pg_backend_pid(), generate_series(1, 1000000000000)")
    backend_pid = reader.read_next_batch()[0][0].as_py()
    del reader
    assert not read_first_column(
        url, "select 1 from pg_stat_activity where pid = %s and state = 'active'", [backend_pid]
    )


def test_no_rows_keep_their_schema(url):
    table = read_sql(url, "select n, n * 0.5 as half from sales where false").read_all()
    assert table == pa.schema({"n": pa.int32(), "half": pa.decimal128(38, 0)}).empty_table()


def test_parameters_are_bound_by_the_server(url):
    text = "'; drop table sales; -- %s {}"
    query = "select %(text)s as text, current_query() as sent"
    [row] = read_sql(Connection("shop", url), query, {"text": text}).read_all().to_pylist()
    assert row["text"] == text
    assert "drop" not in row["sent"]


@pytest.mark.parametrize(
    "query",
    [
        "select n from sales order by n desc;\n",
        "select n from sales where '{}' like '%' order by n desc -- newest first",
        "with s as (table sales) select * from s order by 1 desc",
        sql.SQL("select * from {} order by 1 desc").format(sql.Identifier("sales")),
    ],
)
def test_query_syntax_variants(url, query):
    assert read_first_column(url, query) == [3, 2, 1]


def test_the_databases_time_zone_still_defines_a_day(url):
    assert read_first_column(url, "select (timestamptz '2024-01-01 20:00Z')::date") == [date(2024, 1, 2)]


@pytest.mark.parametrize(
    ("query", "parameters", "message"),
    [
        ("delete from sales returning n", None, "syntax error"),
        ("select 1; commit; delete from sales", None, "multiple commands"),
        ("select nextval('ids')", None, "read-only"),
        ("select 1 as a, 2 as a", None, "2 columns named 'a'"),
        ("select from sales", None, "no column"),
        ("select %s, %s", [1], "placeholders"),
        ("select %(a)s", [1], "parameters"),
        ("select s.n from sales", None, "FROM-clause"),
    ],
)
def test_invalid_queries_are_permanent_and_change_nothing(url, query, parameters, message):
    with pytest.raises(PermanentError, match=message) as error_info:
        read_first_column(url, query, parameters)
    assert error_info.type is PermanentError
    assert read_first_column(url, "table sales") == [1, 2, 3]


def test_a_missing_table_is_not_found(url):
    with pytest.raises(NotFoundError, match=r"'shop'.*nowhere\.orders"):
        read_sql(Connection("shop", url), "select * from nowhere.orders")


@pytest.mark.parametrize(
    ("query", "timeout"),
    [("select pg_sleep(60)", 0.05), ("select pg_terminate_backend(pg_backend_pid())", None)],
)
def test_an_interrupted_query_is_transient(url, query, timeout):
    with pytest.raises(PodstepsError) as error_info:
        read_first_column(url, query, timeout=timeout)
    assert error_info.type is PodstepsError


@pytest.mark.parametrize(
    "password", ["secret", "a@secret", "secret/a", "1/secret", "secret%zz", "a/b?secret"]
)
def test_an_invalid_password_is_permanent_and_not_shown(url, password):
    with pytest.raises(PermanentError) as error_info:
        read_sql(f"postgresql://podsteps:{password}@{url.partition('@')[2]}", "select 1")
    assert "secret" not in "".join(traceback.format_exception(error_info.value))
    assert error_info.value.__context__ is None


def test_a_server_that_is_down_is_transient(closed_port):
    with pytest.raises(PodstepsError, match="refused") as error_info:
        read_sql(f"postgresql://me:secret@127.0.0.1:{closed_port}/shop", "select 1")
    assert error_info.type is PodstepsError
