"""Detection of a last page that reports further records, through the conventional field and header names."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import httpx

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http.pages import Page, parse_count, parse_flag
from podsteps.sources.http.request import get_child
from podsteps.sources.json_paths import JsonPath, parse_path

MAX_DEPTH = 20

# Names are matched in lower case, without punctuation.
MORE_FLAG = re.compile(
    r"has(more|next)\w*|(is)?more(pages|results|records|items|data|rows)?(available|exists?|incollection)?"
    r"|next(page)?(exists|available)"
)
LAST_FLAG = re.compile(r"(is)?last(page)?|endofstream")
TRUNCATION_FLAG = re.compile(r"(is)?truncated|incompleteresults|exceededtransferlimit")
NEXT_POINTER = re.compile(
    r"(odata)?next(page|records|continuation)?(ur[il]|link|href|token|cursor|offset|marker|key|num(ber)?)?"
    r"|continu(e|ation)(token)?|lastevaluatedkey"
)
# On a later page these may hold the current position rather than the next one.
FIRST_PAGE_POINTER = re.compile(r"(end)?cursor|after|pagetoken|scrollid")
RECORD_TOTAL = re.compile(
    r"total(count|results|records|items|entries|elements|rows|hits|size)?|(odata)?count|numfound|nbhits"
)
PAGE_TOTAL = re.compile(r"(total|num|nb)?pages|(total)?pagecount|lastpage")
METADATA_OBJECT = re.compile(
    r"(response|result|search)?(meta(data)?|info)|pag(e|es|er|ing|ination)(info|meta(data)?)?|links?|cursor"
)
ERROR_FIELD = re.compile(r"errors?|error(message|code)")
SUCCESS_FLAG = re.compile(r"ok|success")
HEADER_PREFIX = re.compile(r"x-(wp-|pagination-|ms-)?")


class Field(NamedTuple):
    """A value outside the records. Unless `is_metadata`, it may describe something other than the list."""

    path: tuple[str, ...]
    name: str
    value: Any
    is_metadata: bool = True

    def __str__(self) -> str:
        return repr(".".join(self.path))


@dataclass
class CompletenessCheck:
    """Collects the counts of each page, and checks the last page against them."""

    at: JsonPath
    ignored_paths: Collection[JsonPath]
    is_resumed: bool  # The totals then include records that were never requested.
    is_numeric: bool  # The paging computes page numbers or offsets itself.
    page_count: int = 0
    record_count: int = 0
    # The lowest value of each total, because a live collection may grow while it is read.
    totals: dict[tuple[str, ...], Field] = field(default_factory=dict)
    fields: list[Field] = field(default_factory=list)
    is_page_empty: bool = False

    def add_page(self, page: Page, record_count: int) -> None:
        self.page_count += 1
        self.record_count += record_count
        self.is_page_empty = record_count == 0
        ignored = {_normalize_path(parse_path(path)) for path in self.ignored_paths}
        body_fields = _iterate_body_fields(page.body, parse_path(self.at)) if page.has_body else ()
        fields = [*body_fields, *_iterate_header_fields(page)]
        self.fields = [entry for entry in fields if _normalize_path(entry.path) not in ignored]
        for entry in self._select_fields(RECORD_TOTAL, PAGE_TOTAL):
            # Past the end, many APIs report a total of zero.
            if total := parse_count(entry.value):
                previous = self.totals[entry.path].value if entry.path in self.totals else total
                # A count of only the page's own records is never above the records read before it.
                if self.is_numeric and total < previous > self.record_count - record_count:
                    raise PodstepsError(
                        f"{entry} fell from {previous} to {total} at {page.display_url}. "
                        "Records were deleted between two requests, so others may have moved to a page that "
                        "was already read."
                    )
                self.totals[entry.path] = entry._replace(value=min(total, previous))

    def check_last_page(self, page: Page, has_more: bool | None) -> None:
        """Raise PermanentError if `page` reports more. `has_more` is the value of the configured flag."""
        if entry := self.find_failure():
            raise PermanentError(
                f"{page.display_url} has no records, and its field {entry} reports a failure."
            )
        if evidence := next(self.iterate_evidence(page, has_more), None):
            hint = "Pass a `paging` that continues from this response, or check its paths and `start`."
            raise PermanentError(
                f"Paging ended at {page.display_url}, but there are more records: {evidence}. "
                + ("Pass paging=LinkHeader()." if page.get_next_link() else hint)
            )

    def find_failure(self) -> Field | None:
        return next(filter(_is_failure, self.fields), None) if self.is_page_empty else None

    def iterate_evidence(self, page: Page, has_more: bool | None) -> Iterator[str]:
        """Yield a description of each field that reports records after `page`."""
        flags = [(entry, more) for entry in self.fields if (more := _read_more_flag(entry)) is not None]
        yield from (f"{entry} is {str(parse_flag(entry.value)).lower()}" for entry, more in flags if more)
        # With a false flag, a cursor only marks the position for the next synchronization.
        if has_more is None and not flags:
            yield from (f"{entry} points to another page" for entry in self._find_pointers(page))
        for entry in () if self.is_resumed else self.totals.values():
            is_page_total = PAGE_TOTAL.fullmatch(entry.name)
            unit, count = ("pages", self.page_count) if is_page_total else ("records", self.record_count)
            if entry.value > count:
                yield f"{entry} is {entry.value}, and the count of {unit} read is {count}"

    def _select_fields(self, *patterns: re.Pattern[str]) -> Iterator[Field]:
        for entry in self.fields:
            if entry.is_metadata and any(pattern.fullmatch(entry.name) for pattern in patterns):
                yield entry

    def _find_pointers(self, page: Page) -> Iterator[Field]:
        is_only_page = self.page_count == 1 and self.record_count
        sent_values = page.response.url.params.values()
        for entry in self._select_fields(NEXT_POINTER, *([FIRST_PAGE_POINTER] if is_only_page else [])):
            # An API with numbered pages may compute the next number whether or not that page exists.
            if self.is_numeric and parse_count(entry.value) is not None:
                continue
            is_position = FIRST_PAGE_POINTER.fullmatch(entry.name)
            if is_position and (not isinstance(entry.value, str) or entry.value in sent_values):
                continue
            values = entry.value.values() if isinstance(entry.value, dict) else [entry.value]
            if any(value and value not in ("0", -1, "-1") for value in values):
                yield entry


def describe_incompleteness(body: Any, at: JsonPath, record_count: int) -> str | None:
    """Return why the `body` of a single response does not hold every record, or None if it does."""
    page = Page("", httpx.Response(200, request=httpx.Request("GET", "")), body)
    check = CompletenessCheck(at, ignored_paths=(), is_resumed=False, is_numeric=False)
    check.add_page(page, record_count)
    if entry := check.find_failure():
        return f"there are no records, and the field {entry} reports a failure."
    if evidence := next(check.iterate_evidence(page, has_more=None), None):
        return f"there are more records: {evidence}. Read every page with `Api.records`."
    return None


def _is_failure(entry: Field) -> bool:
    """Return True if `entry` is a top-level field that reports an error despite status 200."""
    if len(entry.path) > 1:
        return False
    if SUCCESS_FLAG.fullmatch(entry.name):
        return parse_flag(entry.value) is False
    return bool(ERROR_FIELD.fullmatch(entry.name) and entry.value) and parse_flag(entry.value) is not False


def _read_more_flag(entry: Field) -> bool | None:
    """Return whether `entry` reports further records, or None if it reports nothing."""
    if (flag := parse_flag(entry.value)) is None:
        return None
    if MORE_FLAG.fullmatch(entry.name):
        return flag
    if entry.is_metadata and LAST_FLAG.fullmatch(entry.name) and isinstance(entry.value, bool):
        return not flag
    return True if flag and entry.is_metadata and TRUNCATION_FLAG.fullmatch(entry.name) else None


def _iterate_body_fields(body: Any, at: tuple[str, ...]) -> Iterator[Field]:
    """Yield the fields of each container on the path to the records, and those nested beside them."""
    for depth, key in enumerate(at):
        child = get_child(body, key)
        members = body.items() if isinstance(body, dict) else enumerate(body)
        for name, value in members:
            if value is not child:
                yield from _iterate_nested_fields((*at[:depth], str(name)), value, is_metadata=True)
        body = child


def _iterate_nested_fields(path: tuple[str, ...], value: Any, *, is_metadata: bool) -> Iterator[Field]:
    name = _normalize_name(path[-1])
    yield Field(path, name, value, is_metadata)
    has_metadata_name = bool(METADATA_OBJECT.fullmatch(name))
    if isinstance(value, list) and has_metadata_name:
        for link in value:
            if isinstance(link, dict) and link.get("rel", link.get("relation")) == "next":
                yield Field(path, "next", link.get("href", link.get("url")), is_metadata)
    # An object with records of its own is another collection, with its own paging.
    elif isinstance(value, dict) and (has_metadata_name or not any(map(_is_record_list, value.values()))):
        is_metadata = is_metadata and (has_metadata_name or name.isdecimal())
        for key, member in value.items() if len(path) < MAX_DEPTH else ():
            yield from _iterate_nested_fields((*path, key), member, is_metadata=is_metadata)


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _iterate_header_fields(page: Page) -> Iterator[Field]:
    yield Field(("Link",), "next", page.get_next_link())
    for name, value in page.response.headers.items():
        if name == "content-range":
            yield Field((name,), "total", value.partition("/")[2])
        else:
            yield Field((name,), _normalize_name(HEADER_PREFIX.sub("", name)), value)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _normalize_path(path: tuple[str, ...]) -> str:
    return ".".join(path).lower()
