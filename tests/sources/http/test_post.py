from datetime import date
from decimal import Decimal

import pytest

from podsteps import Secret
from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http import Api, Cursor, LinkHeader, NextUrl, Offset, PageNumber


def get_bodies(server):
    return [request.body for request in server.requests]


def test_a_body_is_sent_as_exact_json(start_mock_server):
    server = start_mock_server((201, {}, {"id": 1}))
    body = {"price": Decimal("0.10000000000000000001"), "day": date(2024, 3, 1), "key": Secret("é")}
    assert Api(server.url).post("exports", body) == {"id": 1}
    assert server.requests[0].content == '{"price":0.10000000000000000001,"day":"2024-03-01","key":"é"}'


@pytest.mark.parametrize("status", [201, 202, 204])
def test_a_post_may_have_no_response_body(start_mock_server, status):
    assert Api(start_mock_server((status, {}, b"")).url).post("exports", {}) is None


@pytest.mark.parametrize("body", [None, {"a": object()}])
def test_a_body_that_is_not_json_is_not_sent(start_mock_server, body):
    server = start_mock_server([])
    with pytest.raises(PermanentError, match="body"):
        Api(server.url).post("exports", body)
    assert not server.requests


@pytest.mark.parametrize(
    ("paging", "expected"),
    [
        (PageNumber("page.at"), [1, 2, 3]),
        (Offset(["page", "at"]), [0, 2, 3]),
        (Cursor("next", "page.at"), [None, 7, ["b", 2]]),
    ],
)
def test_paging_sets_a_nested_field_of_the_body(start_mock_server, paging, expected):
    server = start_mock_server({"items": [1, 2], "next": 7}, {"items": [3], "next": ["b", 2]}, {"items": []})
    body = {"filter": "open", "page": {"size": 2}}
    assert list(Api(server.url).records("search", body=body, at="items", paging=paging)) == [1, 2, 3]
    assert [sent["page"].get("at") for sent in get_bodies(server)] == expected
    assert {(r.path, r.body["filter"], r.body["page"]["size"]) for r in server.requests} == {
        ("/search", "open", 2)
    }
    assert body == {"filter": "open", "page": {"size": 2}}


def test_paging_creates_objects_and_indexes_lists(start_mock_server):
    server = start_mock_server([])
    list(Api(server.url).records(body={"queries": [{}]}, paging=Offset("queries.0.page.from")))
    assert get_bodies(server) == [{"queries": [{"page": {"from": 0}}]}]
    with pytest.raises(PermanentError, match="'from' is not in a number"):
        list(Api(server.url).records(body={"page": 1}, paging=Offset("page.from")))


def test_a_post_can_page_in_the_query(start_mock_server):
    server = start_mock_server([1], [])
    assert list(Api(server.url).records(body={"q": 1}, paging=PageNumber(in_query=True))) == [1]
    assert [(r.path, r.body) for r in server.requests] == [("/?page=1", {"q": 1}), ("/?page=2", {"q": 1})]


@pytest.mark.parametrize("paging", [NextUrl("next"), LinkHeader()])
def test_a_link_is_requested_with_the_same_body(start_mock_server, paging):
    server = start_mock_server((200, {"Link": "<b>; rel=next"}, {"items": [1], "next": "b"}), {"items": [2]})
    assert list(Api(server.url).records("a", body={"q": 1}, at="items", paging=paging)) == [1, 2]
    assert [(r.path, r.body) for r in server.requests] == [("/a", {"q": 1}), ("/b", {"q": 1})]


def test_a_cursor_that_loops_in_the_body_is_an_error(start_mock_server):
    server = start_mock_server(lambda _: {"items": [len(server.requests)], "next": "same"})
    with pytest.raises(PermanentError, match="loops"):
        list(Api(server.url).records(body={}, at="items", paging=Cursor("next")))


def test_a_cursor_in_the_first_body_resumes_the_collection(start_mock_server):
    api = Api(start_mock_server({"items": [9], "next": None, "total": 9}).url)
    assert list(api.records(body={"cursor": "8"}, at="items", paging=Cursor("next"))) == [9]
    with pytest.raises(PermanentError, match="'total' is 9"):
        list(api.records(body={"cursor": None}, at="items", paging=Cursor("next")))


@pytest.mark.parametrize("failure", [None, (500, {}, b""), b"[1,"])
def test_a_post_that_may_have_been_processed_is_retried_only_if_idempotent(start_mock_server, failure):
    server = start_mock_server(failure, [1])
    with pytest.raises(PodstepsError, match="idempotent=True"):
        Api(server.url).post("exports", {})
    assert len(server.requests) == 1
    assert Api(start_mock_server(failure, [1]).url).post("search", {}, idempotent=True) == [1]
    assert list(Api(start_mock_server(failure, [1]).url).records("search", body={})) == [1]


def test_a_post_that_was_not_processed_is_retried(start_mock_server, closed_port):
    assert Api(start_mock_server((429, {}, b""), [1]).url).post("exports", {}) == [1]
    with pytest.raises(PodstepsError, match="attempt 5"):
        Api(f"http://127.0.0.1:{closed_port}").post("exports", {})


def test_a_post_is_not_repeated_when_its_result_is_throttled(start_mock_server):
    server = start_mock_server((303, {"Location": "result"}, b""), (429, {}, b""))
    with pytest.raises(PodstepsError, match="not retried"):
        Api(server.url).post("exports", {})
    assert [request.command for request in server.requests] == ["POST", "GET"]


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_repeats_the_body_only_at_the_same_origin(start_mock_server, status):
    other_origin = start_mock_server([])
    server = start_mock_server(
        (status, {"Location": "b"}, b""), (status, {"Location": other_origin.url}, b"")
    )
    with pytest.raises(PermanentError, match="with a request body"):
        Api(server.url).post("a", {"q": 1})
    assert (get_bodies(server), other_origin.requests) == ([{"q": 1}] * 2, [])


@pytest.mark.parametrize("status", [301, 302])
def test_a_redirect_that_would_drop_the_body_is_an_error(start_mock_server, status):
    server = start_mock_server((status, {"Location": "b"}, b""), [1])
    with pytest.raises(PermanentError, match="does not preserve a POST"):
        list(Api(server.url).records("a", body={"q": 1}))
    assert len(server.requests) == 1
