"""An append is idempotent for each task and logical date."""

import pytest

from podsteps.errors import PermanentError

DAY_1, DAY_2 = "2024-03-01T00:00:00+00:00", "2024-03-02T00:00:00+00:00"
ROWS = "a,b\n1,x\n2,y\n2,y\n"
EXPECTED = [(1, "x"), (2, "y"), (2, "y")]


@pytest.fixture
def append(load, set_task):
    def append_rows(content=ROWS, day=DAY_1, **options):
        set_task(run_id=f"run {next(run_numbers)}", logical_date=day)
        return load(content, mode="append", **options)

    run_numbers = iter(range(100))
    return append_rows


def test_a_run_without_a_logical_date_is_identified_by_its_run_id(load, load_error, query, set_task):
    set_task()
    load("a,b\n1,x\n2,y\n", mode="append")
    assert load("a,b\n2,y\n1,x\n", mode="append").repeated
    assert "different rows" in load_error("a,b\n1,y\n2,x\n", mode="append")
    assert query("select count(*) from t") == [(2,)]
    for fields in ({"run_id": "r2"}, {"task_id": "t2"}, {"map_index": 0}, {"dag_id": "d2"}):
        set_task(**fields)
        load("a,b\n1,x\n2,y\n", mode="append")
    assert query("select count(*) from t") == [(10,)]
    query("drop table t")
    assert load("a,b\n1,x\n2,y\n", mode="append").inserted == 2


@pytest.mark.parametrize("options", [{}, {"checks": {"not_null": ["a"]}}])
def test_a_new_run_of_the_same_logical_date_inserts_nothing(append, options):
    days = (DAY_1, DAY_1, "2024-03-01T01:00:00+01:00", DAY_2)
    assert [append(day=day, **options).inserted for day in days] == [3, 0, 0, 3]


@pytest.mark.parametrize(
    "other_rows",
    ["a,b\n1,x\n", "a,b\n1.5,x\n", "a,b,c\n1,x,\n", "a,b\n", "a\n1\n2\n2\n", "a,b,c\n1,x,1\n2,y,1\n2,y,1\n"],
)
def test_different_rows_require_append_again(append, query, other_rows):
    append()
    with pytest.raises(PermanentError, match="append_again=True"):
        append(other_rows)
    for content in (other_rows, other_rows, ROWS):
        append(content, append_again=True)
    assert query("select count(*) from t") == [(2 + other_rows.count("\n"),)]


@pytest.mark.parametrize(
    "remove_rows",
    [
        lambda load, query: query("truncate t"),
        lambda load, query: query("delete from t"),
        lambda load, query: (query("truncate t"), query("insert into t values (2, 'y')")),
        lambda load, query: query("truncate t; insert into t values (2, 'y')"),
        lambda load, query: (query("truncate t"), load("a,b\n1,x\n", mode="merge", key="a")),
        lambda load, query: load("a,b\n2,y\n", mode="replace"),
        lambda load, query: load("a,b\n", mode="partition", partition={"a": 2}),
    ],
)
def test_a_rerun_after_a_removal_inserts_only_the_missing_rows(append, load, query, remove_rows):
    append()
    remove_rows(load, query)
    assert not append().repeated
    assert append().repeated
    assert query("table t order by a") == EXPECTED


def test_a_rerun_refills_a_truncated_leaf_partition(append, query):
    query(
        "create table t (a bigint, b text) partition by list (a);"
        "create table t1 partition of t for values in (1); create table t2 partition of t default"
    )
    append()
    query("truncate t2")
    assert append().inserted == 2


def test_a_rerun_after_a_replace_may_have_different_rows(append, load, query):
    for content in (ROWS, ROWS, "a,b\n3,z\n"):
        load("a,b\n0,base\n", mode="replace")
        assert append(content).inserted == content.count("\n") - 1
    assert query("table t order by a") == [(0, "base"), (3, "z")]


def test_equal_rows_of_two_logical_dates_are_both_reinserted(append, query):
    for _ in range(2):
        assert [append(day=day).inserted for day in (DAY_1, DAY_2)] == [3, 3]
        query("truncate t")


def test_different_rows_are_refused_while_the_earlier_ones_remain(append, load):
    append()
    for _ in range(2):
        load("a,b\n9,z\n", mode="partition", key="a")
    with pytest.raises(PermanentError, match="different rows"):
        append("a,b\n1,corrected\n")
    assert append().repeated


@pytest.mark.parametrize(
    "change", ["vacuum full t", "alter table t alter a type numeric", "grant select on t to public", None]
)
def test_a_table_rewrite_is_not_detected_as_a_truncation(
    append, load, query, run_client, warehouse_url, change
):
    append()
    query("update t set b = 'masked'")
    if change:
        run_client("psql", warehouse_url, "-c", change)
    else:
        append("a,b\n0.5,masked\n", DAY_2)
    assert append().repeated
    assert query("select distinct b from t") == [("masked",)]


@pytest.mark.parametrize("options", [[], ["--single-transaction"]])
def test_a_restore_is_not_detected_as_a_truncation(
    append, load, query, run_client, warehouse_url, new_database, options
):
    append()
    append("a,b\n9,z\n", DAY_2)
    query("update t set b = 'masked' where a = 1")
    url = new_database()
    dump = run_client("pg_dump", warehouse_url, "--clean", "--if-exists")
    run_client("psql", url, *options, "--file=-", stdin=dump)
    assert append(url=url).repeated
    for _ in range(2):
        load("a,b\n", url=url, mode="partition", partition={"a": 1})
        assert append(url=url).inserted == 1


@pytest.mark.parametrize("append_again", [False, True])
def test_equal_values_in_another_format_insert_nothing(append, append_again):
    append("a,b\n2.5,\n")
    for content in ("a,b\n2.50,\n", "a\n2.5\n", "a,c\n2.5,\n"):
        assert append(content, append_again=append_again).repeated


def test_different_rows_are_refused_although_the_table_has_them(append, load):
    load("a\n1\n")
    append("a\n2\n")
    for other_rows in ("a\n1\n", []):
        with pytest.raises(PermanentError, match="different rows"):
            append(other_rows)
