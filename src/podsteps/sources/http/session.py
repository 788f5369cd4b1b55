"""Sends requests: follows redirects, streams the body under a timeout, and logs no URL."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from threading import Event

import httpx

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http.auth import Credentials
from podsteps.sources.http.excerpts import SCANNED_LENGTH, create_excerpt
from podsteps.sources.http.rate_limits import RateLimiter
from podsteps.sources.http.request import Request, find_secrets
from podsteps.sources.http.retries import TransientError, create_network_error, create_status_error
from podsteps.sources.http.urls import parse_url
from podsteps.sources.http.watchdog import Watchdog

DEFAULT_TIMEOUT = 30.0
MAX_REDIRECTS = 10
SUCCESS_STATUSES = (200, 203)
DEFAULT_HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip", "User-Agent": "podsteps"}

type Writer = Callable[[bytes], object]

# httpx logs URLs, and httpcore the response headers. Only this module's requests are filtered out.
_is_in_request = ContextVar("is_in_request", default=False)
for _logger in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy", "httpcore.socks"):
    logging.getLogger(_logger).addFilter(lambda _: not _is_in_request.get())

_get_tls_context = cache(httpx.create_ssl_context)  # Reading the certificates takes longer than a request.


class Session:
    """Reuses its connections for the consecutive requests of one thread, until it is closed."""

    def __init__(
        self,
        credentials: Credentials,
        timeout: float,
        rate_limiter: RateLimiter | None = None,
        cancellation: Event | None = None,
    ) -> None:
        self.rate_limiter = rate_limiter or RateLimiter()
        self.was_redirected = False  # In the latest attempt.
        self._credentials = credentials
        self._cancellation = cancellation or Event()
        self._client = httpx.Client(timeout=timeout, verify=_get_tls_context())
        self._watchdog = Watchdog(timeout)

    def close(self) -> None:
        self._watchdog.close()
        self._client.close()

    def send_request(
        self, request: Request, write: Writer, accepted_statuses: Collection[int] = SUCCESS_STATUSES
    ) -> httpx.Response:
        """Make one attempt, and pass the body of the final response to `write`."""
        failure, self.was_redirected = None, False
        try:
            response = self._receive_body(request, write, accepted_statuses)
        except httpx.RequestError as error:
            failure = create_network_error(error, request.display_url)
            self._watchdog.is_expired |= isinstance(error, httpx.TimeoutException)
        except httpx.InvalidURL, UnicodeError:
            failure = PermanentError(f"{request.display_url} is, or leads to, a URL that is not valid.")
        # Raised outside the handlers, so that httpx's exception, which holds the request, is not chained.
        if self._watchdog.is_expired:
            raise TransientError(
                f"{request.display_url} timed out: it sent less than 1 MiB in {self._watchdog.timeout:g} s."
            )
        if failure:
            raise failure
        return response

    def _receive_body(
        self, request: Request, write: Writer, accepted_statuses: Collection[int]
    ) -> httpx.Response:
        original, redirect_count, can_renew_token = request, 0, True
        while True:
            with self._open_response(request) as response:
                if response.status_code in accepted_statuses:
                    for chunk in response.iter_bytes():
                        write(chunk)
                        self._watchdog.record_progress(len(chunk))
                    return response
                if response.has_redirect_location:
                    if (redirect_count := redirect_count + 1) > MAX_REDIRECTS:
                        raise PermanentError(
                            f"{request.display_url} redirects more than {MAX_REDIRECTS} times."
                        )
                    # httpx's own redirects would forward every header but Authorization to the next host.
                    request = _build_redirect(request, response)
                    self.was_redirected = True
                elif can_renew_token and self._credentials.discard_rejected_token(response):
                    can_renew_token = False
                else:
                    text = _read_start(response) if response.is_client_error else ""
                    excerpt = self.quote_text(text, original, request)
                    raise create_status_error(response, request.display_url, excerpt)

    def quote_text(self, text: str, *requests: Request) -> str:
        """Return the start of `text`, which the server sent in response to `requests`, without secrets."""
        secrets = self._credentials.list_masked_values()
        for request in requests:
            secrets += [*request.secrets, *find_secrets([request.body, request.url.params])]
        return create_excerpt(text, secrets)

    @contextmanager
    def _open_response(self, request: Request) -> Iterator[httpx.Response]:
        """Send `request`. The timeout starts after any wait for the rate limit or for a token."""
        with self.rate_limiter.admit_request():
            if self._cancellation.is_set():
                raise PodstepsError(f"The request for {request.display_url} was cancelled.")
            outgoing = self._credentials.build_request(request, DEFAULT_HEADERS)
        outgoing.extensions["trace"] = self._watchdog.track_socket
        with (
            _suppress_library_logs(),
            self._watchdog,
            closing(self._client.send(outgoing, stream=True)) as response,
        ):
            yield response


def _build_redirect(request: Request, response: httpx.Response) -> Request:
    description = f"The redirect from {request.display_url}"
    url = parse_url(response.headers["Location"], description, relative_to=request.url)
    if request.body is None or response.status_code in (307, 308):
        return replace(request, url=url)
    if response.status_code == httpx.codes.SEE_OTHER:
        return replace(request, url=url, body=None)
    # Clients turn these into a GET, whose response would ignore the filters in the body.
    raise PermanentError(
        f"{description} has the status {response.status_code}, which does not preserve a POST request. "
        "Use the endpoint's current URL: check its scheme and any trailing slash."
    )


def _read_start(response: httpx.Response) -> str:
    """Return the start of the body. The status is the error to report, even if the body is unreadable."""
    text = ""
    with suppress(httpx.RequestError, UnicodeError):
        for chunk in response.iter_text():
            if len(text := text + chunk) > SCANNED_LENGTH:
                break
    return text


@contextmanager
def _suppress_library_logs() -> Iterator[None]:
    token = _is_in_request.set(True)
    try:
        yield
    finally:
        _is_in_request.reset(token)
