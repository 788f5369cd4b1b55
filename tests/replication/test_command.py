"""`podsteps replicate`, and the built-in step."""

import json

import pytest

from podsteps import Connection


@pytest.fixture
def shop(source):
    source.query("""
        create table orders (id int primary key, email text);
        insert into orders select generate_series(1, 1001), 'a';
        create table order_lines (id int); create table audit_log (id int)
    """)
    return source


def test_the_command_prints_each_table_and_names_its_flags(shop, podsteps, warehouse_url, query):
    def run_command(*flags):
        return podsteps(
            "replicate", shop.url, "--schema", "raw", *flags, PODSTEPS_WAREHOUSE_URL=warehouse_url
        )

    first = run_command(
        "--tables", "order*,audit_log", "--exclude", "audit_*", "--exclude-columns", "orders.email"
    )
    assert first.stdout.splitlines() == [
        "Replicated 2 tables.",
        "raw.order_lines: 0 rows, unchanged.",
        "raw.orders: 1,001 rows, 1,001 inserted.",
    ]
    assert query("table raw.orders order by id limit 1") == [(1,)]
    shop.query("delete from orders where id > 1")
    flags = ["--tables", "orders", "--deletes", "mark", "--verify", "--json"]
    refused = run_command(*flags)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "--allow-shrink orders" in refused.stderr
    assert json.loads(run_command(*flags, "--allow-shrink", "orders").stdout) == {
        "tables": [
            {"table": "raw.orders", "rows": 1, "inserted": 0, "updated": 1, "deleted": 1000, "zero_dates": 0}
        ],
        "notes": ["raw.orders: Added the column email.", "raw.orders: Added the column _deleted_at."],
    }


def test_the_command_takes_a_connection(shop, podsteps_in, tmp_path, warehouse_url, query):
    for name in ("dags", "images"):
        (tmp_path / name).mkdir()
    (tmp_path / "connections.yaml").write_text("shop: ${SHOP_URL}\n")
    podsteps = podsteps_in(tmp_path, SHOP_URL=shop.url, PODSTEPS_WAREHOUSE_URL=warehouse_url)
    assert "Did you mean 'shop'?" in podsteps("replicate", "shpo", "--schema", "raw").stderr
    assert podsteps("replicate", "shop", "--schema", "raw").exit_code == 0
    assert query("select count(*) from raw.orders") == [(1001,)]


def test_a_rejected_password_is_not_shown(shop, podsteps, warehouse_url):
    url = f"postgresql://podsteps:wrong-secret@{shop.url.partition('@')[2]}"
    result = podsteps("replicate", url, "--schema", "raw", PODSTEPS_WAREHOUSE_URL=warehouse_url)
    assert "authentication failed" in result.stderr
    assert "wrong-secret" not in result.stderr


def test_a_source_that_is_no_url_is_not_shown(podsteps):
    result = podsteps("replicate", "host=db password=wrong-secret", "--schema", "raw")
    assert "SOURCE must be" in result.stderr
    assert "wrong-secret" not in result.stderr


def test_the_step_passes_its_options_on(shop, steps, warehouse, query):
    result = steps("warehouse").replicate(
        Connection("shop", shop.url), warehouse.connection, schema="raw", exclude=["audit_*"], deletes="mark"
    )
    assert [table.table for table in result.tables] == ["raw.order_lines", "raw.orders"]
    assert query("select count(*) from raw.orders where _deleted_at is null") == [(1001,)]
