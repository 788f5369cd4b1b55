"""Runs the DAG, the command and the function of the page on replication."""

import sqlite3
from contextlib import closing

import pytest

pytestmark = pytest.mark.xdist_group("docs")

PAGE = "docs/replication.md"
SHOP = """
    create table customers (id integer primary key, email text); insert into customers values (1, 'a');
    create table orders (id integer primary key); insert into orders values (1), (2);
    create table order_lines (id integer primary key); create table audit_log (id integer)
"""


def test_the_three_interfaces_continue_one_copy(
    read_examples, save_example, run_page, run, project, warehouse_url, query, monkeypatch, capsys
):
    dag_source, function_source = (source for language, source in read_examples(PAGE) if language == "python")
    (project / "data").mkdir(exist_ok=True)
    with (project / "connections.yaml").open("a") as connections:
        print("shop: sqlite:///data/shop.db", file=connections)
    with closing(sqlite3.connect(project / "data/shop.db")) as shop:
        shop.executescript(SHOP)
        save_example(dag_source)
        assert run("copy_shop").state == "success"
        assert query("select c.*, to_regclass('raw.audit_log') from raw.customers c") == [(1, None)]
        shop.executescript("delete from orders where id = 1")
        assert '"table":"raw.orders","rows":1,"inserted":0,"updated":0,"deleted":1' in run_page(PAGE)
        shop.executescript("delete from orders")
    monkeypatch.chdir(project)
    monkeypatch.setenv("PODSTEPS_WAREHOUSE_URL", warehouse_url)
    capsys.readouterr()
    exec(function_source, {})
    assert capsys.readouterr().out == "raw.order_lines 0 0 0 0\nraw.orders 0 0 0 1\n"
    assert query("select id from raw.orders where _deleted_at is not null") == [(2,)]
