from datetime import date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pytest


@pytest.mark.parametrize(
    ("first", "second", "data_type", "expected"),
    [
        ("2", "2.75", "numeric", [2, Decimal("2.75")]),
        ("2", "3.0", "bigint", [2, 3]),
        ("2", str(2**70), "numeric", [2, 2**70]),
        ("x", "1.50", "text", ["x", "1.50"]),
        ("", "5", "bigint", [None, 5]),
        ("5", "", "bigint", [5, None]),
        ("2,5", "1,234", "numeric", [Decimal("2.5"), Decimal("1.234")]),
        ("03/25/2024", "02/04/2024", "date", [date(2024, 3, 25), date(2024, 2, 4)]),
        (
            "2024-01-01",
            "2024-01-01 10:00",
            "timestamp without time zone",
            [datetime(2024, 1, 1, h) for h in (0, 10)],
        ),
    ],
)
def test_a_column_type_evolves_with_its_values(load, query, types, first, second, data_type, expected):
    load(f"n;v\n1;{first}\n")
    load(f"n;v\n2;{second}\n", mode="append")
    assert types()["v"] == data_type
    assert [v for (v,) in query("select v from t order by n")] == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [("1", "n/a"), ("1", "007"), ("2024-01-01 10:00", "2024-01-01 10:00Z"), ("25/03/2024", "03/25/2024")],
)
def test_other_changes_are_refused_by_name(load, load_error, query, first, second):
    load(f"v\n{first}\n")
    assert "column v" in load_error(f"v,new\n{second},1\n", mode="append")
    assert len(query("table t")[0]) == 1
    load(f"v\n{second}\n", mode="append", types={"v": "text"})
    assert (second,) in query("table t")


def test_a_column_widens_under_views(load, load_error, query):
    load("price\n2\n")
    query(
        "create view v with (security_barrier) as select price, '100%' as share from t;"
        "create view w as table v;"
        "comment on view w is 'Prices'; grant select on w to public;"
        "alter default privileges in schema public grant select on tables to public"
    )
    load("price\n2.75\n", mode="append")
    assert query("select sum(price) from w") == [(Decimal("4.75"),)]
    assert query(
        "select reloptions, obj_description(oid), has_table_privilege('public', oid, 'select') "
        "from pg_class where relname in ('v', 'w') order by relname"
    ) == [(["security_barrier=true"], None, False), (None, "Prices", True)]
    query("create materialized view m as table t")
    assert "m depends on it" in load_error("price\nx\n", mode="append", types={"price": "text"})


def test_colliding_names_keep_their_columns(load, query):
    long = "x" * 70
    load(f"Name,NAME,{long}a,{long}b\n1,2,3,4\n")
    load(f"{long}b,NAME,{long}a,Name\n4,2,3,1\n", mode="append")
    load(f"NAME,{long}b,{long}c\n2,4,5\n", mode="append")
    assert query("table t") == [(1, 2, 3, 4, None), (1, 2, 3, 4, None), (None, 2, None, 4, 5)]


def test_names_and_values_are_quoted_in_sql(load, query):
    hostile_text = "x'); drop table t; -- 100% \\ %s {0}"
    table = 'we%s"ird; drop'
    data = pa.table({hostile_text: [hostile_text], "select": [1]})
    load(
        data,
        table,
        mode="merge",
        key=[hostile_text],
        checks={"allowed": {hostile_text: [hostile_text]}},
        cursor=hostile_text,
    )
    load(data, table, mode="partition", partition={hostile_text: hostile_text})
    assert query('table "we%s""ird; drop"') == [(hostile_text, 1)]


def test_a_declared_table_keeps_what_it_declares(load, query, types):
    query(
        "create type mood as enum ('ok'); create table t (id int generated always as identity, "
        '"Price" numeric(5,2), code varchar(3), u uuid, m mood, r real, j json, span interval, '
        "made text default 'here', small smallint)"
    )
    before, uuid = types(), UUID(int=0xABC)
    content = f"price,code,u,m,r,j,span,small\n2.5,007,{str(uuid).upper()},ok,0.1,[1],2 days,3.0\n"
    load(content, mode="append")
    assert load(content, mode="merge", key="u").updated == 0
    assert query("table t") == [(1, Decimal("2.50"), "007", uuid, "ok", 0.1, [1], timedelta(2), "here", 3)]
    assert types() == before


@pytest.mark.parametrize(
    ("declared", "valid", "invalid"),
    [
        ("numeric(5,2)", "1.5", "2.555"),
        ("numeric(5,2)", "1.5", "1000"),
        ("price", "1.5", "2.555"),
        ("money", "1.5", "2.555"),
        ("integer", "1", "1.5"),
        ("integer", "1", "3000000000"),
        ("real", "1", "16777217"),
        ("float8", "1", "9007199254740993"),
        ("varchar(3)", "abc", "abcd"),
        ("varchar(3)", "abc", "abc "),
        ("char(3)", "ab", "abcd"),
        ("timestamp(0)", "2024-01-01 10:00:00", "2024-01-01 10:00:00.5"),
        ("date", "2024-01-01", "2024-01-01 10:00"),
        ("uuid", "0" * 32, "x"),
        ("text not null", "a", ""),
        ("varchar(9) not null", "a", ""),
    ],
)
def test_no_value_is_rounded_or_truncated_to_fit(load_error, query, declared, valid, invalid):
    query(f"create domain price as numeric(5,2); create table t (n int, v {declared})")
    assert "a.csv, line 4, column v" in load_error(
        f"n,v\n1,{valid}\n\n2,{invalid}\n3,{valid}\n", mode="append"
    )
    assert query("table t") == []


@pytest.mark.parametrize("options", [{"mode": "append"}, {"mode": "merge", "key": "n"}])
def test_a_violated_constraint_names_the_line(load_error, query, options):
    query("create table t (n bigint check (n < 3))")
    assert "line 5" in load_error("n\n1\n2\n\n3\n0\n", **options)


def test_the_parts_of_a_fan_out_may_differ(load, query, types):
    first = pa.table(
        {"a": pa.nulls(1), "b": pa.array([1], pa.int8()), "c": [Decimal("1.5")], "d": pa.nulls(1, "float")}
    )
    second = pa.table({"a": ["x"], "b": [2**40], "c": [Decimal("10.125")], "d": [date(2024, 1, 1)]})
    load([first, second.to_reader()])
    assert query("table t") == [
        (None, 1, Decimal("1.5"), None),
        ("x", 2**40, Decimal("10.125"), date(2024, 1, 1)),
    ]


def test_a_data_frame_loads_with_its_index(load, query):
    frame = pd.DataFrame(
        {
            "Day": pd.to_datetime(["2024-01-01"] * 2),
            "v": [1.5, None],
            "k": pd.Categorical("ab"[n] for n in (0, 1)),
        }
    )
    load(frame.set_index("Day"))
    assert query("table t") == [(datetime(2024, 1, 1), 1.5, "a"), (datetime(2024, 1, 1), None, "b")]


def test_arrow_values_that_drivers_corrupt_load_exactly(load, load_error, query):
    load(
        pa.table(
            {
                "big": pa.array([2**64 - 1], pa.uint64()),
                "wide": [Decimal("-0." + "7" * 60)],
                "span": [timedelta(days=-1, microseconds=1)],
                "nested": [[{"x": float("nan"), "s": 'a"\n', "b": b"\xff"}, None]],
                "map": pa.array([[(1, Decimal("1.10"))]], pa.map_(pa.int8(), pa.decimal128(3, 2))),
            }
        )
    )
    nested = [{"x": "nan", "s": 'a"\n', "b": "\\xff"}, None]
    assert query("table t") == [
        (2**64 - 1, Decimal("-0." + "7" * 60), timedelta(days=-1, microseconds=1), nested, {"1": 1.1})
    ]
    assert "row 2, column at" in load_error(pa.table({"at": pa.array([1000, 1001], pa.timestamp("ns"))}), "u")
    assert "row 1, column s" in load_error(pa.table({"s": ["a\0b"]}), "u")


def test_lists_fill_a_declared_array(load, load_error, query):
    query("create table t (a int[], b text[])")
    load(pa.table({"a": [[1, None], [], None], "b": [['x"\n{', "NULL"], None, []]}), mode="append")
    assert query("table t") == [([1, None], ['x"\n{', "NULL"]), ([], None), (None, [])]
    assert "row 2, column a" in load_error(pa.table({"a": [[1], [1.5]]}), mode="append")


def test_empty_text_is_a_value_unless_every_field_is_quoted(load, query):
    load(pa.table({"v": [""]}))
    load("v\n1\n", mode="append")
    assert query("table t") == [("",), ("1",)]
    for cell in ("", "5"):
        load(f'"n","v"\n"1","{cell}"\n', "u", mode="append")
    assert query("select v from u") == [(None,), (5,)]


def test_first_year_is_stored_for_later_loads(load, query):
    load("born\n25/03/55\n", first_year=1930)
    load("born\n01/04/29\n", mode="append")
    assert query("table t") == [(date(1955, 3, 25),), (date(2029, 4, 1),)]


def test_an_input_that_lacks_a_column_gets_its_default(load, query):
    query("create table t (n bigint, v text default '100%')")
    load([pa.table({"n": [1]}), pa.table({"n": [2, 3], "v": ["x", None]})], mode="append")
    assert query("table t order by n") == [(1, "100%"), (2, "x"), (3, None)]


@pytest.mark.parametrize("values", [[0.5, True], [date(2024, 1, 1), datetime(2024, 1, 1, 10)]])
def test_a_data_frame_does_not_force_mixed_objects_into_one_type(load_error, values):
    assert "'v'" in load_error(pd.DataFrame({"v": pd.Series(values, dtype=object)}))


def test_objects_in_a_data_frame(load, query):
    frame = pd.DataFrame({"big": [2**70, pd.NA], "v": [Decimal("1.5"), float("nan")], "l": [[1], None]})
    load(frame.set_index("big"))
    assert query("table t") == [(2**70, Decimal("1.5"), [1]), (None, None, None)]


@pytest.mark.parametrize("placeholder", ["   ", "NA", "#N/A"])
def test_a_column_of_blanks_or_markers_takes_its_first_type(load, query, placeholder):
    load(f"n;v\n1;{placeholder}\n")
    loaded = load("n;v\n2;12,50\n3;NULL\n", mode="append")
    assert query("select v from t order by n") == [(None,), (Decimal("12.50"),), (None,)]
    assert str(loaded).endswith("Read 1 null marker as null.")


def test_a_marker_from_a_text_column_stays_text(load, query):
    load(pa.table({"v": ["NA"]}))
    load("v\n1\n", mode="append")
    assert query("table t") == [("NA",), ("1",)]


def test_replace_may_change_the_currency(load, load_error, query):
    load("v\n$5\n", types={"v": "numeric"})
    assert "€" in load_error("v\n€6\n", mode="append")
    load("v\n€6\n", mode="replace", types={"v": "numeric"})
    assert query("table t") == [(6,)]
