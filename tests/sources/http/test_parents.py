import threading
from datetime import date
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pytest

from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.http import Api, PageNumber, workers


def create_parents(parent_count):
    return [{"id": number} for number in range(parent_count)]


def test_children_are_paged_and_keep_the_order_of_their_parents(start_mock_server):
    last_parent_is_read = threading.Event()

    def respond(request):
        parent, page = request.path.split("/")[2], int(request.query["page"])
        if parent == "0":
            assert last_parent_is_read.wait(20)
        elif (parent, page) == ("5", 3):
            last_parent_is_read.set()
        return [{"page": page}] if page < 3 else []

    api = Api(start_mock_server(respond).url, concurrency=2)
    records = api.records("orders/{id}/lines", paging=PageNumber(), for_each=create_parents(6))
    assert list(records) == [{"parent_id": n, "page": page} for n in range(6) for page in (1, 2)]


def test_concurrency_is_reached_and_not_exceeded(start_mock_server):
    barrier = threading.Barrier(3)
    server = start_mock_server(lambda _: [{"arrival": barrier.wait(20)}])
    assert len(list(Api(server.url, concurrency=3).records("{id}", for_each=create_parents(12)))) == 12
    assert len({request.client_address for request in server.requests}) == 3


def test_infinite_parents_and_pages_are_read_a_bounded_amount_ahead(start_mock_server, monkeypatch):
    threads, numbers = [], count()
    monkeypatch.setattr(workers, "Thread", lambda **kw: threads.append(threading.Thread(**kw)) or threads[-1])
    server = start_mock_server(lambda request: [request.query])
    parents = ({"id": number} for number in numbers)
    records = Api(server.url, concurrency=2).records("{id}", paging=PageNumber(), for_each=parents)
    assert next(records) == {"parent_id": 0, "page": "1"}
    records.close()
    for thread in threads:
        thread.join(20)
    assert [thread.is_alive() for thread in threads] == [False, False]
    assert next(numbers) == 2 * workers.JOBS_PER_WORKER
    assert len(server.requests) <= 2 * (workers.PAGES_PER_JOB + 2)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a/b?c=#é %41{id}", "a%2Fb%3Fc%3D%23%C3%A9%20%2541%7Bid%7D"),
        ("gid://shop/1", "gid%3A%2F%2Fshop%2F1"),
        (date(2024, 3, 1), "2024-03-01"),
        (Decimal("1E+2"), "100"),
        (True, "true"),
        (7.0, "7"),
    ],
)
def test_a_value_is_escaped_in_the_path(start_mock_server, value, expected):
    server = start_mock_server([{}])
    assert list(Api(server.url).records("o/{id}/x", for_each=[{"id": value}])) == [{"parent_id": value}]
    assert server.requests[0].path == f"/o/{expected}/x"


@pytest.mark.parametrize(
    "parent", [*({"id": v} for v in ("..", ".", "a/../b", "", None, float("nan"), [1])), {"key": 1}, "text"]
)
def test_an_invalid_parent_sends_no_request(start_mock_server, parent):
    server = start_mock_server([])
    with pytest.raises(PermanentError, match=r"[Pp]arent 1"):
        list(Api(server.url).records("orders/{id}/lines", for_each=[parent]))
    assert not server.requests


def test_placeholders_fill_parameters_and_the_body_from_a_table(start_mock_server):
    server = start_mock_server({"name": "x"})
    parents = pa.table({"id": [7], "shop": [{"code": "a&b"}]})
    body = {"ids": ["{id}"], "text": "id = {id}", "pattern": r"a{2} from\{id}"}
    records = Api(server.url).records("", {"shop": "{shop.code}"}, body=body, single=True, for_each=parents)
    assert list(records) == [{"parent_shop_code": "a&b", "parent_id": 7, "name": "x"}]
    assert server.requests[0].query == {"shop": "a&b"}
    assert server.requests[0].body == {"ids": [7], "text": "id = 7", "pattern": "a{2} from{id}"}


def test_a_child_field_is_never_overwritten(start_mock_server):
    api = Api(start_mock_server([{"parent_id": 9}]).url)
    with pytest.raises(PermanentError, match="parent_fields"):
        list(api.records("{id}", for_each=[{"id": 1}]))
    records = api.records("{id}", for_each=[{"id": 1}], parent_fields={"order_id": "id"})
    assert list(records) == [{"order_id": 1, "parent_id": 9}]


def test_a_missing_parent_is_skipped_only_on_request(start_mock_server, caplog):
    api = Api(start_mock_server(lambda request: (404, {}, b"") if request.path == "/1" else [{}]).url)
    with pytest.raises(NotFoundError, match=r"/1 \(parent 2\).*skip_missing=True"):
        list(api.records("{id}", for_each=create_parents(3)))
    records = api.records("{id}", for_each=create_parents(3), skip_missing=True)
    assert list(records) == [{"parent_id": 0}, {"parent_id": 2}]
    assert "/1 (parent 2) was not found" in caplog.text


def test_a_failure_cancels_the_remaining_parents(start_mock_server):
    server = start_mock_server((403, {}, b""))
    with pytest.raises(PermanentError, match="403"):
        list(Api(server.url, concurrency=2).records("{id}", for_each=create_parents(8)))
    assert len(server.requests) <= 2


def test_a_missing_later_page_is_never_skipped(start_mock_server):
    api = Api(start_mock_server([{}], (404, {}, b"")).url)
    with pytest.raises(NotFoundError, match="page 2"):
        list(api.records("{id}", paging=PageNumber(), for_each=create_parents(1), skip_missing=True))


def test_options_that_would_have_no_effect_are_errors(start_mock_server):
    api = Api(start_mock_server([]).url)
    with pytest.raises(PermanentError, match="repeat one request"):
        list(api.records("lines", for_each=create_parents(2)))
    with pytest.raises(PermanentError, match="only with `for_each`"):
        list(api.records("lines", skip_missing=True))
    with pytest.raises(PermanentError, match="concurrency"):
        Api("http://127.0.0.1", concurrency=0)
