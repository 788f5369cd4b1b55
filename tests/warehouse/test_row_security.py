"""Under row-level security a load changes only the rows that its role can see."""

import pytest

from podsteps.warehouse import read_cursor

HIDDEN_ROW = ("other", 9, "confidential")


@pytest.fixture(autouse=True)
def secured_table(load, query, role_url):
    load("tenant,id,note\nother,9,confidential\nown,2,\n", url=role_url, cursor="id")
    query(
        "alter table t enable row level security, force row level security;"
        "create policy reading on t for select using (tenant = 'own');"
        "create policy inserting on t for insert with check (tenant = 'own');"
        "create policy updating on t for update using (true);"
        "create policy deleting on t for delete using (true)"
    )


@pytest.mark.parametrize(
    ("options", "retained_rows"),
    [
        ({"mode": "append"}, [("own", 2, None)]),
        ({"mode": "replace"}, []),
        ({"mode": "merge", "key": "id"}, []),
        ({"mode": "partition", "key": "id"}, []),
    ],
)
def test_hidden_rows_are_retained(load, query, role_url, options, retained_rows):
    load("tenant,id,note\nown,2,5\n", url=role_url, **options)
    assert query("table t order by 1, 3") == [HIDDEN_ROW, ("own", 2, "5"), *retained_rows]


def test_an_empty_replace_deletes_only_the_visible_rows(load, query, role_url):
    assert load([], url=role_url, mode="replace", allow_empty=True).deleted == 1
    assert query("table t") == [HIDDEN_ROW]


def test_widening_is_refused(load_error, role_url):
    message = load_error("tenant,id\nown,2.5\n", url=role_url, mode="append")
    assert "row-level security" in message
    assert 'alter table "public"."t" alter "id" type numeric' in message


@pytest.mark.parametrize(
    ("policy", "options"), [("deleting", {"mode": "replace"}), ("updating", {"mode": "merge", "key": "id"})]
)
def test_a_visible_row_that_a_policy_protects_fails_the_load(load_error, query, role_url, policy, options):
    query(f"drop policy {policy} on t")
    assert "only 0 of the 1 rows" in load_error("tenant,id,note\nown,2,x\n", url=role_url, **options)


def test_the_cursor_is_the_maximum_of_the_visible_rows(role_url):
    assert read_cursor("t", role_url) == 2


def test_a_rerun_adds_nothing_where_the_role_cannot_read_its_rows(load, query, role_url, set_task):
    query("drop policy reading on t")
    set_task()
    results = [load("tenant,id\nown,3\n", url=role_url, mode="append") for _ in range(2)]
    assert [loaded.inserted for loaded in results] == [1, 0]
