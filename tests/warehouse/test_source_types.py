"""Database types from `read_sql` reach the warehouse, and never change or refuse a value."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.runtime import tables
from podsteps.runtime.store import Store
from podsteps.sources.dataframes import to_pandas
from podsteps.sources.files import read_file
from podsteps.sources.sql import read_sql
from podsteps.task import Task
from podsteps.warehouse.stage import Stage

ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
# The types that COPY writes without a stage.
DIRECT_TYPES = {
    "uuid": ID,
    "jsonb": '{"a": [1.10, null], "é": "\\n"}',
    "json": '{"b":1,  "b":2}',
    "numeric(10,2)": "-12345678.90",
    "numeric(2,2)": "0.50",
    "numeric(100,2)": "1.25",
    "numeric": "1.125",
    "smallint": "-32768",
    "integer": "2147483647",
    "bigint": "1",
    "real": "0.1",
    "double precision": "1e23",
    "boolean": "true",
    "bytea": "\\x00ff",
    "text": "",
    "varchar(3)": "名前 ",
    "varchar": "x",
    "char(4)": "ab",
    "date": "2024-03-01",
    "time(0)": "10:00:01",
    "timestamp(3)": "1960-03-01 10:00:00.123",
    "timestamptz(0)": "2024-03-01 10:00Z",
}
SOURCE_TYPES = DIRECT_TYPES | {
    "interval": "1 month -2 days 3.5 s",
    "interval(1)": "0.5 s",
    "timetz": "10:00+02",
    "inet": "10.0.0.1",
    "cidr": "10.0.0.0/8",
    "macaddr": "08:00:2b:01:02:03",
    "bit(3)": "101",
    "varbit(5)": "10",
    "tsvector": "a b",
    "point": "(0.1,1e-300)",
    "int4range": "[1,3)",
    "tstzrange": "[2024-01-01 00:00Z,)",
    "datemultirange": "{[2024-01-01,2024-02-01)}",
    "integer[]": "{1,NULL}",
    "real[]": "{0.1,NaN,-Infinity}",
    "float8[]": "{1e23,5e-324}",
    "boolean[]": "{}",
    "text[]": '{"a,\\"b","NULL",""}',
    "char(3)[]": "{a}",
    "numeric(5,2)[]": "{1.50,0}",
    "uuid[]": f"{{{ID}}}",
    "jsonb[]": '{"{\\"a\\": 1}"}',
    "inet[]": "{10.0.0.1}",
    "bytea[]": '{"\\\\x00ff"}',
    "interval[]": "{P1M}",
    "timestamptz(3)[]": '{"2024-03-01 10:00:00.5Z"}',
}


@pytest.fixture
def select(warehouse_url):
    """Reads `value`, cast to `type_name`, as the column v."""

    def read_value(type_name, value):
        return read_sql(warehouse_url, f"select %s::text::{type_name} as v", [value]).read_all()

    return read_value


@pytest.fixture
def get_types(query):
    """Returns the types of a table's columns, with their modifiers."""
    statement = (
        "select format_type(atttypid, atttypmod) from pg_attribute "
        "where attrelid = %s::regclass and attnum > 0 order by attnum"
    )
    return lambda table="t": [type_name for (type_name,) in query(statement, [table])]


@pytest.fixture
def create_source(query):
    def create_table(values_by_type):
        columns = ", ".join(f"c{index} {type_name}" for index, type_name in enumerate(values_by_type))
        query(f"create table source (id integer, {columns}); insert into source values (1), (3)")
        query(f"insert into source values (2{', %s' * len(values_by_type)})", list(values_by_type.values()))

    return create_table


@pytest.fixture
def round_trip(tmp_path):
    """Stores each output as a step's result, and gathers them as the next step's argument."""
    store = Store(str(tmp_path), tmp_path, Task("dag", "run", "task"))
    return lambda *outputs: tables.read_table(
        [tables.write_table(output, store) for output in outputs], "RecordBatchReader", store
    )


def replace_values(table, *values, arrow_type=None):
    """Return `table` with other values, and with its field metadata."""
    field = table.field("v").with_type(arrow_type or table.field("v").type)
    return pa.table([pa.array(values, field.type)], schema=pa.schema([field]))


def read_text(query, table="t"):
    return [text for (text,) in query(f"select concat(v) from {table} order by ctid")]


@pytest.mark.parametrize("route", ["direct", "table", "store", "parquet", "read_file", "read_file and store"])
def test_types_and_values_arrive(
    load, query, get_types, create_source, round_trip, warehouse_url, tmp_path, route
):
    create_source(SOURCE_TYPES)
    data = read_sql(f"{warehouse_url}?options=-ctimezone%3DAsia/Kolkata", "table source")
    if route == "table":
        data = data.read_all()
    if route.startswith(("parquet", "read_file")):
        pq.write_table(data.read_all(), data := tmp_path / "a.parquet")
    if route.startswith("read_file"):
        data = read_file(data)
    load(round_trip(data) if route.endswith("store") else data)
    assert get_types() == get_types("source")
    assert query("select t::text from t order by id") == query("select s::text from source s order by id")


@pytest.mark.parametrize("mode", ["append", "replace", "merge", "partition", "history"])
def test_a_repeated_load_changes_no_type(
    load, query, get_types, create_source, warehouse_url, set_task, mode
):
    create_source(SOURCE_TYPES)
    set_task()
    key = [] if mode in ("append", "replace") else ["id"]
    for condition in ("false", "true", "true"):
        load(read_sql(warehouse_url, f"select * from source where {condition}"), mode=mode, key=key)
    assert get_types()[: len(SOURCE_TYPES) + 1] == get_types("source")
    assert query("select count(*) from t") == [(3,)]


def test_common_types_need_no_stage(load, create_source, warehouse_url, monkeypatch):
    create_source(DIRECT_TYPES)
    monkeypatch.setattr(Stage, "__init__", lambda *_: pytest.fail("The rows were staged."))
    assert [load(read_sql(warehouse_url, "table source"), mode="append").rows for _ in range(2)] == [3, 3]


def test_a_user_defined_type_is_text_and_a_domain_is_its_base_type(load, query, get_types, warehouse_url):
    query("create type mood as enum ('ok'); create domain price as numeric(5,2)")
    load(read_sql(warehouse_url, "select 'ok'::mood as m, 1::price as p"))
    assert get_types() == ["text", "numeric(5,2)"]


STALE_CASES = [
    ("uuid", ID, "unknown", None, "text"),
    ("uuid", ID, 7, pa.int64(), "bigint"),
    ("jsonb", "{}", "{", None, "text"),
    ("jsonb", "{}", "", None, "text"),
    ("jsonb", "{}", '"\\u0000"', None, "text"),
    ("json", "{}", "x", None, "text"),
    ("varchar(3)", "abc", "abc ", None, "text"),
    ("char(3)", "ab", "abcd", None, "text"),
    ("interval", "1 day", "soon", None, "text"),
    ("inet", "10.0.0.1", "10.0.0.x", None, "text"),
    ("bit(2)", "10", "101", None, "text"),
    ("smallint", "1", 2**40, pa.int64(), "bigint"),
    ("numeric(4,2)", "1.25", Decimal("1.255"), pa.decimal128(5, 3), "numeric"),
    ("numeric(100,2)", "1.25", Decimal("1.255"), pa.decimal128(38, 3), "numeric"),
    ("timestamp(0)", "2024-01-01", 1, None, "timestamp without time zone"),
    ("varchar(1)[]", "{a}", ["ab"], None, "jsonb"),
    ("uuid[]", f"{{{ID}}}", ["x"], None, "jsonb"),
    ("integer[]", "{1}", [1.5], pa.list_(pa.float64()), "jsonb"),
    ("real[]", "{1}", [0.1234567891], pa.list_(pa.float64()), "jsonb"),
]
# Values that the type accepts, but would return in another spelling.
RESPELLED_CASES = [
    ("uuid", ID, ID.upper(), None, "text"),
    ("jsonb", "{}", '{"a": 1, "a": 2}', None, "text"),
    ("interval", "1 day", "5", None, "text"),
    ("tstzrange", "empty", "[2024-01-01,)", None, "text"),
    ("integer", "1", 1, pa.int64(), "bigint"),
]


@pytest.mark.parametrize(
    ("type_name", "original", "value", "arrow_type", "expected"), STALE_CASES + RESPELLED_CASES
)
def test_a_stale_annotation_is_ignored(
    load, query, get_types, select, type_name, original, value, arrow_type, expected
):
    data = replace_values(select(type_name, original), value, arrow_type=arrow_type)
    load(pa.table({"v": data["v"]}), "plain")
    for table, source in {"t": data, "streamed": data.to_reader()}.items():
        load(source, table)
        assert get_types(table) == [expected]
        assert read_text(query, table) == read_text(query, "plain")


@pytest.mark.parametrize(("type_name", "original", "value", "arrow_type", "_"), STALE_CASES)
def test_a_column_widens_to_the_inferred_type(
    load, query, get_types, select, type_name, original, value, arrow_type, _
):
    first = select(type_name, original)
    for data in (first, replace_values(first, value, arrow_type=arrow_type)):
        load(data, mode="append")
        load(pa.table({"v": data["v"]}), "plain", mode="append")
    assert get_types() == get_types("plain")
    assert read_text(query) == read_text(query, "plain")


@pytest.fixture(params=["later load", "list", "fan-out", "batches"])
def load_both(request, load, round_trip):
    def load_tables(*parts):
        inputs = {
            "later load": lambda: parts,
            "list": lambda: [list(parts)],
            "fan-out": lambda: [round_trip(*parts)],
            "batches": lambda: [round_trip(iter(parts))],
        }
        for data in inputs[request.param]():
            load(data, mode="append")

    return load_tables


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("uuid", ID), ("uuid", ID), "uuid"),
        (("uuid", ID), ("text", None), "uuid"),
        (("uuid", ID), ("text", "x"), "text"),
        (("smallint", "1"), ("integer", "70000"), "integer"),
        (("integer", "1"), ("bigint", "3000000000"), "bigint"),
        (("integer", "1"), ("numeric", "1" * 20), "numeric"),
        (("numeric(6,2)", "1000.25"), ("numeric(3,2)", "1.25"), "numeric(6,2)"),
        (("numeric(3,2)", "1.25"), ("numeric(6,2)", "1000.25"), "numeric(6,2)"),
        (("varchar(1)", "a"), ("varchar(5)", "abc"), "character varying(5)"),
        (("char(2)", "a "), ("char(3)", "abc"), "text"),
        (("integer[]", "{1}"), ("bigint[]", "{3000000000}"), "bigint[]"),
    ],
)
def test_parts_of_different_types_get_a_common_type(
    load_both, query, get_types, select, first, second, expected
):
    load_both(select(*first), select(*second))
    assert get_types() == [expected]
    assert read_text(query) == [first[1], second[1] or ""]


def test_a_wider_scale_rounds_nothing(load_both, query, get_types, select):
    load_both(select("numeric(6,2)", "1000.25"), select("numeric(5,4)", "1.0625"))
    assert get_types() == ["numeric(8,4)"]
    assert query("select v from t order by v") == [(Decimal("1.0625"),), (Decimal("1000.25"),)]


def test_a_file_or_a_data_frame_fills_the_existing_types(load, load_error, query, get_types, warehouse_url):
    statement = f"select '{ID}'::uuid as u, 1.5::numeric(4,2) as n, 1 as i, '[]'::jsonb as j, array[1] as a"
    table = read_sql(warehouse_url, statement).read_all()
    load(table)
    load(to_pandas(table), mode="append")
    load(f"u,n,i,j,a\n{ID.upper()},1.500,1,[ ],{{1}}\n", mode="append")
    assert get_types() == ["uuid", "numeric(4,2)", "integer", "jsonb", "integer[]"]
    assert query("select count(*) from t group by u, n, i, j, a") == [(3,)]
    assert "line 2, column n" in load_error("n\nx\n", mode="append")


def test_a_data_frame_has_no_annotations(load, get_types, select):
    load(to_pandas(select("uuid", ID)))
    assert get_types() == ["text"]


def test_the_types_option_wins(load, get_types, select):
    load(select("uuid", ID), types={"v": "text"})
    load(select("uuid", ID), mode="append")
    load(read_file(select("uuid", ID), types={"v": "text"}), "u")
    assert get_types() == get_types("u") == ["text"]
    load(select("integer[]", "{1}"), "w")
    load(select("integer[]", "{1}"), "w", mode="append", types={"v": "jsonb"})
    assert get_types("w") == ["jsonb"]


def test_a_type_without_equality_is_text_in_a_key(load, get_types, select):
    load(select("json", "{}"), mode="merge", key="v")
    load(select("json", "{}"), "u")
    assert load(select("json", "{}"), "u", mode="merge", key="v").inserted == 0
    assert get_types() == get_types("u") == ["text"]


@pytest.mark.parametrize("has_wire_types", [False, True])
def test_a_table_of_inferred_types_keeps_them_and_its_digest(
    load, query, get_types, create_source, warehouse_url, set_task, has_wire_types
):
    """Version 0.1.0 read no annotations, and its ledger has no wire types."""
    create_source(SOURCE_TYPES)
    set_task()
    table = read_sql(warehouse_url, "table source").read_all()
    load(pa.table(table.columns, table.column_names), mode="append")
    inferred_types = get_types()
    if not has_wire_types:
        query("update podsteps.ledger set column_types = null")
    assert load(table, mode="append").repeated
    set_task(run_id="next")
    assert load(table, mode="append").inserted == 3
    assert get_types() == inferred_types
    assert query("select count(*), count(distinct digest) from podsteps.ledger") == [(2, 1)]


def test_a_rerun_with_values_of_another_type_is_other_rows(load, load_error, select, set_task):
    set_task()
    load(select("uuid", ID), mode="append")
    assert "append_again" in load_error(select("text", "x"), mode="append")


@pytest.mark.parametrize("type_name", ["varchar(3)", "char(3)"])
def test_a_numeric_range_compares_sized_text_as_numbers(load, load_error, select, type_name):
    checks = {"range": {"v": [0, 10]}}
    assert load(select(type_name, "9"), mode="append", checks=checks).rows == 1
    assert "v <= 10" in load_error(select(type_name, "100"), mode="append", checks=checks)


def test_a_merge_distinguishes_a_month_from_30_days(load, query, select):
    for value in ("1 month", "30 days"):
        load(select("interval", value).append_column("id", [[1]]), mode="merge", key="id")
    assert read_text(query) == ["30 days"]
