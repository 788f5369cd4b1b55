"""Reads one collection of records, page by page."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec

from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.http.completeness import CompletenessCheck
from podsteps.sources.http.pages import Page, fetch_page
from podsteps.sources.http.paging import NumericPaging, Paging
from podsteps.sources.http.request import Request
from podsteps.sources.http.session import SUCCESS_STATUSES, Session
from podsteps.sources.json_paths import JsonPath, describe_value

DEFAULT_MAX_PAGES = 100_000


class CollectionNotFoundError(NotFoundError):
    """The first page of a collection does not exist. A later page that is missing would lose records."""


@dataclass(frozen=True, kw_only=True)
class CollectionReader:
    """Where the records are in each response, and how the pages follow each other. See `Api.records`."""

    at: JsonPath
    paging: Paging
    single: bool
    max_pages: int
    ignore_fields: Collection[JsonPath]
    retries: int
    empty_values: Collection[Any] = ()

    def read_pages(self, session: Session, first_request: Request) -> Iterator[list[Any]]:
        """Yield the records of each page."""
        paging, display_url = self.paging, first_request.display_url
        completeness = CompletenessCheck(
            self.get_records_path(),
            self.ignore_fields,
            paging.is_resumed(first_request),
            is_numeric=isinstance(paging, NumericPaging),
        )
        requests = paging.generate_requests(first_request)
        request, digests = next(requests), set[bytes]()
        for page_number in range(1, self.max_pages + 1):
            message = f"The paging of {display_url} loops: page {page_number} was already requested."
            _reject_duplicate(f"{request.url} {request.encode_body()}", digests, message)
            if page_number > 1:
                request = replace(request, display_url=f"{display_url} (page {page_number})")
            page, records = self._fetch_records(session, request, is_first_page=page_number == 1)
            if records:
                message = f"{page.display_url} repeats an earlier page. Check the parameter name in `paging`."
                _reject_duplicate(records, digests, message)
            completeness.add_page(page, len(records))
            yield records
            try:
                request = requests.send((page, len(records)))
            except StopIteration:
                break
        else:
            raise PermanentError(
                f"{display_url} has more than {self.max_pages} pages. If that is expected, raise `max_pages`."
            )
        if has_more := paging.read_has_more(page):
            raise PermanentError(
                f"{paging.has_more!r} of {page.display_url} is true, but {type(paging).__name__} "
                "finds no next page in the response."
            )
        completeness.check_last_page(page, has_more)

    def get_records_path(self) -> JsonPath:
        return self.at

    def check_page(self, session: Session, request: Request, page: Page) -> None:
        """Raise if `page` reports an error despite its status. A TransientError causes a retry."""

    def extract_records(self, page: Page) -> list[Any]:
        if not page.has_body or (value := page.get_value(self.at)) is None or value in self.empty_values:
            return []
        if not isinstance(value, dict if self.single else list):
            hint = " If it is one record, pass single=True." if isinstance(value, dict) else ""
            raise PermanentError(
                f"{repr(self.at) if self.at else 'The response'} of {page.display_url} is "
                f"{describe_value(value)}, and not {'an object' if self.single else 'a list'}. "
                f"Set `at` to the path of the records.{hint}"
            )
        return [value] if isinstance(value, dict) else value

    def _fetch_records(
        self, session: Session, request: Request, *, is_first_page: bool
    ) -> tuple[Page, list[Any]]:
        check_page = partial(self.check_page, session, request)
        try:
            page = fetch_page(session, request, self.retries, (*SUCCESS_STATUSES, 204), check_page)
            return page, self.extract_records(page)
        except NotFoundError as error:
            if not is_first_page:
                raise
            message = str(error)
        raise CollectionNotFoundError(message)


def _reject_duplicate(value: Any, digests: set[bytes], message: str) -> None:
    """Add the digest of `value` to `digests`, or raise PermanentError with `message` if it is there."""
    digest = sha256(msgspec.json.encode(value)).digest()
    if digest in digests:
        raise PermanentError(message)
    digests.add(digest)
