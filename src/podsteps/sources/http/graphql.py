"""GraphQL: errors in a response with status 200, and Relay connections."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import msgspec

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.option_syntax import format_option
from podsteps.sources.http.collection import CollectionReader
from podsteps.sources.http.pages import Page, parse_count
from podsteps.sources.http.paging import Paging, RequestGenerator
from podsteps.sources.http.request import MISSING, Request, get_child
from podsteps.sources.http.retries import create_delayed_error, get_retry_after
from podsteps.sources.http.session import Session
from podsteps.sources.json_paths import JsonPath, describe_value, parse_path

STRING_OR_COMMENT = re.compile(r'"""(?:\\"""|.)*?"""|"(?:\\.|[^"\\])*"|#[^\n]*', re.DOTALL)
CURSOR_ARGUMENT = re.compile(r"(?<![\w$])after\s*:\s*\$(\w+)")
BACKWARD_ARGUMENT = re.compile(r"[(,\s]last\s*:\s*[\d$]")
CONNECTION_KEYS = (b'"pageInfo":', b'"edges":', b'"nodes":')
# Error codes are matched in lower case, without punctuation.
THROTTLING_CODE = re.compile(r"throttl|ratelimit|toomanyrequests")
SERVER_ERROR_CODE = re.compile(r"internal(server)?error|serviceunavailable|timeout")


def parse_query(query: str) -> str:
    """Return `query` without its strings and comments. Raise if it has an operation that is not a query."""
    code = STRING_OR_COMMENT.sub(" ", query)
    depth = 0
    for previous, token in zip(["}", *(tokens := re.findall(r"\w+|[{}()]", code))], tokens, strict=False):
        if not depth and previous == "}" and token in ("mutation", "subscription"):
            raise PermanentError(
                f"The GraphQL document has a {token}. Only a query is safe to retry: send it with `post`."
            )
        depth += (token in "{(") - (token in "})")
    return code


@dataclass(frozen=True)
class Relay(Paging):
    """Follows `pageInfo` of the connection at `at`. Any other value there is a single page."""

    at: JsonPath
    variable: str | None

    @classmethod
    def from_query(cls, code: str, at: JsonPath, variable: str | None) -> Relay:
        """Use the variable that the query `code` passes as `after`, unless `variable` is set."""
        names = set(CURSOR_ARGUMENT.findall(code))
        return cls(at, variable or (names.pop() if len(names) == 1 else None))

    def is_resumed(self, request: Request) -> bool:
        return bool(self.variable and request.get_body_value([self.variable]) not in (MISSING, None))

    def read_has_more(self, page: Page) -> bool | None:
        flag = self._get_page_info(page, "hasNextPage")
        return flag if isinstance(flag, bool) else None

    def generate_requests(self, request: Request) -> RequestGenerator:
        page, _ = yield request
        if self._get_page_info(page, "hasPreviousPage") is True and not self.is_resumed(request):
            raise PermanentError(
                f"{self.at!r} of {page.display_url} has records before its first page. "
                "Page forward, with `first` and `after`."
            )
        while self.read_has_more(page):
            if not self.variable:
                raise PermanentError(
                    f"{self.at!r} of {page.display_url} has a next page. Pass it `after: $cursor` in the "
                    "query, and set `cursor_variable` if the query has several such variables."
                )
            if (cursor := self._get_page_info(page, "endCursor")) in (MISSING, None, ""):
                raise PermanentError(
                    f"{self.at!r} of {page.display_url} has a next page and no cursor. "
                    "Select `pageInfo { hasNextPage endCursor }`."
                )
            page, _ = yield request.with_body_value([self.variable], cursor)

    def _get_page_info(self, page: Page, name: str) -> Any:
        return page.get_value([*parse_path(self.at), "pageInfo", name], required=False)


@dataclass(frozen=True, kw_only=True)
class GraphQLReader(CollectionReader):
    code: str  # The result of `parse_query`.

    def get_records_path(self) -> JsonPath:
        # The fields beside a connection's records, such as `totalCount`, describe its paging.
        return [*parse_path(self.at), "edges"] if self._is_relay else self.at

    def check_page(self, session: Session, request: Request, page: Page) -> None:
        if (errors := get_child(page.body, "errors")) is MISSING or not errors:
            return
        excerpt = session.quote_text(msgspec.json.encode(errors).decode(), request)
        message = f"{page.display_url} returned GraphQL errors: {excerpt}"
        codes = list(map(_get_error_code, errors if isinstance(errors, list) else [errors]))
        if all(map(THROTTLING_CODE.search, codes)):
            delay = max(get_retry_after(page.response), _compute_restore_delay(page))
            raise create_delayed_error(message, delay, is_unprocessed=True)
        raise (PodstepsError if all(map(SERVER_ERROR_CODE.search, codes)) else PermanentError)(message)

    def extract_records(self, page: Page) -> list[Any]:
        path = parse_path(self.at)
        if not isinstance(page.get_value("data"), dict):
            raise PermanentError(f"The response of {page.display_url} has neither data nor errors.")
        for depth in range(2, len(path) + 1):
            if page.get_value(path[:depth]) is None:
                raise NotFoundError(f"{'.'.join(path[:depth])!r} of {page.display_url} is null.")
        value = page.get_value(path)
        is_connection = self._is_relay and _is_connection(value)
        for connection_path, connection in _find_connections(page.body["data"], "data"):
            self._check_connection(page, connection_path, connection, is_connection and connection is value)
        return _extract_nodes(value, page) if is_connection else super().extract_records(page)

    @property
    def _is_relay(self) -> bool:
        return isinstance(self.paging, Relay) and not self.single

    @cached_property
    def _required_flags(self) -> list[str]:
        # With `last`, hasNextPage is false although earlier records were left out.
        return ["hasNextPage", *(["hasPreviousPage"] if BACKWARD_ARGUMENT.search(self.code) else [])]

    @cached_property
    def _ignored_paths(self) -> set[str]:
        return {".".join(parse_path(path)) for path in self.ignore_fields}

    def _check_connection(self, page: Page, path: str, connection: dict[str, Any], is_paged: bool) -> None:
        """Raise unless `connection` is known to be complete, or `is_paged` and it reports its next page."""
        if path in self._ignored_paths:
            return
        flags = [get_child(connection.get("pageInfo"), name) for name in self._required_flags]
        is_known = all(isinstance(flag, bool) for flag in flags)
        if is_known and (is_paged or not any(flags)):
            return
        if is_known:
            problem = (
                "has a further page, and only the connection at `at` is paged. "
                "Request more of its records, or read it in a query of its own with `for_each`"
            )
        elif _has_every_record(connection):
            return
        else:
            problem = f"may have a further page. Select `pageInfo {{ {' '.join(self._required_flags)} }}`"
        raise PermanentError(
            f"The connection {path!r} of {page.display_url} {problem}. "
            f"To accept a part of it, pass {format_option('ignore_fields', [path])}."
        )


def _is_connection(value: Any) -> bool:
    return isinstance(value, dict) and (
        "pageInfo" in value or isinstance(value.get("edges"), list) or isinstance(value.get("nodes"), list)
    )


def _has_every_record(connection: dict[str, Any]) -> bool:
    items = connection.get("edges") or connection.get("nodes") or []
    return parse_count(connection.get("totalCount")) == len(items)


def _find_connections(parent: dict[str, Any] | list[Any], path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each connection below `parent`, with its path, which has no list indexes."""
    # Most lists hold none, and searching their JSON is several times faster than visiting their values.
    if isinstance(parent, list) and not any(map(msgspec.json.encode(parent).__contains__, CONNECTION_KEYS)):
        return
    members = parent.items() if isinstance(parent, dict) else (("", item) for item in parent)
    for key, value in members:
        if type(value) is dict or type(value) is list:
            child_path = f"{path}.{key}" if key else path
            if isinstance(value, dict) and _is_connection(value):
                yield child_path, value
            yield from _find_connections(value, child_path)


def _extract_nodes(connection: dict[str, Any], page: Page) -> list[Any]:
    edges = connection.get("edges") or []
    has_edge_nodes = any(get_child(edge, "node") is not MISSING for edge in edges)
    if not {"edges", "nodes"} & connection.keys() or (
        edges and not has_edge_nodes and "nodes" not in connection
    ):
        raise PermanentError(f"The connection of {page.display_url} has neither `nodes` nor `edges.node`.")
    nodes: list[Any] = connection.get("nodes") or []
    if has_edge_nodes:
        nodes = [(edge or {}).get("node") for edge in edges]
    for node in nodes:
        if not isinstance(node, dict):
            raise PermanentError(f"A node of {page.display_url} is {describe_value(node)}, not an object.")
    # An edge may have fields of its own, such as a member's role.
    for node, edge in zip(nodes, edges, strict=False):
        fields = {name: value for name, value in (edge or {}).items() if name not in ("node", "cursor")}
        if fields and node.setdefault("edge", fields) is not fields:
            raise PermanentError(f"A node of {page.display_url} has a field `edge`. Give it an alias.")
    return nodes


def _get_error_code(error: Any) -> str:
    """Return the code of `error`. The specification defines none, so servers use various fields."""
    candidates = [get_child(get_child(error, "extensions"), "code")]
    candidates += [get_child(error, name) for name in ("type", "code", "message")]
    return re.sub(r"[\W_]", "", next((code for code in candidates if isinstance(code, str)), "").lower())


def _compute_restore_delay(page: Page) -> float:
    """Return the seconds until an API that reports query costs as Shopify does can afford the query."""
    cost, available, rate = values = [
        page.get_value(f"extensions.cost.{path}", required=False)
        for path in ("requestedQueryCost", "throttleStatus.currentlyAvailable", "throttleStatus.restoreRate")
    ]
    is_reported = all(isinstance(value, int | Decimal) for value in values) and rate > 0
    return float((cost - available) / rate) if is_reported else 0
