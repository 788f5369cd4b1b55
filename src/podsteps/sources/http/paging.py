"""Paginators: each derives the request for the next page from the current response."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from podsteps.errors import PermanentError
from podsteps.sources.http.pages import Page, parse_count, parse_flag
from podsteps.sources.http.request import MISSING, Request
from podsteps.sources.http.urls import parse_url
from podsteps.sources.json_paths import JsonPath, describe_value, parse_path

MAX_EMPTY_PAGES = 100

type RequestGenerator = Generator[Request, tuple[Page, int]]
"""Yields the request for each page, and is sent that page and its number of records."""


@dataclass(frozen=True)
class Paging(ABC):
    """The base of all paginators. Paging ends exactly when the boolean at the path `has_more` is false."""

    has_more: JsonPath | None = field(default=None, kw_only=True)

    @abstractmethod
    def generate_requests(self, request: Request) -> RequestGenerator:
        """Yield the request for each page of the collection that `request` starts."""

    def is_resumed(self, request: Request) -> bool:
        """Return True if the first `request` deliberately starts after the first record."""
        return False

    def read_has_more(self, page: Page) -> bool | None:
        """Return the flag at `has_more`, or None if there is no such path or no response body."""
        if not self.has_more or not page.has_body:
            return None
        value = page.get_value(self.has_more)
        if (flag := parse_flag(value)) is None:
            raise PermanentError(
                f"has_more={self.has_more!r} of {page.display_url} is {describe_value(value)}, "
                "and not a boolean."
            )
        return flag


class SinglePage(Paging):
    def generate_requests(self, request: Request) -> RequestGenerator:
        yield request


@dataclass(frozen=True)
class _ParameterPaging(Paging):
    """Sends a parameter in the body of a POST request unless `in_query`, and otherwise in the query."""

    in_query: bool = field(default=False, kw_only=True)

    def _is_in_body(self, request: Request) -> bool:
        return request.body is not None and not self.in_query

    def _set_parameter(self, request: Request, param: JsonPath, value: Any) -> Request:
        if self._is_in_body(request):
            return request.with_body_value(param, value)
        return replace(request, url=request.url.copy_set_param(_get_query_name(param), value))


@dataclass(frozen=True)
class NumericPaging(_ParameterPaging):
    """Computes a number for each page, and sends it as the parameter `param`."""

    param: JsonPath
    start: int
    total: JsonPath | None = None

    def is_resumed(self, request: Request) -> bool:
        return self.start > 1

    def _read_total(self, page: Page, previous_total: int | None) -> int | None:
        if not self.total or not page.has_body:
            return previous_total
        value = page.get_value(self.total)
        if (total := parse_count(value)) is None:
            raise PermanentError(
                f"{self.total!r} of {page.display_url} is {describe_value(value)}, and not a count."
            )
        # A total that drops to zero on a later page marks an empty response, not the end of the records.
        return total or previous_total or 0

    def _has_next_page(self, page: Page, record_count: int, read_count: int, total: int | None) -> bool:
        if (has_more := self.read_has_more(page)) is not None:
            return has_more
        return record_count > 0 if total is None else read_count < total


@dataclass(frozen=True)
class PageNumber(NumericPaging):
    """Requests consecutive page numbers, until a page is empty.

    Args:
        param: The query parameter for the page number, or its path in the body of a POST request.
        start: The number of the first page to request.
        total: The path of the page count in each response. Paging then ends after that many pages.
        has_more: The path of a boolean in each response. Paging then ends when it is false.
        in_query: Send `param` in the query, although the request has a body.
    """

    param: JsonPath = "page"
    start: int = 1

    def generate_requests(self, request: Request) -> RequestGenerator:
        total, empty_page_count = None, 0
        for page_count in count(1):
            page, record_count = yield self._set_parameter(request, self.param, self.start + page_count - 1)
            total = self._read_total(page, total)
            if not self._has_next_page(page, record_count, page_count, total):
                return
            empty_page_count = 0 if record_count else empty_page_count + 1
            if self.has_more and empty_page_count >= MAX_EMPTY_PAGES:
                return


@dataclass(frozen=True)
class Offset(NumericPaging):
    """Sends the number of records read so far, until a page is empty.

    Args:
        param: The query parameter for the offset, or its path in the body of a POST request.
        start: The offset of the first record to request.
        total: The path of the record count in each response. Paging then ends after that many records.
        has_more: The path of a boolean in each response. Paging then ends when it is false.
        in_query: Send `param` in the query, although the request has a body.
    """

    param: JsonPath = "offset"
    start: int = 0

    def generate_requests(self, request: Request) -> RequestGenerator:
        total, read_count = None, 0
        while True:
            page, record_count = yield self._set_parameter(request, self.param, self.start + read_count)
            read_count += record_count
            total = self._read_total(page, total)
            if not record_count or not self._has_next_page(page, record_count, read_count, total):
                break
        if total and read_count < total:
            raise PermanentError(
                f"Paging ended at {page.display_url} after {read_count} records, "
                f"but {self.total!r} is {total}."
            )


@dataclass(frozen=True)
class _PointerPaging(Paging):
    """Follows the value at `at` in each response, until it is null, false, empty or absent."""

    at: JsonPath
    optional: bool = field(default=False, kw_only=True)

    def generate_requests(self, request: Request) -> RequestGenerator:
        page, record_count = yield request
        # A misspelt path would look like a single page, and lose all the others.
        required = not self.optional
        # A cursor inside the last record, such as `data.-1.id`, ends only with an empty page.
        is_in_record = "-1" in parse_path(self.at)
        while self.read_has_more(page) is not False:
            pointer = page.get_value(self.at, required=record_count > 0 and (required or is_in_record))
            is_end = any(pointer is end for end in (MISSING, None, False)) or pointer in ("", [], {})
            if is_end and not (is_in_record and record_count):
                return
            if is_end or pointer is True or not self._accepts_pointer(pointer, request):
                raise PermanentError(
                    f"{self.at!r} of {page.display_url} is {describe_value(pointer)}, "
                    "and does not identify a page."
                )
            page, record_count = yield self._build_next_request(pointer, page, request)
            required = False

    def _accepts_pointer(self, pointer: Any, request: Request) -> bool:
        return isinstance(pointer, str | int)

    @abstractmethod
    def _build_next_request(self, pointer: Any, page: Page, first_request: Request) -> Request: ...


@dataclass(frozen=True)
class Cursor(_PointerPaging, _ParameterPaging):
    """Sends each response's cursor with the next request, until it is null, false, empty or absent.

    Args:
        at: The path of the cursor in each response, such as `meta.next` or `data.-1.id`.
        param: The query parameter for the cursor, or its path in the body of a POST request.
        optional: Accept a first page that has records and lacks the path `at`.
        has_more: The path of a boolean in each response. Paging then ends when it is false.
        in_query: Send `param` in the query, although the request has a body.
    """

    param: JsonPath = "cursor"

    def is_resumed(self, request: Request) -> bool:
        if self._is_in_body(request):
            return request.get_body_value(self.param) not in (MISSING, None, "")
        return _get_query_name(self.param) in request.url.params

    def _accepts_pointer(self, pointer: Any, request: Request) -> bool:
        # A body takes any JSON value, such as the list of sort keys that Elasticsearch returns.
        return self._is_in_body(request) or super()._accepts_pointer(pointer, request)

    def _build_next_request(self, pointer: Any, page: Page, first_request: Request) -> Request:
        return self._set_parameter(first_request, self.param, pointer)


class NextUrl(_PointerPaging):
    """Follows the URL in each response, until it is null, false, empty or absent.

    Args:
        at: The path of the next page's URL, which is absolute or relative to the current page.
        optional: Accept a first page that has records and lacks the path `at`.
        has_more: The path of a boolean in each response. Paging then ends when it is false.
    """

    def _build_next_request(self, pointer: Any, page: Page, first_request: Request) -> Request:
        return _follow_link(str(pointer), page, first_request)


class LinkHeader(Paging):
    """Follows the header `Link: <...>; rel="next"`, until a response has none.

    Args:
        has_more: The path of a boolean in each response. Paging then ends when it is false.
    """

    def generate_requests(self, request: Request) -> RequestGenerator:
        page, _ = yield request
        while self.read_has_more(page) is not False and (link := page.get_next_link()):
            page, _ = yield _follow_link(link, page, request)


def _follow_link(link: str, page: Page, first_request: Request) -> Request:
    """Return the request for `link`, with the method and the body of `first_request`."""
    url = parse_url(link, f"The link from {page.display_url}", relative_to=page.response.url)
    return replace(first_request, url=url)


def _get_query_name(param: JsonPath) -> str:
    return param if isinstance(param, str) else ".".join(parse_path(param))
