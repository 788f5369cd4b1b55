"""Runs every Python example of the reference pages, on PostgreSQL and on loopback servers."""

import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from threading import Thread

import pytest

from podsteps import Connection, PermanentError, Secret
from podsteps.demo.gallery import generate_artworks
from podsteps.demo.sales import made_up_sales

pytestmark = pytest.mark.xdist_group("docs")

LOADING, SOURCES = "docs/loading.md", "docs/sources.md"
# The page and the identifying fragment of each example that a test runs.
TESTED_EXAMPLES = []


def use_examples(page, *fragments):
    """Pass a test, as `sources`, the one Python block of `page` that contains each of `fragments`."""
    TESTED_EXAMPLES.extend((page, fragment) for fragment in fragments)
    return pytest.mark.parametrize("sources", [(page, fragments)], ids=[page], indirect=True)


def find_example(examples, fragment):
    matches = [source for language, source in examples if language == "python" and fragment in source]
    assert len(matches) == 1, f"{len(matches)} examples contain {fragment!r}."
    return matches[0]


def execute_source(source):
    """Run an example, and return its global variables."""
    namespace = {}
    exec(source, namespace)
    return namespace


@pytest.fixture
def sources(request, read_examples, monkeypatch, tmp_path):
    page, fragments = request.param
    selected = [find_example(read_examples(page), fragment) for fragment in fragments]
    assert "://" not in "".join(selected), "An example must take its URL from a connection or from the demo."
    monkeypatch.chdir(tmp_path)
    return selected


@pytest.fixture
def default_warehouse(monkeypatch, warehouse_url):
    monkeypatch.setenv("PODSTEPS_WAREHOUSE_URL", warehouse_url)


@pytest.fixture(scope="module")
def shop_image(podsteps):
    podsteps("new", "shop")


@pytest.fixture
def mock_api():
    """A server that returns `bodies[path and query]`, and records each request's Authorization header.

    A body may be a function of the content of a POST request.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.authorizations.append(self.headers["Authorization"])
            content = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
            body = server.bodies.get(self.path)
            self.send_response(404 if body is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(body(content) if callable(body) else body).encode())

        def do_POST(self):
            self.do_GET()

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.authorizations = {}, []
        server.connection = Connection("api", f"http://127.0.0.1:{server.server_address[1]}")
        Thread(target=server.serve_forever, args=[0.005]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("page", [LOADING, SOURCES])
def test_every_python_example_has_a_test(read_examples, page):
    examples = list(read_examples(page))
    tested = {find_example(examples, fragment) for name, fragment in TESTED_EXAMPLES if name == page}
    untested = [source for language, source in examples if language == "python" and source not in tested]
    assert untested == [], "Add a test with @use_examples for each of these."


@use_examples(SOURCES, 'Cursor("meta.next")')
def test_a_step_reads_every_page_of_an_api(sources, mock_api):
    mock_api.bodies = {
        "/orders?day=2024-03-01": {"data": {"items": [{"id": 1, "price": 2.55}]}, "meta": {"next": "b"}},
        "/orders?day=2024-03-01&cursor=b": {"data": {"items": [{"id": 2}]}, "meta": {"next": None}},
    }
    records = execute_source(*sources)["orders"](mock_api.connection, "2024-03-01")
    assert list(records) == [{"id": 1, "price": Decimal("2.55")}, {"id": 2}]


@use_examples(SOURCES, "# dags/shop_orders.py")
def test_a_dag_reads_an_api_without_a_step_of_its_own(sources, save_example, run, mock_api, query):
    mock_api.bodies = {
        "/orders?limit=100": {"data": [{"id": 1}], "meta": {"next": "b"}},
        "/orders?limit=100&cursor=b": {"data": [{"id": 2}], "meta": {"next": None}},
        "/orders/1/lines": {"data": [{"price": 2.55}, {"price": 1}]},
        "/orders/2/lines": {"data": [{"price": 3}]},
    }
    save_example(*sources)
    environment = {"AIRFLOW_CONN_SHOP_API": mock_api.connection.url.replace("//", "//:shop-token@")}
    assert run("shop_orders", environment=environment).state == "success"
    assert query("table api.orders") == [(1,), (2,)]
    assert query("select order_id, price from api.lines") == [(1, Decimal("2.55")), (1, 1), (2, 3)]
    assert mock_api.authorizations == ["Bearer shop-token"] * 4


@use_examples(SOURCES, "tickets/search")
def test_a_step_pages_inside_a_post_body(sources, mock_api):
    def search_tickets(content):
        page = json.loads(content)["page"]
        return {"results": [page], "next": None if "after" in page else "b"}

    mock_api.bodies = {"/tickets/search": search_tickets}
    records = execute_source(*sources)["tickets"](mock_api.connection)
    assert list(records) == [{"size": 100}, {"size": 100, "after": "b"}]


@use_examples(SOURCES, ".graphql(QUERY")
def test_a_step_reads_a_graphql_connection(sources, mock_api):
    def run_query(content):
        variables = json.loads(content)["variables"]
        page_info = {"hasNextPage": "cursor" not in variables, "endCursor": "b"}
        return {"data": {"products": {"nodes": [variables], "pageInfo": page_info}}}

    mock_api.bodies = {"/graphql": run_query}
    records = execute_source(*sources)["products"](mock_api.connection, "2024-03-01")
    assert list(records) == [{"since": "2024-03-01"}, {"since": "2024-03-01", "cursor": "b"}]


@use_examples(SOURCES, "{sku}/reviews")
def test_a_step_reads_the_children_of_each_parent(sources, mock_api):
    mock_api.bodies = {
        "/products": [{"sku": "deleted"}, {"sku": "A/1"}],
        "/products/A%2F1/reviews?page=1": [{"stars": 5}],
        "/products/A%2F1/reviews?page=2": [],
    }
    records = execute_source(*sources)["reviews"](mock_api.connection)
    assert list(records) == [{"parent_sku": "A/1", "stars": 5}]


@use_examples(SOURCES, "contacts.read")
def test_a_step_obtains_an_access_token(sources, mock_api):
    mock_api.bodies = {"/token": {"access_token": "token"}, "/contacts": [{"id": 1}]}
    url = mock_api.connection.url
    connection = Connection("crm_api", url, "me", "key", {"token_url": f"{url}/token"})
    assert list(execute_source(*sources)["contacts"](connection)) == [{"id": 1}]
    assert mock_api.authorizations == ["Basic bWU6a2V5", "Bearer token"]


@use_examples(SOURCES, '"starting_after"')
def test_a_step_pages_by_the_id_of_the_last_record(sources, mock_api):
    mock_api.bodies = {
        "/charges": {"data": [{"id": "ch_1"}, {"id": "ch_2"}], "has_more": True},
        "/charges?starting_after=ch_2": {"data": [{"id": "ch_3"}], "has_more": False},
    }
    table = execute_source(*sources)["charges"](mock_api.connection, Secret("token"))
    assert table.to_pydict() == {"id": ["ch_1", "ch_2", "ch_3"]}
    assert mock_api.authorizations == ["Bearer token"] * 2


@use_examples(SOURCES, "select * from orders where day")
def test_a_step_reads_one_day_from_postgresql(sources, warehouse_url, query):
    query("create table orders (day date, price numeric(10, 2))")
    query("insert into orders values ('2024-03-01', 2.55), ('2024-03-02', 1)")
    reader = execute_source(*sources)["orders"](Connection("shop", warehouse_url), date(2024, 3, 1))
    assert reader.read_all().to_pylist() == [{"day": date(2024, 3, 1), "price": Decimal("2.55")}]


@use_examples(SOURCES, "with serve(")
def test_the_demo_serves_records_and_a_file(sources, tmp_path):
    assert execute_source(*sources)["artworks"] == generate_artworks(date(2024, 3, 1))
    assert (tmp_path / "sales.csv").read_text("utf-8") == made_up_sales(date(2024, 3, 1))


def assert_orders_are_loaded(query):
    for table in ("sales.orders", "shop.orders"):
        assert query(f"select id, order_id from {table} order by id") == [(1, "A-1"), (2, "A-2")]
    assert query("table shop.lines order by 1, 2") == [("A-1", 1), ("A-1", 3), ("A-2", 2)]


@use_examples(LOADING, "load_all([Load(")
def test_python_loads_a_frame_and_several_tables(sources, default_warehouse, query):
    execute_source(*sources)
    assert_orders_are_loaded(query)


@use_examples(LOADING, "checks=checks")
def test_the_checks_accept_a_valid_row_and_reject_an_invalid_one(sources, default_warehouse, query):
    [source] = sources
    execute_source(source)
    with pytest.raises(PermanentError, match="quantity"):
        execute_source(re.sub(r'"quantity": \d+', '"quantity": 0', source))
    assert query("select order_id, quantity, size from shop.shipments") == [("A-1", 2, "M")]


@use_examples(LOADING, "# images/shop/steps.py", "# dags/load_orders.py")
def test_a_dag_loads_the_tables_of_its_steps(sources, shop_image, save_example, run, query):
    for source in sources:
        save_example(source)
    assert run("load_orders").state == "success"
    assert_orders_are_loaded(query)


@use_examples(LOADING, "# images/shop/steps.py", "# dags/sync_orders.py")
def test_a_dag_continues_from_its_cursor(sources, shop_image, save_example, run, query):
    for source in sources:
        save_example(source)
    assert [run("sync_orders").state for _ in range(2)] == ["success"] * 2
    assert query("table shop.orders") == [(3, "A-3", datetime(2024, 3, 1, 12, tzinfo=UTC))]
    # The lookback makes the second run read the row again, and the merge does not rewrite it.
    assert query("select rows, inserted, updated from podsteps.ledger order by started_at") == [
        (1, 1, 0),
        (1, 0, 0),
    ]
