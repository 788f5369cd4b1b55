"""`podsteps sql`."""

import json

import pytest

pytestmark = pytest.mark.xdist_group("local")


@pytest.fixture
def sql(podsteps, warehouse_url):
    return lambda *arguments: podsteps("sql", *arguments, PODSTEPS_WAREHOUSE_URL=warehouse_url)


def test_sql_prints_values_exactly(sql):
    query = "select 12345678901234567890.10 as price, '007' as code, null as note, '100%s' as text"
    assert sql(query).stdout.splitlines()[2].split() == ["12345678901234567890.10", "007", "100%s"]
    assert json.loads(sql(query, "--json").stdout) == [
        {"price": "12345678901234567890.10", "code": "007", "note": None, "text": "100%s"}
    ]


def test_several_statements_are_one_transaction(sql, query):
    result = sql("create table rolled_back (id int); select colour")
    assert result.exit_code == 1
    assert 'column "colour" does not exist' in result.stderr
    assert query("select to_regclass('rolled_back')") == [(None,)]


@pytest.mark.parametrize("url", ["postgres:/me:hunter2@127.0.0.1", "postgresql://me:a@hunter2@127.0.0.1/db"])
def test_an_invalid_warehouse_url_is_not_printed(podsteps, url):
    assert podsteps("sql", "select 1", PODSTEPS_WAREHOUSE_URL=url).stderr == (
        "Error: The URL of the warehouse is not a valid PostgreSQL URL. "
        "Percent-encode any @, / or % in its password.\n"
    )


def test_json_rejects_duplicate_column_names(sql):
    assert "Several columns are named 'a'" in sql("select 1 as a, 2 as a", "--json").stderr
