import subprocess
import sys
from decimal import Decimal

import pytest

from podsteps.errors import PermanentError
from podsteps.sources.http import Api, Cursor, LinkHeader, NextUrl, Offset, PageNumber, pages

ITEMS = [{"id": number} for number in range(5)]


def create_page(start):
    return {"items": ITEMS[start : start + 2], "pages": 3, "count": 5}


def get_paths(server):
    return [request.path for request in server.requests]


def test_numbers_stay_exact(start_mock_server):
    server = start_mock_server(
        b'\xef\xbb\xbf{"id": 123456789012345678901234567890, "price": 0.10000000000000000001}'
    )
    assert Api(server.url).get() == {
        "id": 123456789012345678901234567890,
        "price": Decimal("0.10000000000000000001"),
    }


def test_the_path_is_relative_to_the_base_url_and_parameters_are_encoded(start_mock_server):
    server = start_mock_server([])
    Api(f"{server.url}/v1?format=json").get("/a b?x=1", {"q": "é&y=#", "omitted": None})
    assert get_paths(server) == ["/v1/a%20b?x=1&q=%C3%A9%26y%3D%23&format=json"]


@pytest.mark.parametrize("path", ["../admin", "a/%2e%2e/b", "a#b", "http://127.0.0.1/x", "a\nb"])
def test_a_path_cannot_escape_the_base_url(start_mock_server, path):
    server = start_mock_server([])
    with pytest.raises(PermanentError):
        Api(f"{server.url}/v1").get(path)
    assert not server.requests


@pytest.mark.parametrize(
    ("body", "at", "expected"),
    [
        (ITEMS, "", ITEMS),
        ({"data": [{"items": ITEMS}]}, "data.0.items", ITEMS),
        ({"data": [[], ITEMS]}, "data.-1", ITEMS),
        ({"data": [ITEMS, []]}, ["data", -2], ITEMS),
        ({"-1": ITEMS}, "-1", ITEMS),
        ({"a.b": ITEMS}, ["a.b"], ITEMS),
        ({"a.b": ITEMS}, r"a\.b", ITEMS),
        ({"drinks": None}, "drinks", []),
        ({"drinks": "None Found"}, "drinks", []),
    ],
)
def test_records_are_found_by_path(start_mock_server, body, at, expected):
    assert list(Api(start_mock_server(body).url).records(at=at, nothing=["None Found"])) == expected


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"data": {"rows": []}}, r"no 'data.items'.*\['rows'\]"),
        ({"data": None, "errors": ["broken"]}, "no 'data.items'"),
        ({"data": {"items": "quota spent"}}, "is text"),
        ({"data": {"items": {"id": 1}}}, "is an object"),
        (b"", "is empty"),
        (b"<html>", "JSON"),
        (b'"\xff"', "JSON"),
        (b"[" * 100_000, "JSON"),
        ((200, {"Link": "<?page=2>; rel=next"}, {"data": {"items": ITEMS}}), "LinkHeader"),
    ],
    ids=range(9),
)
def test_a_response_without_its_records_is_an_error(start_mock_server, response, message):
    server = start_mock_server(response)
    with pytest.raises(PermanentError, match=message):
        list(Api(server.url).records(at="data.items"))
    assert len(server.requests) == 1


def test_a_response_over_the_size_limit_is_rejected(start_mock_server, monkeypatch):
    monkeypatch.setattr(pages, "MAX_RESPONSE_BYTES", 2**20)
    with pytest.raises(PermanentError, match="over 1 MiB"):
        Api(start_mock_server(["x" * 2**21]).url).get()


@pytest.mark.parametrize(
    ("paging", "get_offset", "request_count"),
    [
        (PageNumber(), lambda query: int(query["page"]) * 2 - 2, 4),
        (PageNumber("p", start=0, total="pages"), lambda query: int(query["p"]) * 2, 3),
        (Offset(), lambda query: int(query["offset"]), 4),
        (Offset("from", start=1, total="count"), lambda query: int(query["from"]) - 1, 3),
    ],
)
def test_numeric_paging_accepts_short_pages_and_reuses_the_connection(
    start_mock_server, paging, get_offset, request_count
):
    server = start_mock_server(lambda request: create_page(get_offset(request.query)))
    assert list(Api(server.url).records("x", {"limit": 100}, at="items", paging=paging)) == ITEMS
    assert [request.query["limit"] for request in server.requests] == ["100"] * request_count
    assert len({request.client_address for request in server.requests}) == 1


@pytest.mark.parametrize("end", [{}, {"next": None}, {"next": ""}, {"next": False}])
def test_a_cursor_continues_after_an_empty_page(start_mock_server, end):
    server = start_mock_server(
        {"items": ITEMS[:2], "next": "a+b="}, {"items": [], "next": 0}, {"items": ITEMS[2:], **end}
    )
    assert list(Api(server.url).records("x?q=1", at="items", paging=Cursor("next", "after"))) == ITEMS
    assert get_paths(server) == ["/x?q=1", "/x?q=1&after=a%2Bb%3D", "/x?q=1&after=0"]


def test_a_misspelt_cursor_is_not_a_single_page(start_mock_server):
    api = Api(start_mock_server({"items": ITEMS, "next": "a"}).url)
    with pytest.raises(PermanentError, match="no 'nxt'") as error:
        list(api.records(at="items", paging=Cursor("nxt")))
    assert "optional" not in str(error.value)
    with pytest.raises(PermanentError, match="'next' points to another page"):
        list(api.records(at="items", paging=Cursor("nxt", optional=True)))


def test_an_optional_cursor_may_be_absent_from_a_single_page(start_mock_server):
    api = Api(start_mock_server({"items": ITEMS}).url)
    assert list(api.records(at="items", paging=Cursor("next", optional=True))) == ITEMS


@pytest.mark.parametrize("paging", [NextUrl("next"), LinkHeader()])
def test_links_are_followed_verbatim(start_mock_server, paging):
    def create_response(start, link):
        header = (
            f'<no>; rel="prev"; title="a, <b>", <{link}>; rel="next last"' if link else '<no>; rel="prev"'
        )
        return 200, {"Link": header}, {**create_page(start), "next": link}

    server = start_mock_server(
        create_response(0, "more?a=1,2;b"),
        lambda _: create_response(2, f"{server.url}/last"),
        create_response(4, None),
    )
    assert list(Api(server.url).records("v1/x", {"q": 1}, at="items", paging=paging)) == ITEMS
    assert get_paths(server) == ["/v1/x?q=1", "/v1/more?a=1,2;b", "/last"]


@pytest.mark.parametrize("paging", [PageNumber(), Offset(), Cursor("next"), NextUrl("next"), LinkHeader()])
def test_a_repeated_page_is_an_error_before_it_is_yielded(start_mock_server, paging):
    server = start_mock_server((200, {"Link": "<again>; rel=next"}, {"items": ITEMS, "next": "again"}))
    records = []
    with pytest.raises(PermanentError, match="repeats"):
        records.extend(Api(server.url).records(at="items", paging=paging))
    assert records == ITEMS


@pytest.mark.parametrize(
    ("paging", "message"), [(Cursor("next"), "loops"), (PageNumber(), "more than 3 pages")]
)
def test_infinite_paging_with_changing_records_is_an_error(start_mock_server, paging, message):
    server = start_mock_server(lambda _: {"items": [len(server.requests)], "next": "same"})
    with pytest.raises(PermanentError, match=message):
        list(Api(server.url).records(at="items", paging=paging, max_pages=3))


def test_fewer_records_than_the_reported_total_is_an_error(start_mock_server):
    with pytest.raises(PermanentError, match="after 2 records"):
        list(
            Api(start_mock_server(create_page(0), create_page(9)).url).records(
                at="items", paging=Offset(total="count")
            )
        )


def test_importing_loads_no_heavy_library():
    code = "import sys, podsteps.sources.http, podsteps.demo.sales; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyarrow", "pandas", "airflow", "aiosmtpd"} & set(modules)
