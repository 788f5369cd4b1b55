"""One JSON response, and access to its values by path."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import httpx
import msgspec

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http.request import MISSING, Request, get_child
from podsteps.sources.http.retries import TransientError, call_with_retries
from podsteps.sources.http.session import Session
from podsteps.sources.json_paths import JsonPath, describe_value, parse_index, parse_path

MAX_RESPONSE_BYTES = 256 * 2**20
LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
NEXT_RELATION = re.compile(r""";\s*rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.IGNORECASE)

_decoder = msgspec.json.Decoder(float_hook=Decimal)


@dataclass(frozen=True)
class Page:
    display_url: str
    response: httpx.Response = field(repr=False)
    body: Any = field(repr=False)

    @property
    def has_body(self) -> bool:
        return self.response.status_code != httpx.codes.NO_CONTENT

    def get_value(self, path: JsonPath, *, required: bool = True) -> Any:
        """Return the value at `path`. If there is none, raise if `required`, and otherwise return MISSING."""
        value = self.body
        for key in parse_path(path):
            parent, value = value, get_child(value, key)
            if value is MISSING and required:
                reason = f"{key!r} is not in {describe_value(parent)}"
                raise PermanentError(f"The response of {self.display_url} has no {path!r}: {reason}.")
        return value

    def get_next_link(self) -> str | None:
        # httpx's `links` truncates a URL at a semicolon, and misses `rel="next last"`.
        for target, attributes in LINK.findall(self.response.headers.get("Link", "")):
            if NEXT_RELATION.search(attributes):
                return str(target)
        return None


def parse_flag(value: Any) -> bool | None:
    """Return `value` as a boolean, or None if it is not one. APIs also send flags as text or as 0 and 1."""
    if not isinstance(value, str | int):
        return None
    return {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())


def parse_count(value: Any) -> int | None:
    """Return `value` as a non-negative integer, or None if it is not one."""
    index = parse_index(str(value)) if isinstance(value, str | int) else None
    return index if index is not None and index >= 0 else None


def fetch_page(
    session: Session,
    request: Request,
    retries: int,
    accepted_statuses: Collection[int],
    check_page: Callable[[Page], None] | None = None,
) -> Page:
    """Send `request` until it succeeds. `check_page` may reject a response, also with a TransientError."""

    def attempt_request() -> Page:
        try:
            page = _receive_page(session, request, accepted_statuses)
            if check_page:
                check_page(page)
            return page
        except TransientError as error:
            session.rate_limiter.pause_requests(error.min_delay)
            if request.is_idempotent or (error.is_unprocessed and not session.was_redirected):
                raise
            raise PodstepsError(
                f"{error} The POST request was not retried, because the server may have processed it. "
                "If it is safe to repeat, pass idempotent=True."
            ) from None

    return call_with_retries(attempt_request, retries)


def _receive_page(session: Session, request: Request, accepted_statuses: Collection[int]) -> Page:
    content, display_url = bytearray(), request.display_url

    def append_chunk(chunk: bytes) -> None:
        content.extend(chunk)
        if len(content) > MAX_RESPONSE_BYTES:
            raise PermanentError(
                f"The response of {display_url} is over {MAX_RESPONSE_BYTES >> 20} MiB. "
                "Request smaller pages, or use `download`."
            )

    response = session.send_request(request, append_chunk, accepted_statuses)
    if response.status_code == httpx.codes.NO_CONTENT:
        return Page(display_url, response, None)
    if not content or content.isspace():
        if response.status_code in (httpx.codes.CREATED, httpx.codes.ACCEPTED):
            return Page(display_url, response, None)
        raise PermanentError(f"The response of {display_url} is empty. Check the request and its key.")
    try:
        return Page(display_url, response, _decoder.decode(content.removeprefix(BOM_UTF8)))
    except msgspec.DecodeError as error:
        reason = str(error)
    except UnicodeDecodeError:
        reason = "it is not UTF-8"
    except RecursionError:
        reason = "it is nested too deeply"
    if "truncated" in reason:
        raise TransientError(f"The response of {display_url} was truncated: its JSON is incomplete.")
    raise PermanentError(f"The response of {display_url} cannot be read as JSON: {reason}.")
