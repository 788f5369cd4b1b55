"""A client for a JSON API: its responses, and the records in them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from threading import Event
from typing import Any
from urllib.parse import unquote

from podsteps.credentials import Connection, find_named_secrets
from podsteps.errors import PermanentError
from podsteps.sources.http.auth import Auth, Basic, Credentials
from podsteps.sources.http.collection import DEFAULT_MAX_PAGES, CollectionReader
from podsteps.sources.http.pages import fetch_page
from podsteps.sources.http.paging import Paging, SinglePage
from podsteps.sources.http.rate_limits import RateLimiter
from podsteps.sources.http.request import Request, Template, find_secrets
from podsteps.sources.http.retries import DEFAULT_RETRIES
from podsteps.sources.http.session import DEFAULT_TIMEOUT, SUCCESS_STATUSES, Session
from podsteps.sources.http.urls import get_origin, parse_url
from podsteps.sources.json_paths import JsonPath

DEFAULT_CONCURRENCY = 4

Params = Mapping[str, Any]


class Api:
    """A client for one JSON API. Threads may share it.

    Args:
        base: A connection, or the base URL. All of the URL but its origin is treated as secret.
        auth: `Bearer`, `Basic`, `HeaderKey`, `QueryKey` or `OAuth2`. The default is basic authentication if
            `base` has a login or a password.
        headers: Additional headers. Like `auth`, they are sent only to the origin of `base`.
        timeout: The seconds after which an attempt fails unless its response has ended or grown by 1 MiB.
        retries: How often a request is repeated after a transient error.
        rate_limit: The most requests per second, or a rate such as "100/minute" or "5000/hour". It counts
            every request of this object, including retries and redirects.
        concurrency: The most parents of one `for_each` whose requests run at once.

    Raises:
        PermanentError: `base` is not an http:// or https:// URL, or a header, `rate_limit` or `concurrency`
            is invalid.
    """

    def __init__(
        self,
        base: Connection | str,
        /,
        auth: Auth | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        retries: int = DEFAULT_RETRIES,
        *,
        rate_limit: float | str | None = None,
        concurrency: int = DEFAULT_CONCURRENCY,
    ) -> None:
        if isinstance(base, Connection):
            base_url = parse_url(base.url, f"The URL of the connection {base.name!r}")
            if not auth and (base.login or base.password):
                auth = Basic(base.login or "", base.password or "")
        else:
            base_url = parse_url(base, "The base URL")
        if not isinstance(concurrency, int) or concurrency < 1:
            raise PermanentError(f"`concurrency` is {concurrency!r}. Pass a positive integer.")
        if not timeout > 0:
            raise PermanentError(f"`timeout` is {timeout!r}. Pass a positive number of seconds.")
        secrets = [*base_url.path.split("/"), *base_url.params.values()]
        secrets += base.list_secrets() if isinstance(base, Connection) else []
        self._credentials = Credentials(base_url, auth, headers, base_url.params, secrets)
        self._base_url, self._timeout, self._retries = base_url, timeout, retries
        self._rate_limiter, self._concurrency = RateLimiter(rate_limit), concurrency

    def get(self, path: str = "", params: Params | None = None) -> Any:
        """Request one JSON document.

        Args:
            path: The endpoint, relative to the base URL.
            params: Query parameters. One whose value is None is omitted.

        Returns:
            The parsed response. A number with a fraction or an exponent is a `Decimal`.

        Raises:
            NotFoundError: The status is 404 or 410.
            PermanentError: `path` is invalid, the server rejects the request, or the response is not JSON.
            PodstepsError: A transient error persists after the retries.
        """
        return self._fetch_body(self._build_request(Template(path, params, None)), SUCCESS_STATUSES)

    def post(self, path: str, body: Any, params: Params | None = None, *, idempotent: bool = False) -> Any:
        """Send one POST request with a JSON body.

        Args:
            path: The endpoint, relative to the base URL.
            body: The JSON value to send. It may hold dates, decimals and secrets.
            params: Query parameters. One whose value is None is omitted.
            idempotent: The request is safe to repeat, so it is retried like a GET request. By default it is
                retried only if the server cannot have processed it.

        Returns:
            The parsed response, or None if it has no body.

        Raises:
            NotFoundError: The status is 404 or 410.
            PermanentError: As for `get`; or `body` is not JSON, or a redirect would drop or disclose it.
            PodstepsError: A transient error persists, or the request cannot be retried safely.
        """
        if body is None:
            raise PermanentError("`body` is None. Pass {} for a POST request without fields.")
        request = replace(self._build_request(Template(path, params, body)), is_idempotent=idempotent)
        return self._fetch_body(request, (*SUCCESS_STATUSES, 201, 202, 204))

    def records(
        self,
        path: str = "",
        params: Params | None = None,
        *,
        body: Any = None,
        at: JsonPath = "",
        paging: Paging | None = None,
        single: bool = False,
        nothing: Collection[Any] = (),
        max_pages: int = DEFAULT_MAX_PAGES,
        ignore_fields: Collection[JsonPath] = (),
        for_each: Iterable[Any] | None = None,
        parent_fields: Mapping[str, JsonPath] | None = None,
        skip_missing: bool = False,
    ) -> Iterator[Any]:
        """Request each page of a collection, and yield its records.

        Args:
            path: The endpoint, relative to the base URL.
            params: Query parameters. One whose value is None is omitted.
            body: A JSON value, which makes each request a POST request. It must be safe to repeat.
            at: The path of the list of records in each response. By default the response is the list.
            paging: `PageNumber`, `Offset`, `Cursor`, `NextUrl` or `LinkHeader`. The default is a single page.
            single: The value at `at` is one record, and not a list.
            nothing: Values at `at` that mean an empty list, in addition to null and status 204.
            max_pages: The maximum number of pages, for each parent.
            ignore_fields: Fields and headers, such as `total`, that do not describe the paging.
            for_each: Parent records, as mappings or a table. The collection is read once for each, in order,
                with its fields in the placeholders, such as `{id}`, of `path`, `params` and `body`.
            parent_fields: The fields to add to each record, and their paths in the parent. The default is
                `parent_id` for the placeholder `{id}`, and likewise for the others.
            skip_missing: Skip a parent whose first page has the status 404 or 410.

        Returns:
            An iterator over the records, which requests the pages as they are needed.

        Raises:
            NotFoundError: The status is 404 or 410.
            PermanentError: As for `get`; or `at` is not a list, a page repeats, there are more than
                `max_pages` pages, the last page reports more records, or a parent lacks a field.
            PodstepsError: A transient error persists after the retries, or records were deleted meanwhile.
        """
        reader = CollectionReader(
            at=at,
            paging=paging or SinglePage(),
            single=single,
            max_pages=max_pages,
            ignore_fields=_to_list(ignore_fields),
            retries=self._retries,
            empty_values=_to_list(nothing),
        )
        template = Template(path, params, body)
        return self._read_records(
            reader, template, self._build_request, for_each, parent_fields, skip_missing
        )

    def graphql(
        self,
        query: str,
        variables: Mapping[str, Any] | None = None,
        *,
        at: JsonPath,
        path: str = "",
        params: Params | None = None,
        cursor_variable: str | None = None,
        paging: Paging | None = None,
        single: bool = False,
        max_pages: int = DEFAULT_MAX_PAGES,
        ignore_fields: Collection[JsonPath] = (),
        for_each: Iterable[Any] | None = None,
        parent_fields: Mapping[str, JsonPath] | None = None,
        skip_missing: bool = False,
    ) -> Iterator[Any]:
        """Run a GraphQL query for each page of a collection, and yield its records.

        Args:
            query: The GraphQL document, without a mutation.
            variables: The values of its variables.
            at: The path of a Relay connection or of a list in the response, such as `data.orders`.
            path: The endpoint, relative to the base URL.
            params: Query parameters. One whose value is None is omitted.
            cursor_variable: The variable for the connection's cursor. The default is the one that `query`
                passes as `after`.
            paging: For a list that is not a connection, a paginator whose `param` is a variable.
            single: The value at `at` is one record.
            max_pages: The maximum number of pages, for each parent.
            ignore_fields: As for `records`, and the paths of other connections that may be incomplete.
            for_each: As for `records`. The placeholders are in `variables`, and never in `query`.
            parent_fields: As for `records`.
            skip_missing: Skip a parent for which a field on the path `at` is null.

        Returns:
            An iterator over the nodes of the connection, or the items of the list.

        Raises:
            NotFoundError: The status is 404 or 410, or a field on the path `at` is null.
            PermanentError: As for `records`; or a response has `errors`, or a connection may be incomplete.
            PodstepsError: Throttling or another transient error persists after the retries.
        """
        from podsteps.sources.http.graphql import GraphQLReader, Relay, parse_query

        code = parse_query(query)
        reader = GraphQLReader(
            code=code,
            at=at,
            paging=paging or Relay.from_query(code, at, cursor_variable),
            single=single,
            max_pages=max_pages,
            ignore_fields=_to_list(ignore_fields),
            retries=self._retries,
        )

        def build_request(template: Template, label: str) -> Request:
            request = self._build_request(template, label)
            return replace(
                request, body={"query": query, "variables": template.body}, paging_root=("variables",)
            )

        template = Template(path, params, dict(variables or {}))
        return self._read_records(reader, template, build_request, for_each, parent_fields, skip_missing)

    def _read_records(
        self,
        reader: CollectionReader,
        template: Template,
        build_request: Callable[[Template, str], Request],
        parents: Iterable[Any] | None,
        parent_fields: Mapping[str, JsonPath] | None,
        skip_missing: bool,
    ) -> Iterator[Any]:
        if parents is not None:
            from podsteps.sources.http.parents import ChildRequests
            from podsteps.sources.http.workers import run_jobs

            children = ChildRequests(template, build_request, reader, parent_fields, skip_missing)
            jobs = children.create_jobs(parents)
            with closing(run_jobs(jobs, self._open_session, self._concurrency)) as pages:
                for records in pages:
                    yield from records
        elif parent_fields or skip_missing:
            raise PermanentError("`parent_fields` and `skip_missing` apply only with `for_each`.")
        else:
            with closing(self._open_session()) as session:
                for records in reader.read_pages(session, build_request(template, "")):
                    yield from records

    def _build_request(self, template: Template, label: str = "") -> Request:
        """Return the request for a `template` without placeholders. `label` follows its URL in messages."""
        route, separator, query = template.path.lstrip("/").partition("?")
        if "://" in route or "#" in template.path or ".." in unquote(route).split("/"):
            raise PermanentError("`path` must be relative to the base URL, without `://`, `#` or `..`.")
        origin, prefix = get_origin(self._base_url), self._base_url.raw_path.decode().partition("?")[0]
        display_url = f"{origin}{'/...' if prefix.strip('/') else ''}/{route}{label}"
        endpoint = f"{origin}{prefix.rstrip('/')}/{route}" if route else origin + prefix
        url = parse_url(endpoint + separator + query, repr(display_url))
        if params := {name: value for name, value in (template.params or {}).items() if value is not None}:
            url = url.copy_merge_params(params)
        secrets = (*find_named_secrets(url.params), *find_secrets(params))
        return Request(url, display_url, template.body, secrets)

    def _open_session(self, cancellation: Event | None = None) -> Session:
        return Session(self._credentials, self._timeout, self._rate_limiter, cancellation)

    def _fetch_body(self, request: Request, accepted_statuses: Collection[int]) -> Any:
        with closing(self._open_session()) as session:
            return fetch_page(session, request, self._retries, accepted_statuses).body


def _to_list(values: Collection[Any]) -> list[Any]:
    return [values] if isinstance(values, str) else list(values)
