"""Paging either reads every record or raises."""

import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http import Api, Cursor, LinkHeader, NextUrl, Offset, PageNumber, download

ITEMS = [{"id": number} for number in range(1, 5)]
NO_CONTENT = (204, {}, b"")
PAGINATORS = [
    None,
    PageNumber(),
    Offset(),
    Cursor("meta.after_id"),
    NextUrl("meta.url", optional=True),
    LinkHeader(),
]
FLAGGED_PAGINATORS = [
    PageNumber(has_more="meta.continues"),
    Offset(has_more="meta.continues"),
    Cursor("data.-1.id", has_more="meta.continues"),
    NextUrl("next", has_more="meta.continues"),
    LinkHeader(has_more="meta.continues"),
]


def read_records(server, paging=None, at="data", **options):
    return list(Api(server.url).records(at=at, paging=paging, **options))


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"has_more": True}, "has_more"),
        ({"hasMore": "true"}, "hasMore"),
        ({"more": 1}, "more"),
        ({"pageInfo": {"hasNextPage": True}}, "pageInfo.hasNextPage"),
        ({"extra": {"state": {"more_results": True}}}, "extra.state.more_results"),
        ({"meta": {"has_next": True, "warnings": [{"code": 1}]}}, "meta.has_next"),
        ({"isLast": False}, "isLast"),
        ({"IsTruncated": True}, "IsTruncated"),
        ({"next": "/items?page=2"}, "next"),
        ({"nextPageToken": "a", "truncated": False}, "nextPageToken"),
        ({"@odata.nextLink": "/more"}, "@odata.nextLink"),
        ({"_links": {"next": {"href": "/more"}}}, "_links.next"),
        ({"links": [{"rel": "self", "href": "/"}, {"rel": "next", "href": "/more"}]}, "links"),
        ({"response_metadata": {"next_cursor": "a"}}, "response_metadata.next_cursor"),
        ({"cursor": "a"}, "cursor"),
        ({"total": 5}, "total"),
        ({"meta": {"pagination": {"total_pages": 2}}}, "meta.pagination.total_pages"),
    ],
)
def test_a_single_page_that_reports_more_is_an_error(start_mock_server, fields, path):
    with pytest.raises(PermanentError, match=f"there are more records: '{path}'"):
        read_records(start_mock_server({"data": ITEMS, **fields}))


@pytest.mark.parametrize(
    "headers", [{"X-Total-Count": 5}, {"X-WP-TotalPages": 2}, {"X-Next-Page": 2}, {"Content-Range": "0-3/9"}]
)
def test_a_header_that_reports_more_is_an_error(start_mock_server, headers):
    server = start_mock_server((200, headers, ITEMS))
    with pytest.raises(PermanentError, match="there are more records"):
        read_records(server, at="")
    assert read_records(server, at="", ignore_fields=list(headers)) == ITEMS


@pytest.mark.parametrize(
    ("body", "at"),
    [
        ({"data": {"orders": {"nodes": ITEMS, "pageInfo": {"hasNextPage": True}}}}, "data.orders.nodes"),
        ([{"page": 1, "pages": 2}, ITEMS], "-1"),
    ],
)
def test_metadata_is_found_at_each_level_of_the_path(start_mock_server, body, at):
    with pytest.raises(PermanentError, match="there are more records"):
        read_records(start_mock_server(body), at=at)


@pytest.mark.parametrize(
    "fields",
    [
        {"has_more": False, "next_cursor": "a"},
        {"pageInfo": {"hasNextPage": False, "hasPreviousPage": True, "endCursor": "a"}},
        {"next": None, "next_page": 0, "links": {"next": {"href": None}, "last": "/items?page=1"}},
        {"total": 4, "count": 4, "pages": 1, "last": True},
        {"total": 129.5, "next_billing_date": "2024-05-01", "more": "See the manual"},
        {"owner": {"followers": {"total": 900}, "next": "Ann"}},
        {"users": {"nodes": [{"id": 1}], "pageInfo": {"hasNextPage": True}}},
        {"errors": [{"message": "A field is deprecated"}]},
    ],
)
def test_a_complete_page_is_accepted(start_mock_server, fields):
    assert read_records(start_mock_server({"data": ITEMS, **fields})) == ITEMS


def test_fields_inside_records_are_data(start_mock_server):
    records = [{"has_more": True, "next": "a", "total": 99}]
    assert (
        read_records(start_mock_server({"data": records}))
        == read_records(start_mock_server(records), at="")
        == records
    )


def test_ignore_fields_exempts_only_the_named_fields(start_mock_server):
    assert read_records(start_mock_server({"data": ITEMS, "total": 250}), ignore_fields="total") == ITEMS
    with pytest.raises(PermanentError, match="has_more"):
        read_records(
            start_mock_server({"data": ITEMS, "total": 250, "has_more": True}), ignore_fields="total"
        )


@pytest.mark.parametrize("paging", PAGINATORS)
@pytest.mark.parametrize("fields", [{"has_more": True}, {"next": "/more"}, {"total": 9}])
def test_every_paginator_checks_its_last_page(start_mock_server, paging, fields):
    with pytest.raises(PermanentError, match="there are more records"):
        read_records(start_mock_server({"data": [], **fields}), paging)


@pytest.mark.parametrize("end", [{}, {"next": None}])
def test_a_cursor_that_ends_despite_a_true_flag_is_an_error(start_mock_server, end):
    server = start_mock_server({"data": ITEMS[:2], "next": "a"}, {"data": ITEMS[2:], "has_more": True, **end})
    with pytest.raises(PermanentError, match=r"\(page 2\).*'has_more' is true"):
        read_records(server, Cursor("next"))


@pytest.mark.parametrize("paging", FLAGGED_PAGINATORS)
def test_paging_stops_at_a_false_flag(start_mock_server, paging):
    server = start_mock_server(
        (200, {"Link": "<a>; rel=next"}, {"data": ITEMS[:2], "next": "a", "meta": {"continues": True}}),
        (200, {"Link": "<b>; rel=next"}, {"data": ITEMS[2:], "next": "b", "meta": {"continues": False}}),
    )
    assert read_records(server, paging) == ITEMS
    assert len(server.requests) == 2


@pytest.mark.parametrize("paging", FLAGGED_PAGINATORS)
def test_a_true_flag_without_a_next_page_is_an_error(start_mock_server, paging):
    with pytest.raises(PermanentError, match=r"'meta.continues' of .* is true"):
        read_records(start_mock_server({"data": [], "meta": {"continues": True}}), paging)


@pytest.mark.parametrize(
    ("fields", "message"), [({}, "no 'continues'"), ({"continues": None}, "not a boolean")]
)
def test_the_configured_flag_must_be_a_boolean(start_mock_server, fields, message):
    with pytest.raises(PermanentError, match=message):
        read_records(start_mock_server({"data": ITEMS, **fields}), PageNumber(has_more="continues"))


def test_page_numbers_continue_past_an_empty_page_while_the_flag_is_true(start_mock_server):
    server = start_mock_server({"data": [], "continues": True}, {"data": ITEMS, "continues": False})
    assert read_records(server, PageNumber(has_more="continues")) == ITEMS


def test_the_last_record_is_a_cursor(start_mock_server):
    server = start_mock_server({"data": ITEMS[:2]}, {"data": ITEMS[2:]}, {"data": []})
    assert read_records(server, Cursor("data.-1.id", "after")) == ITEMS
    assert [request.query for request in server.requests] == [{}, {"after": "2"}, {"after": "4"}]


@pytest.mark.parametrize("record", [{"name": "a"}, {"id": None}])
def test_a_last_record_without_its_cursor_is_an_error(start_mock_server, record):
    with pytest.raises(PermanentError, match=r"data\.-1\.id"):
        read_records(start_mock_server({"data": ITEMS}, {"data": [record]}), Cursor("data.-1.id"))


@pytest.mark.parametrize(
    "paging", [*PAGINATORS, PageNumber(total="n"), Offset(total="n", has_more="continues")]
)
def test_no_content_is_an_empty_page(start_mock_server, paging):
    assert read_records(start_mock_server(NO_CONTENT), paging, at="data.items") == []


@pytest.mark.parametrize("paging", [PageNumber(), Offset(), Cursor("data.-1.id")])
def test_no_content_ends_paging(start_mock_server, paging):
    assert read_records(start_mock_server({"data": ITEMS}, NO_CONTENT), paging) == ITEMS


def test_no_content_does_not_override_a_total(start_mock_server):
    server = start_mock_server({"data": ITEMS[:2], "n": 3}, NO_CONTENT, {"data": ITEMS[2:], "n": 3})
    assert read_records(server, PageNumber(total="n")) == ITEMS
    with pytest.raises(PermanentError, match="after 4 records"):
        read_records(start_mock_server({"data": ITEMS, "n": 9}, NO_CONTENT), Offset(total="n"))


def test_no_content_is_neither_a_document_nor_a_file(start_mock_server, tmp_path):
    server = start_mock_server(NO_CONTENT)
    with pytest.raises(PermanentError, match="204"):
        Api(server.url).get()
    with pytest.raises(PermanentError, match="204"):
        download(server.url, tmp_path / "file")


@pytest.mark.parametrize("paging", [PageNumber(), Offset(), Offset(total="total")])
@pytest.mark.parametrize("last_page", [NO_CONTENT, {"data": [], "total": 0}, {"data": [], "total": 9}])
def test_a_result_limit_below_the_total_is_an_error(start_mock_server, paging, last_page):
    with pytest.raises(PermanentError, match="'total' is 9"):
        read_records(start_mock_server({"data": ITEMS, "total": 9}, last_page), paging)


def test_a_total_may_grow_during_paging_or_include_skipped_records(start_mock_server):
    server = start_mock_server({"data": ITEMS[:2], "next": "a", "total": 4}, {"data": ITEMS[2:], "total": 5})
    assert read_records(server, Cursor("next")) == ITEMS
    server = start_mock_server({"data": ITEMS, "total": 14}, {"data": [], "total": 14, "next_offset": 24})
    assert read_records(server, Offset(start=10)) == ITEMS


@pytest.mark.parametrize("records", [None, []])
@pytest.mark.parametrize("fields", [{"errors": [{"message": "timeout"}]}, {"error": "quota"}, {"ok": False}])
def test_a_failure_with_status_200_is_not_the_last_page(start_mock_server, records, fields):
    with pytest.raises(PermanentError, match="reports a failure"):
        read_records(start_mock_server({"data": ITEMS}, {"data": records, **fields}), PageNumber())


@pytest.mark.parametrize("paging", [PageNumber(), Offset(total="total")])
def test_a_total_that_decreases_between_pages_is_a_transient_error(start_mock_server, paging):
    server = start_mock_server({"data": ITEMS[:2], "total": 4}, {"data": ITEMS[3:], "total": 3})
    with pytest.raises(PodstepsError, match="'total' fell from 4 to 3") as error:
        read_records(server, paging)
    assert type(error.value) is PodstepsError


def test_a_count_of_each_page_may_decrease(start_mock_server):
    server = start_mock_server(
        {"data": ITEMS[:3], "count": 3}, {"data": ITEMS[3:], "count": 1}, {"data": [], "count": 0}
    )
    assert read_records(server, PageNumber()) == ITEMS
