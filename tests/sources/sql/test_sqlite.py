import math
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.schema.database_types import DatabaseType, parse_database_type
from podsteps.sources.sql import python_rows, read_sql
from podsteps.sources.sql.adapter import SourceTable
from podsteps.sources.sql.factory import open_adapter
from podsteps.sources.sql.python_values import InexactValueError, convert_values
from podsteps.warehouse import binary

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
UNPRIVILEGED_USER = 65534
UNCHANGED = None
# The declared type, the stored values, the PostgreSQL type, and the values there.
TYPE_CASES = [
    ("INTEGER", [-(2**31), 2**31 - 1], "integer", UNCHANGED),
    ("INTEGER", [2**31], "bigint", UNCHANGED),
    ("INT", [-(2**63), 2**63 - 1], "bigint", UNCHANGED),
    ("SMALLINT", [-32768], "smallint", UNCHANGED),
    ("SMALLINT", [-32769], "integer", UNCHANGED),
    ("UNSIGNED BIG INT", [1], "bigint", UNCHANGED),
    ("INTEGER", [], "integer", UNCHANGED),
    ("", [], "text", UNCHANGED),
    ("INTEGER", [1, 0.1 + 0.2, -math.inf], "double precision", UNCHANGED),
    (
        "INTEGER",
        [2**53 + 1, 0.1, 1e300, 5e-324, math.inf],
        "numeric",
        [2**53 + 1, *map(Decimal, ["0.1", "1e300", "5e-324", "Infinity"])],
    ),
    ("INTEGER", [1, "n/a", 0.1 + 0.2], "text", ["1", "n/a", "0.30000000000000004"]),
    ("REAL", [1, 0.1], "double precision", UNCHANGED),
    ("", [b"\0\xff", "é😀", 1.0, -math.inf], "text", ["\\x00ff", "é😀", "1.0", "-Infinity"]),
    ("BLOB", [b"", b"\0\xff"], "bytea", UNCHANGED),
    ("NVARCHAR(2)", ["é😀", "", "a "], "character varying(2)", UNCHANGED),
    ("CHAR(2)", ["a"], "character varying(2)", UNCHANGED),
    ("VARCHAR(2)", ["ab "], "text", UNCHANGED),
    (
        "NUMERIC(10, 2)",
        [0.99, -1, 99999999.99],
        "numeric(10,2)",
        [*map(Decimal, ["0.99", "-1", "99999999.99"])],
    ),
    ("NUMERIC(10,2)", [0.1 + 0.2], "numeric", [Decimal("0.30000000000000004")]),
    ("NUMERIC(4,2)", [100], "numeric", UNCHANGED),
    ("NUMERIC(4,2)", [math.inf], "numeric", [Decimal("Infinity")]),
    ("DECIMAL(38,18)", [2**63 - 1, 0.1], "numeric(38,18)", [2**63 - 1, Decimal("0.1")]),
    ("DECIMAL(65,30)", [0.1], "numeric(65,30)", [Decimal("0.1")]),
    ("DECIMAL(65,30)", [-math.inf], "numeric", [Decimal("-Infinity")]),
    ("BOOLEAN", [0, 1], "boolean", [False, True]),
    ("BOOLEAN", [0, 2, -1], "bigint", UNCHANGED),
    ("DATE", ["0001-01-01", "2024-02-29"], "date", [date.min, date(2024, 2, 29)]),
    ("DATE", ["2024-01-01 10:00"], "timestamp", [datetime(2024, 1, 1, 10)]),
    *(("DATE", [text], "text", UNCHANGED) for text in ("2023-02-29", "0000-01-01", "", "1/2/2024")),
    (
        "DATETIME",
        ["2024-01-01", "2024-01-01T10:00:00.5", "9999-12-31 23:59:59.9999990"],
        "timestamp",
        [datetime(2024, 1, 1), datetime(2024, 1, 1, 10, 0, 0, 500000), datetime.max],
    ),
    (
        "TIMESTAMP",
        ["2024-01-01 12:00:00+02:00", "2024-01-01T10:00:00Z"],
        "timestamptz",
        [datetime(2024, 1, 1, 10, tzinfo=UTC)] * 2,
    ),
    ("DATETIME", ["2024-01-01 10:00:00", "2024-01-01 10:00:00Z"], "text", UNCHANGED),
    ("DATETIME", ["2024-01-01 10:00:00.0000001"], "text", UNCHANGED),
    ("DATETIME", ["2016-12-31 23:59:60"], "text", UNCHANGED),
    ("DATETIME", [1700000000], "bigint", UNCHANGED),
    ("TIME", ["10:00", "23:59:59.000001"], "time", [time(10), time(23, 59, 59, 1)]),
    ("TIME", ["25:00:00"], "text", UNCHANGED),
    ("UUID", [ID], "uuid", UNCHANGED),
    ("UUID", [ID.upper()], "text", UNCHANGED),
    ("JSON", ['{"a": 1.10,  "a": 2}'], "json", UNCHANGED),
    ("JSON", ["{a: 1}"], "text", UNCHANGED),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.db"


@pytest.fixture
def url(path):
    return f"sqlite:///{path}"


@pytest.fixture
def source(path):
    with closing(sqlite3.connect(path, autocommit=True, timeout=0)) as connection:
        connection.execute("pragma synchronous = off")
        yield connection


@pytest.fixture(scope="module")
def warehouse(new_database):
    with psycopg.connect(new_database(), autocommit=True) as session:
        for type_name in ("json", "uuid"):
            session.adapters.register_loader(type_name, psycopg.types.string.TextLoader)
        yield session


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(python_rows, "BATCH_BYTES", 1000)


def describe_table(adapter, name="t"):
    return adapter.describe_tables([SourceTable(name)])[0]


def read_rows(adapter, definition, ranges=None):
    batches = adapter.read_table(definition, ranges)
    return [row for batch in batches for row in zip(*(a.to_pylist() for a in batch.arrays), strict=True)]


def copy_rows(adapter, definition, warehouse):
    """Return the rows after a binary COPY to PostgreSQL."""
    types = [parse_database_type(column.type) for column in definition.columns]
    names = ["uuid" if type_.name == "uuid" else type_.value_type for type_ in types]
    with warehouse.transaction(force_rollback=True):
        warehouse.execute(f"create table t ({', '.join(f'c{i} {type_}' for i, type_ in enumerate(types))})")
        with warehouse.cursor().copy("copy t from stdin (format binary)") as copy:
            copy.write(binary.HEADER)
            for arrays, _ in adapter.read_table(definition):
                rows = binary.encode_rows(zip(arrays, names, strict=True), len(arrays[0]))
                copy.write(b"".join(rows.to_pylist()))
            copy.write(binary.TRAILER)
        return warehouse.execute("table t").fetchall()


def read_first_column(*arguments, **options):
    return read_sql(*arguments, **options).read_all().column(0).to_pylist()


@pytest.mark.parametrize(("declared_type", "values", "expected_type", "expected_values"), TYPE_CASES)
def test_the_type_holds_every_value(
    source, url, warehouse, declared_type, values, expected_type, expected_values
):
    source.execute(f"create table t (x {declared_type})")
    source.executemany("insert into t values (?)", [[value] for value in [None, *values]])
    with open_adapter(url) as adapter:
        definition = describe_table(adapter)
        assert definition.columns[0].type == expected_type
        assert copy_rows(adapter, definition, warehouse) == [
            (x,) for x in [None, *(expected_values or values)]
        ]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(
        st.floats(allow_nan=False)
        | st.integers(-(2**63), 2**63 - 1)
        | st.decimals(-1e9, 1e9, places=2).map(float),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from([(10, 2), (18, 0), (15, 15), (38, 2), (38, 20)]),
)
def test_a_sized_numeric_accepts_exactly_the_numbers_that_fit(values, modifiers):
    numbers, (precision, scale) = [Decimal(repr(value)) for value in values], modifiers
    if all(
        abs(n) < 10 ** (precision - scale) and -n.normalize().as_tuple().exponent <= scale for n in numbers
    ):
        assert convert_values(values, DatabaseType("numeric", modifiers)).to_pylist() == numbers
    else:
        with pytest.raises(InexactValueError):
            convert_values(values, DatabaseType("numeric", modifiers))


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.none() | st.text()))
def test_any_text_is_converted_unchanged(texts):
    assert convert_values(texts, DatabaseType("text")).to_pylist() == texts


def test_chinook_keeps_its_types_keys_and_values(shared, warehouse):
    path = shared / "data/chinook/Chinook_Sqlite.sqlite"
    with open_adapter(f"sqlite:///{path}") as adapter:
        definitions = {item.table.name: item for item in adapter.describe_tables(adapter.list_tables())}
        copies = {name: copy_rows(adapter, definition, warehouse) for name, definition in definitions.items()}
    types = {column.name: column.type for column in definitions["Invoice"].columns}
    expected_types = ["integer", "timestamp", "character varying(40)", "numeric(10,2)"]
    assert [types[name] for name in ("InvoiceId", "InvoiceDate", "BillingCity", "Total")] == expected_types
    assert definitions["PlaylistTrack"].key == ("PlaylistId", "TrackId")
    assert sum(map(len, copies.values())) == 15_607
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as source:
        for name, rows in copies.items():
            expected_rows = source.execute(f"select * from {name}")
            assert sorted([*map(str, row)] for row in rows) == sorted(
                [*map(str, row)] for row in expected_rows
            )


@pytest.mark.parametrize(
    ("definition", "rows", "expected_key"),
    [
        ("(a, b, primary key (b, a))", "(1, 'x'), (2, 'x')", ("b", "a")),
        ("(a text primary key, b) without rowid", "('x', 1), ('X', 1)", ("a",)),
        ("(a collate nocase, b, primary key (a collate binary))", "('x', 1), ('X', 1), (1, 1)", ("a",)),
        ("(a text collate nocase primary key, b)", "('x', 1), ('y', 1)", ("a",)),
        ("(a datetime primary key, b)", "('2024-01-01', 1), ('2024-01-01 00:00:00.0000010', 1)", ("a",)),
        ("(a, b)", "(1, 1)", ()),
        ("(a text primary key, b)", "(null, 1), ('x', 1)", ()),
        ("(a primary key, b)", "(1, 1), ('1', 1)", ()),
        ("(a, b, primary key (a, b))", r"(x'00', 1), ('\x00', 1)", ()),
        ("(a primary key, b)", "(1152921504606847000, 1), (1152921504606846976.0, 1)", ()),
        ("(a datetime primary key, b)", "('2024-01-01', 1), ('2024-01-01T00:00', 1)", ()),
        ("(a datetime primary key, b)", "('2024-01-01 00:00Z', 1), ('2024-01-01 02:00+02:00', 1)", ()),
        ("(a time primary key, b)", "('10:00', 1), ('10:00:00', 1)", ()),
    ],
)
def test_a_key_must_identify_each_converted_row(source, url, definition, rows, expected_key):
    source.executescript(f"create table t {definition}; insert into t values {rows}")
    with open_adapter(url) as adapter:
        assert describe_table(adapter).key == expected_key
        assert len(adapter.notes) == ("primary key" in definition and not expected_key)


def test_views_virtual_tables_generated_columns_and_unusual_names(source, url):
    source.executescript("""
        create table "a""; %s?" (id integer primary key autoincrement, "{0} ""x" text, twice as (id * 2), c0);
        insert into "a""; %s?" values (1, 'a' || char(0) || 'b', 'c');
        create view sqlitex as select twice / 4.0 as half from "a""; %s?";
        create virtual table search using fts5(body); insert into search values ('text');
    """)
    with open_adapter(url) as adapter:
        tables = adapter.list_tables()
        assert tables == [SourceTable('a"; %s?'), SourceTable("search"), SourceTable("sqlitex", is_view=True)]
        rows = [read_rows(adapter, definition) for definition in adapter.describe_tables(tables)]
        assert rows == [[(1, "a\0b", 2, "c")], [("text",)], [(0.5,)]]
        with pytest.raises(NotFoundError, match="'missing'"):
            describe_table(adapter, "missing")


def test_utf16_and_an_applications_collation(source, url):
    source.create_collation("localized", lambda first, second: (first > second) - (first < second))
    source.executescript("""
        pragma encoding = 'UTF-16le';
        create table t (a varchar(2) collate localized primary key, b integer collate localized);
        insert into t values ('é😀', 1);
    """)
    with open_adapter(url) as adapter:
        assert read_rows(adapter, describe_table(adapter)) == [("é😀", 1)]
    assert read_first_column(url, "select * from t") == ["é😀"]
    with pytest.raises(PermanentError, match="collation"):
        read_sql(url, "select * from t where a = 'b'")


def test_a_table_with_the_maximum_column_count(source, url):
    source.execute(f"create table t ({', '.join(f'c{index} int default {index}' for index in range(2000))})")
    source.execute("insert into t default values")
    with open_adapter(url) as adapter:
        assert read_rows(adapter, describe_table(adapter)) == [tuple(range(2000))]


@pytest.mark.parametrize("declared_type", ["text", "date"])
def test_invalid_utf8_is_refused_unless_its_column_is_excluded(source, url, declared_type):
    source.execute(f"create table t (day date, note {declared_type})")
    source.execute("insert into t values ('2024-01-01', cast(x'e9' as text))")
    with open_adapter(url) as adapter:
        definition = describe_table(adapter)
        with pytest.raises(PermanentError, match=r"'note' of the table 't'.*UTF-8"):
            read_rows(adapter, definition)
        assert read_rows(adapter, replace(definition, columns=definition.columns[:1])) == [
            (date(2024, 1, 1),)
        ]
    with pytest.raises(PermanentError, match=r"'note' has.*UTF-8"):
        read_first_column(url, "select * from t")


def test_thousands_of_ranges(source, url):
    source.executescript("create table t (c1 integer primary key, c0); begin")
    source.executemany("insert into t values (?, ?)", [(n, -n) for n in range(36_000)])
    source.execute("commit")
    with open_adapter(url) as adapter:
        definition = describe_table(adapter)
        rows = read_rows(adapter, definition, [(n, n + 1) for n in range(0, 36_000, 3)])
        assert rows == [(n, -n) for n in range(36_000) if n % 3 < 2]
        assert read_rows(adapter, definition, []) == []


def test_large_rows_are_read_in_small_batches(source, url, small_batches):
    source.execute("create table t (x blob)")
    source.executemany("insert into t values (?)", [[bytes(600)]] * 20)
    with open_adapter(url) as adapter:
        assert max(len(batch.arrays[0]) for batch in adapter.read_table(describe_table(adapter))) <= 3


def test_a_concurrent_write_is_not_seen(source, url):
    source.executescript("pragma journal_mode = wal; create table t as select 1 as x")
    with open_adapter(url) as adapter:
        source.executescript("insert into t values ('text'); create table u (x)")
        [definition] = adapter.describe_tables(adapter.list_tables())
        assert read_rows(adapter, definition) == [(1,)]


def test_a_locked_database_is_transient(source, url):
    source.executescript("create table t (x); begin exclusive")
    with pytest.raises(PodstepsError, match="locked") as error_info:
        read_sql(f"{url}?timeout=0.01", "select * from t")
    assert error_info.type is PodstepsError


@contextmanager
def drop_privileges():
    """Make file permissions apply, which root ignores."""
    user = os.geteuid()
    os.seteuid(user or UNPRIVILEGED_USER)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("suffixes", [[], ["-wal"], ["-wal", "-shm"]])
def test_a_wal_database_in_a_read_only_directory(source, path, url, suffixes):
    source.executescript("pragma journal_mode = wal; create table t as select 1 as x")
    assert read_first_column(url, "select * from t") == [1]  # Also imports the adapter with all privileges.
    if not suffixes:
        source.execute("pragma wal_checkpoint")
    with tempfile.TemporaryDirectory() as directory:  # Only its owner can reach `tmp_path`.
        for suffix in ["", *suffixes]:
            Path(shutil.copy(f"{path}{suffix}", directory)).chmod(0o644)
        Path(directory).chmod(0o555)
        with drop_privileges():
            context = open_adapter(f"sqlite:///{directory}/{path.name}")
            adapter = context.__enter__()
            definition = describe_table(adapter)
            assert read_rows(adapter, definition) == [(1,)]
            assert next(adapter.read_query("select * from t", None).batches).to_pylist() == [{"x": 1}]
        if "-shm" not in suffixes:
            os.utime(Path(directory, path.name), (0, 0))
            with pytest.raises(PodstepsError, match="changed during the read"):
                read_rows(adapter, definition)
        context.__exit__(None, None, None)
        assert len([*Path(directory).iterdir()]) == 1 + len(suffixes)


def test_a_relative_path_with_special_characters(source, path, monkeypatch):
    source.execute("create table t as select 1")
    monkeypatch.chdir(path.parent)
    path.rename("a b?#%41é.db")
    assert read_first_column(f"sqlite:///{quote('a b?#%41é.db')}", "select * from t") == [1]


def test_a_missing_file_is_not_created(path, url):
    with pytest.raises(NotFoundError, match=path.name):
        read_sql(url, "select 1")
    assert not path.exists()


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("sqlite:///{path}", "not a database"),
        ("sqlite:///{path.parent}", "not a regular file"),
        *((url, "must name a file") for url in ("sqlite://", "sqlite://a.db", "sqlite:///{path}?1.db")),
    ],
)
def test_an_invalid_file_is_permanent(path, template, message):
    path.write_text("id,name\n" * 100)
    with pytest.raises(PermanentError, match=message):
        read_sql(template.format(path=path), "select 1")
