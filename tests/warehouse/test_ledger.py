import json
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qs, urlsplit

import pytest

from podsteps.option_syntax import use_flag_syntax
from podsteps.sources.http import Api
from podsteps.sources.records import to_table
from podsteps.sources.sql import read_sql
from podsteps.task import TASK_VARIABLE
from podsteps.warehouse import read_cursor

LEDGER_V1 = Path(__file__).with_name("ledger-v1.sql")
TASK = json.dumps({"dag_id": "d", "run_id": "r", "task_id": "t"})
INCREMENTAL_MODES = [{"mode": "append"}, {"mode": "merge", "key": ["id"]}]


def test_each_load_is_recorded(load, load_error, query, monkeypatch, tmp_path):
    load("a\n1\n2\n")
    load_error("a\nx\n", mode="append")
    monkeypatch.setenv(TASK_VARIABLE, TASK)
    load("a\n3\n", mode="replace")
    assert query(
        "select table_name, mode, source, rows, run_id, finished_at > started_at "
        "from podsteps.ledger order by id"
    ) == [
        ("public.t", mode, f"{tmp_path}/a.csv", row_count, run_id, True)
        for mode, row_count, run_id in [("create", 2, None), ("replace", 1, "r")]
    ]


def test_a_ledger_of_format_1_is_read_and_migrated(load, query, warehouse_url, monkeypatch):
    query(LEDGER_V1.read_text())
    assert read_cursor("t", warehouse_url) == date(2024, 3, 25)
    monkeypatch.setenv(TASK_VARIABLE, TASK)
    assert load("Name,NAME,sold\n1,2,25/03/2024\n", mode="append").repeated
    load("NAME,sold\n2.5,02/04/2024\n", mode="replace")
    assert query("table t") == [(None, Decimal("2.5"), date(2024, 4, 2))]


def test_an_append_of_release_0_1_is_still_recognised(load, load_error, query, set_task):
    query(LEDGER_V1.read_text())
    content = "Name,NAME,sold\n1,2,25/03/2024\n"
    load("Name\n1.5\n", mode="append")
    set_task(logical_date="2024-03-25T00:00:00+00:00")
    assert "different rows" in load_error("Name,NAME,sold\n1,3,25/03/2024\n", mode="append")
    assert load(content, mode="append").repeated
    query("truncate t")
    assert load(content, mode="append").inserted == 1
    assert query("select source, deleted from podsteps.ledger where id = 1") == [("a.csv", None)]


def test_a_patch_does_not_erase_a_table_of_release_0_1(load, load_error, query):
    query(LEDGER_V1.read_text())
    load("Name,note\n1,x\n", mode="merge", key="name")
    assert "partial=True" in load_error('{"Name": 1}\n', name="a.jsonl", mode="merge", key="name")


def test_a_newer_ledger_is_refused(load, load_error, query):
    load("a\n1\n")
    query("update podsteps.ledger_format set version = 2")
    assert "format 2" in load_error("a\n1\n", mode="append")


def test_a_new_table_inherits_no_state_from_a_dropped_one(load, load_error, query, warehouse_url):
    load("sold\n25/03/2024\n", cursor="sold")
    query("drop table t")
    assert read_cursor("t", warehouse_url) is None
    with use_flag_syntax():
        assert "--date-order" in load_error("sold\n02/04/2024\n")


def test_the_cursor_commits_with_its_rows_and_never_decreases(load, load_error, warehouse_url):
    assert read_cursor("t", warehouse_url) is None
    load("at\n5\n", mode="append", cursor="at")
    load_error("at\n9\n", mode="append", cursor="at", checks={"rows": [2, None]})
    assert load("at\n3\n", mode="append", cursor="at").inserted == 1
    load("at\n", mode="append", cursor="at")
    assert read_cursor("t", warehouse_url) == 5


@pytest.mark.parametrize("options", INCREMENTAL_MODES)
def test_rows_with_an_equal_cursor_load_once_from_the_sql_source(load, query, warehouse_url, options):
    def load_increment():
        since = read_cursor("t", warehouse_url) or datetime(2000, 1, 1, tzinfo=UTC)
        rows = read_sql(warehouse_url, "select * from source where at >= %s", [since])
        return load(rows, cursor="at", **options).inserted

    query("create table source (id int, v numeric, at timestamptz)")
    query("insert into source values (1, 1.5, '2024-01-01Z'), (2, 2.5, '2024-01-02 00:00:00.000001Z')")
    assert load_increment() == 2
    query("insert into source values (3, 1.125, '2024-01-02 00:00:00.000001Z')")
    assert (load_increment(), load_increment()) == (1, 0)
    assert query("table t order by id") == query("table source order by id")
    assert read_cursor("t", warehouse_url, lookback=0) == datetime(2024, 1, 2, 0, 0, 0, 1, UTC)


def test_append_keeps_duplicate_rows_with_an_equal_cursor(load, query):
    for content in ("at,v\n1,a\n", "at,v\n1,a\n1,a\n2,b\n", "at,v\n1,a\n1,a\n2,b\n"):
        load(content, mode="append", cursor="at")
    assert query("table t order by at") == [(1, "a"), (1, "a"), (2, "b")]


@pytest.mark.parametrize("options", INCREMENTAL_MODES)
def test_rows_with_an_equal_cursor_load_once_from_the_http_source(load, query, warehouse_url, options):
    records = [{"id": 1, "at": "2024-01-01"}, {"id": 2, "at": "2024-01-02"}]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            [since] = parse_qs(urlsplit(self.path).query)["since"]
            body = json.dumps([record for record in records if record["at"] >= since]).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        api = Api(f"http://127.0.0.1:{server.server_port}")
        for new_records in ([], [{"id": 3, "at": "2024-01-02"}], []):
            records += new_records
            since = read_cursor("t", warehouse_url) or "2000"
            load(to_table(api.records("items", {"since": since})), cursor="at", **options)
        server.shutdown()
    assert query("select id from t order by id") == [(1,), (2,), (3,)]
