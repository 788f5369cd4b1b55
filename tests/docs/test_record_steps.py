"""Runs the dlt example of docs/steps.md, against a server on loopback."""

import json
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from threading import Thread
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from podsteps import Connection, Secret
from podsteps.testing.steps.process import StepModules

pytestmark = pytest.mark.xdist_group("docs")

TOKEN = "made-up-token"
TOTAL = Decimal("1234567890123456.78")


def format_invoice(invoice_id, total, hour):
    return f'{{"id": {invoice_id}, "total": {total}, "updated_at": "2024-03-01T{hour:02}:00:00Z"}}'


@pytest.fixture(scope="module", autouse=True)
def billing_pipeline(read_examples, save_example, podsteps, project):
    for example in read_examples("docs/steps.md"):
        match example:
            case "sh", ["podsteps", "new", "billing"]:
                assert podsteps("new", "billing").exit_code == 0
            case "sh", ["echo", line, ">>", "images/billing/requirements.in" as name]:
                with (project / name).open("a") as file:
                    print(line, file=file)
            case "python", source if "billing" in source:
                save_example(source)


@pytest.fixture
def api():
    """A server that returns `invoices`, one to a page, and records the `since` of each first page."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            parameters = dict(parse_qsl(urlsplit(self.path).query))
            index, since = int(parameters.get("index", 0)), parameters.get("since")
            if not index:
                server.start_values.append(since)
            start = datetime.fromisoformat(since or "2000-01-01T00:00:00Z")
            rows = [
                row
                for row in server.invoices
                if datetime.fromisoformat(json.loads(row)["updated_at"]) >= start
            ]
            next_url = f"{server.url}/invoices?{urlencode(parameters | {'index': index + 1})}"
            link = json.dumps(next_url if rows[index + 1 :] else None)
            is_denied = self.headers["Authorization"] != f"Bearer {TOKEN}" or index == server.denied_index
            self.send_response(403 if is_denied else 200)
            self.end_headers()
            self.wfile.write(f'{{"data": [{"".join(rows[index : index + 1])}], "next": {link}}}'.encode())

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        server.invoices = [format_invoice(1, TOTAL, 6), format_invoice(2, "0.10", 12)]
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        server.start_values, server.denied_index = [], None
        Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


@pytest.fixture
def billing(project, tmp_path_factory):
    """The example's module, as the `steps` fixture returns it."""
    with closing(StepModules(project, tmp_path_factory.mktemp("state"))) as modules:
        yield modules("billing")


def test_a_dag_loads_a_dlt_resource_and_continues_from_its_cursor(api, run, query):
    environment = {"AIRFLOW_CONN_BILLING_API": json.dumps({"conn_type": "http", "host": api.url})}
    environment["BILLING_TOKEN"] = TOKEN
    result = run("billing", environment=environment)
    assert result.state == "success", result.output
    assert query("select id, total from billing.invoices order by id") == [(1, TOTAL), (2, Decimal("0.10"))]

    # Invoice 3 is older than the cursor, but within its lookback.
    api.invoices[1:] = [format_invoice(2, "0.125", 13), format_invoice(3, 7, 11)]
    assert run("billing", environment=environment).state == "success"
    assert api.start_values == [None, "2024-03-01T11:00:00Z"]
    assert query("select total from billing.invoices order by id") == [(TOTAL,), (Decimal("0.125"),), (7,)]


def test_the_step_writes_no_file_and_sends_no_telemetry(api, billing, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    invoices = billing.invoices(None, Connection("billing_api", api.url), Secret(TOKEN))
    assert [invoice["total"] for invoice in invoices] == [TOTAL, Decimal("0.10")]
    assert list(tmp_path.iterdir()) == []
    runtime_config = billing.os.sys.modules["dlt"].current.run_context().runtime_config
    assert runtime_config.dlthub_telemetry is False


def test_dlt_rounds_numbers_without_the_response_action(api, billing, monkeypatch):
    monkeypatch.setattr(billing, "_parse_decimals", id)
    invoices = billing.invoices(None, Connection("billing_api", api.url), Secret(TOKEN))
    assert repr(next(iter(invoices))["total"]) == "1234567890123456.8"


def test_dlt_compares_a_text_cursor_as_text(api, billing):
    api.invoices[0] = api.invoices[1].replace("12:00:00Z", "07:00:00-05:00")
    invoices = billing.invoices("2024-03-01T11:00:00Z", Connection("billing_api", api.url), Secret(TOKEN))
    assert [invoice["updated_at"] for invoice in invoices] == ["2024-03-01T12:00:00Z"]


def test_a_failed_page_raises(api, billing):
    api.denied_index = 1
    with pytest.raises(Exception, match="403"):
        list(billing.invoices(None, Connection("billing_api", api.url), Secret(TOKEN)))
