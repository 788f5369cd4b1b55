"""Every MySQL type keeps its values, in `read_sql` and in `read_table`."""

import random
import sqlite3
import struct
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.schema.database_types import parse_database_type
from podsteps.schema.model import Schema
from podsteps.sources.sql import read_sql
from podsteps.sources.sql.factory import open_adapter
from podsteps.sources.sql.mysql import protocol
from podsteps.warehouse import binary, load

LONGEST_TIME = timedelta(hours=838, minutes=59, seconds=59)
LONGEST_DECIMAL = f"-{'9' * 35}.{'9' * 30}"
# In New York, these are both 01:30.
REPEATED_HOUR = [datetime(2024, 11, 3, hour, 30, tzinfo=UTC) for hour in (5, 6)]
UUID_TEXT = "123e4567-e89b-12d3-a456-426655440000"
FLOAT = struct.unpack("f", struct.pack("f", 1.2345678))[0]
# For each MySQL type: the PostgreSQL type, and the expected value of each literal.
TYPES = {
    "tinyint(1)": ("smallint", {"2": 2, "-128": -128}),
    "tinyint unsigned": ("smallint", {"255": 255}),
    "smallint": ("smallint", {"-32768": -32768}),
    "smallint unsigned": ("integer", {"65535": 65535}),
    "mediumint": ("integer", {"-8388608": -8388608}),
    "mediumint unsigned": ("integer", {"16777215": 16777215}),
    "int": ("integer", {"-2147483648": -(2**31)}),
    "int(8) zerofill": ("bigint", {"42": 42, "4294967295": 2**32 - 1}),
    "bigint": ("bigint", {"-9223372036854775808": -(2**63)}),
    "bigint unsigned": ("numeric(20,0)", {"18446744073709551615": 2**64 - 1, "0": 0}),
    "year": ("smallint", {"2155": 2155, "0": 0}),
    "bit(1)": ("smallint", {"1": 1, "0": 0}),
    "bit(16)": ("integer", {"65535": 65535, "49": 49}),
    "bit(64)": ("numeric(20,0)", {"18446744073709551615": 2**64 - 1}),
    "float": ("real", {"1.2345678": FLOAT, "16777216": 16777216}),
    "double": ("double precision", {"0.30000000000000004": 0.1 + 0.2, "5e-324": 5e-324}),
    "double(10,2)": ("double precision", {"1.256": 1.26}),
    "decimal(5,5)": ("numeric(5,5)", {"-0.99999": Decimal("-0.99999")}),
    "decimal(6,2) zerofill": ("numeric(6,2)", {"1.5": Decimal("1.5"), "9999.99": Decimal("9999.99")}),
    "decimal(38,30)": ("numeric(38,30)", {"1e-30": Decimal("1e-30"), "1.5": Decimal("1.5")}),
    "decimal(65,30)": ("numeric(65,30)", {LONGEST_DECIMAL: Decimal(LONGEST_DECIMAL), "0": 0}),
    "date": ("date", {"'0001-01-01'": date.min, "'9999-12-31'": date.max, "'2000-02-29'": date(2000, 2, 29)}),
    "datetime(6)": (
        "timestamp",
        {
            "'9999-12-31 23:59:59.999999'": datetime.max,
            "'0001-01-01'": datetime.min,
            "'2024-03-10 02:30:00'": datetime(2024, 3, 10, 2, 30),
        },
    ),
    "timestamp": ("timestamptz", {f"'{value:%F %T}'": value for value in REPEATED_HOUR}),
    "timestamp(6)": (
        "timestamptz",
        {
            "'2024-11-03 06:30:00.000001'": REPEATED_HOUR[1].replace(microsecond=1),
            "'1970-01-01 00:00:00.5'": datetime.fromtimestamp(0.5, UTC),
        },
    ),
    "time": ("interval", {"'838:59:59'": LONGEST_TIME, "'-838:59:59'": -LONGEST_TIME, "0": timedelta(0)}),
    "time(6)": ("interval", {"'-00:00:00.000001'": timedelta(microseconds=-1), "'24:00'": timedelta(1)}),
    "char(36)": ("character varying(36)", {"' a  '": " a", "''": ""}),
    "char(0)": ("text", {"''": ""}),
    "varchar(300)": ("character varying(300)", {"'😀?\\\\N '": "😀?\\N ", "repeat('é', 300)": "é" * 300}),
    "varchar(3) collate utf8mb4_bin": ("character varying(3)", {"'é'": "é"}),
    "varchar(3) charset latin1": ("character varying(3)", {"x'80e981'": "€é\x81", "'?'": "?"}),
    "varchar(3) charset sjis": ("character varying(3)", {"'表?ｱ'": "表?ｱ"}),
    "varchar(3) charset cp932": ("character varying(3)", {"x'87903f'": "≒?"}),
    "varchar(3) charset utf8mb3": ("character varying(3)", {"'€?'": "€?"}),
    "char(3) charset utf16": ("character varying(3)", {"'😀\ufffd'": "😀\ufffd"}),
    "tinytext charset utf32": ("text", {"'😀a'": "😀a"}),
    "mediumtext": ("text", {f"repeat('a', {size})": "a" * size for size in (250, 251, 65535, 65536)}),
    "enum('1','b c')": ("text", {"'b c'": "b c", "'1'": "1"}),
    "set('a','b')": ("text", {"'b,a'": "a,b", "''": ""}),
    "json": ("text", {r"""'{"a": 1.0,  "a": "\\u0000"}'""": r'{"a": 1.0,  "a": "\u0000"}'}),
    "binary(3)": ("bytea", {"x'ff'": b"\xff\0\0"}),
    "blob": ("bytea", {"x'00fbfe'": b"\0\xfb\xfe", "''": b""}),
    "point": ("bytea", {"st_geomfromtext('point(1 2)', 4326)": struct.pack("<IBIdd", 4326, 1, 1, 1, 2)}),
    "uuid": ("uuid", {f"'{UUID_TEXT}'": UUID_TEXT}),
    "inet6": ("text", {"'::ffff:192.0.2.1'": "::ffff:192.0.2.1"}),
    "inet4": ("text", {"'192.0.2.1'": "192.0.2.1"}),
}
ROW_COUNT = 5
EXPECTED_TYPES = {name: database_type for name, (database_type, _) in TYPES.items()}
EXPECTED_VALUES = {
    name: [*values.values(), *[None] * ROW_COUNT][:ROW_COUNT] for name, (_, values) in TYPES.items()
}


@pytest.fixture(scope="module")
def types_database(mysql_database):
    """A table with a column of each type, which is also its name, and a view of that table."""
    database = mysql_database()
    literals = [[*values, *["null"] * ROW_COUNT][:ROW_COUNT] for _, values in TYPES.values()]
    rows = ", ".join(f"({', '.join(row)})" for row in zip(*literals, strict=True))
    database.query(
        f"""create table t ({", ".join(f"`{name}` {name} null" for name in TYPES)});
        set time_zone = '+00:00'; insert into t values {rows}; create view v as select * from t"""
    )
    return database


def read_tables(database):
    """Return the definition and the batches of each table."""
    with open_adapter(database.url) as adapter:
        definitions = adapter.describe_tables(adapter.list_tables())
        return {each.table.name: (each, list(adapter.read_table(each))) for each in definitions}


def list_rows(batches):
    return [
        row for batch in batches for row in zip(*(array.to_pylist() for array in batch.arrays), strict=True)
    ]


def fetch_columns(warehouse_url, table):
    with psycopg.connect(warehouse_url) as session:
        session.execute("set timezone = 'UTC'")
        rows = session.execute(f"select * from {table} order by ctid", binary=True).fetchall()
    return [
        [str(value) if isinstance(value, UUID) else value for value in each]
        for each in zip(*rows, strict=True)
    ]


@pytest.mark.parametrize("option", ["", "?init_command=set time_zone = '%2B00:00'"])
@pytest.mark.parametrize("query", ["select * from t", "select * from t order by 1 is null and false;"])
def test_read_sql_keeps_values_and_types(types_database, query, option):
    table = read_sql(types_database.url + option, query).read_all()
    assert table.to_pydict() == EXPECTED_VALUES
    columns = Schema.from_arrow(table.schema).columns
    assert {column.name: str(column.database_type) for column in columns} == EXPECTED_TYPES


def test_query_result_loads(types_database, warehouse_url):
    aliases = ", ".join(f"`{name}` as c{index}" for index, name in enumerate(TYPES))
    load(read_sql(types_database.url, f"select {aliases} from t"), "raw.t", url=warehouse_url)
    assert dict(zip(TYPES, fetch_columns(warehouse_url, "raw.t"), strict=False)) == EXPECTED_VALUES


@pytest.mark.parametrize("table", ["t", "v"])
def test_table_keeps_values_through_binary_copy(types_database, warehouse_url, table):
    definition, [batch] = read_tables(types_database)[table]
    types = [column.type for column in definition.columns]
    encodings = [parse_database_type(name).name for name in types]
    rows = binary.encode_rows(zip(batch.arrays, encodings, strict=True), ROW_COUNT)
    with psycopg.connect(warehouse_url) as session:
        session.execute(
            f"create table t ({', '.join(f'c{index} {name}' for index, name in enumerate(types))})"
        )
        with session.cursor().copy("copy t from stdin (format binary)") as copy:
            copy.write(b"".join([binary.HEADER, *rows.to_pylist(), binary.TRAILER]))
    assert dict(zip(TYPES, fetch_columns(warehouse_url, "t"), strict=True)) == EXPECTED_VALUES
    if table == "t":
        assert {column.name: column.type for column in definition.columns} == EXPECTED_TYPES


def test_expressions_keep_values(types_database):
    query = """select max(`bit(16)`) a, sum(`bigint unsigned`) * 2 b, 1 / 3 c, null d, max(`float`) e,
        sum(`decimal(65,30)`) f, count(*) g, -max(`tinyint unsigned`) h, max(`uuid`) i from t"""
    [row] = read_sql(types_database.url, query).read_all().to_pylist()
    expected = [
        65535,
        2**65 - 2,
        Decimal("0.3333"),
        None,
        16777216,
        Decimal(LONGEST_DECIMAL),
        5,
        -255,
        UUID_TEXT,
    ]
    assert list(row.values()) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("select id, at from t order by id desc", [2, 1, 0]),
        ("select id, at from t order by id desc limit 2 -- comment", [2, 1]),
        ("(select id, at from t order by id desc limit 2)", [2, 1]),
        ("with a as (select * from t) select id, at from a order by -id", [2, 1, 0]),
        ("select id, at from t union select id, at from t order by id desc", [2, 1, 0]),
        ("select id, max(at) as at from t group by id", [0, 1, 2]),
        ("select id, at from t where date(at) = '2024-11-02'", [0]),
    ],
)
def test_timestamps_are_instants_and_query_keeps_order_and_local_days(mysql_database, query, expected):
    database, instants = mysql_database(), [datetime(2024, 11, 3, 3, tzinfo=UTC), *REPEATED_HOUR]
    database.query("create table t (id int primary key, at timestamp)")
    database.query("set time_zone = '+00:00'; insert into t values (0, %s), (1, %s), (2, %s)", instants)
    columns = read_sql(database.url, query).read_all().to_pydict()
    assert columns == {"id": expected, "at": [instants[index] for index in expected]}


@pytest.mark.parametrize(
    "query",
    [
        "select * from t order by id desc",
        "(select * from t order by id desc limit 5000)",
        "with a as (select id, s, at from t union select * from t) select * from a order by -a.id",
        "select s, max(at) as at, id from t where s != ' union ' group by id order by t.id desc",
        "select * from t where id % 2 union all select * from t where not id % 2 order by (`id`) desc -- (",
        "(select * from t order by id limit 9) union select * from t order by 1 desc limit 5000",
    ],
)
def test_query_with_timestamp_keeps_order_of_rows_on_disk(mysql_database, query):
    database = mysql_database()
    database.query(
        """create table t (id int primary key, s text, at timestamp);
        insert into t select seq, repeat('a', crc32(seq) % if(seq % 7, 50, 5000)), now() from seq_1_to_500"""
    )
    assert read_sql(database.url, query).read_all()["id"].to_pylist() == list(range(500, 0, -1))


def test_zero_dates_become_null_and_are_counted(mysql_database, caplog):
    database = mysql_database()
    database.query(
        """create table t (a date not null, b datetime(3), c timestamp null, d timestamp(3) not null);
        insert into t values (0, 0, 0, 0), ('1970-01-01', null, null, 0); create view v as select * from t"""
    )
    expected = [(None, None, None, None), (date(1970, 1, 1), None, None, None)]
    for _, batches in read_tables(database).values():
        assert (list_rows(batches), batches[0].zero_date_count) == (expected, 5)
    rows = read_sql(database.url, "select * from t order by a").read_all().to_pylist()
    assert [tuple(row.values()) for row in rows] == expected
    assert "became null: 5" in caplog.text


@pytest.mark.parametrize(
    ("definition", "literal", "message"),
    [
        ("date", "'2020-00-15'", "invalid date 2020-00-15"),
        ("date", "'2020-01-00'", "invalid date 2020-01-00"),
        ("date", "'1900-02-29'", "invalid date 1900-02-29"),
        ("date", "'0000-01-01'", "invalid date 0000-01-01"),
        ("datetime", "'0000-00-00 12:00:00'", "invalid date 0000-00-00 12:00:00"),
        ("text charset sjis", "x'3f8540'", "no Unicode mapping"),
        ("char(1) charset cp1251", "x'98'", "no Unicode mapping"),
        ("char(1) charset tis620", "x'fc'", "no Unicode mapping"),
        ("char(1) charset ascii", "x'e9'", "no Unicode mapping"),
        ("char(1) charset ucs2", "x'd800'", "UTF-8"),
        ("char(1) charset utf8mb4", "x'eda080'", "UTF-8"),
    ],
)
def test_value_that_would_change_is_refused(mysql_database, definition, literal, message):
    database = mysql_database()
    database.query(
        f"""create table t (a {definition});
        set sql_mode = allow_invalid_dates; insert into t values ({literal})"""
    )
    with pytest.raises(PermanentError, match=f"column 'a' of the table 't' .*{message}"):
        read_tables(database)
    with pytest.raises(PermanentError, match=f"column 'b' has .*{message}"):
        read_sql(database.url, "select a as b from t where 1 = %s", [1]).read_all()


@pytest.mark.parametrize("definition", ["date", "timestamp"])
def test_zero_date_in_key_is_refused(mysql_database, definition):
    database = mysql_database()
    database.query(f"create table t (a int, b {definition}, primary key (a, b)); insert into t values (1, 0)")
    with pytest.raises(PermanentError, match=r"column 'b' of the table 't' .* key"):
        read_tables(database)


@pytest.mark.parametrize("block_bytes", [7, 300, 5000])
def test_random_rows_equal_those_of_the_driver(mysql_database, monkeypatch, block_bytes):
    monkeypatch.setattr(protocol, "BLOCK_BYTES", block_bytes + 64)
    monkeypatch.setattr(protocol, "BLOCK_FIELDS", 100)
    source, database = random.Random(block_bytes), mysql_database()
    generators = {
        "blob": lambda: source.randbytes(source.choice([0, 1, 20, 251, 300])),
        "bigint": lambda: source.randrange(-(2**63), 2**63),
        "datetime(6)": lambda: (
            datetime.min + timedelta(source.randrange(3_652_059), source.choice([0, 61, 0.5]))
        ),
        "time(6)": lambda: timedelta(seconds=source.randrange(-(10**6), 10**6)),
        "decimal(12,3)": lambda: Decimal(source.randrange(-(10**9), 10**9)) / 1000,
    }
    types = [*generators] * 3
    database.query(f"create table t ({', '.join(f'c{index} {name}' for index, name in enumerate(types))})")
    rows = [[generators[name]() if source.random() < 0.5 else None for name in types] for _ in range(150)]
    database.query(f"insert into t values {', '.join(['%s'] * len(rows))}", rows)
    assert list_rows(read_tables(database)["t"][1]) == database.query("select * from t")


def test_rows_of_several_packets(mysql_database):
    # With its marker, null bitmap and length, the second value fills one packet exactly.
    database, sizes = mysql_database(), [1, 2**24 - 7, 2, 2**24 + 5, 2**22, 3]
    query = " union all ".join(f"select repeat(binary 'a', {size}) as a" for size in sizes)
    batches = list(read_sql(database.url, query))
    assert pa.Table.from_batches(batches)["a"].to_pylist() == [b"a" * size for size in sizes]
    assert max(batch.nbytes for batch in batches) < 2**24 + 100


def test_chinook_equals_the_rows_of_the_driver(mysql_database, shared):
    database, directory = mysql_database(), shared / "data" / "chinook"
    database.query((directory / "Chinook_MySql.sql").read_text().partition("USE `Chinook`;")[2])
    tables = read_tables(database)
    assert len(tables) == 11
    assert tables["PlaylistTrack"][0].key == ("PlaylistId", "TrackId")
    with closing(sqlite3.connect(f"file:{directory}/Chinook_Sqlite.sqlite?immutable=1", uri=True)) as session:
        for name, (_, batches) in tables.items():
            assert sorted(list_rows(batches)) == database.query(f"select * from {name} order by 1, 2")
            assert [(len(list_rows(batches)),)] == session.execute(f"select count(*) from {name}").fetchall()
