"""The examples that read a database, a drop directory and an API."""

import csv
import json
from datetime import date

import pytest

from podsteps.demo.bucket import list_files
from podsteps.demo.helpdesk import generate_comments, generate_tickets
from podsteps.demo.sales import made_up_sales

pytestmark = pytest.mark.xdist_group("pipelines")


def test_the_shops_copy_follows_its_inserts_updates_and_deletes(run, podsteps, warehouse):
    for day, expected_counts in (("2024-02-29", [70, 0, 0]), ("2024-03-01", [10, 10, 10])):
        result = run("shop_replication", day)
        assert (result.state, result.task("replicate")["rows"]) == ("success", 82)
        _, orders = json.loads(podsteps("show", "shop_replication", "replicate", "--json").stdout)["tables"]
        assert [orders[name] for name in ("inserted", "updated", "deleted")] == expected_counts
        for table, columns in (("customers", "id, name"), ("orders", "*")):
            expected_rows = warehouse.query(f"select {columns} from demo_shop.{table} order by id")
            assert warehouse.query(f"select * from raw.demo_shop_{table} order by id") == expected_rows
    copies = warehouse.query("select tablename from pg_tables where schemaname = 'raw' order by 1")
    assert copies == [("demo_shop_customers",), ("demo_shop_orders",)]


def test_each_of_the_vendors_files_is_loaded_once(run, warehouse):
    results = [run("vendor_files") for _ in range(2)]
    assert [result.state for result in results] == ["success"] * 2
    stored = warehouse.query("select _source_file, count(*) from raw.vendor_sales group by 1")
    assert len(stored) >= len(list_files())  # Another file arrives at midnight.
    assert sum(result.task("load")["rows"] for result in results) == sum(count for _, count in stored)
    for source_file, row_count in stored:
        day = date.fromisoformat(source_file.removesuffix(".csv").rpartition("sales-")[2])
        assert row_count == len(list(csv.DictReader(made_up_sales(day).splitlines())))


def test_every_page_of_tickets_is_loaded_with_its_comments(run, warehouse):
    tickets = generate_tickets()
    comments = [
        (ticket["id"], *comment.values()) for ticket in tickets for comment in generate_comments(ticket["id"])
    ]
    assert run("helpdesk_api").state == "success"
    assert warehouse.query("select * from helpdesk.tickets order by id") == [(*t.values(),) for t in tickets]
    assert warehouse.query("select ticket_id, id, text from helpdesk.comments order by id") == comments
