"""Reads an API from JSON options, as the built-in step `read_api` does. Credentials are in the connection."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import msgspec

from podsteps.credentials import Connection
from podsteps.errors import PermanentError, unknown
from podsteps.sources.http.api import Api
from podsteps.sources.http.auth import Auth, Basic, Bearer, HeaderKey, QueryKey
from podsteps.sources.http.oauth import OAuth2
from podsteps.sources.http.paging import Cursor, LinkHeader, NextUrl, Offset, PageNumber
from podsteps.sources.http.parents import PLACEHOLDER
from podsteps.sources.http.urls import parse_url

# Narrower than the names that are masked: `sort_key` and `page_token` are legitimate arguments.
CREDENTIAL_NAME = re.compile(
    r"(^token|authorization|cookie|password|secret|(api|subscription).?key"
    r"|(access|api|auth|private|refresh).?token)$",
    re.IGNORECASE,
)
CLIENT_OPTIONS = ("timeout", "retries", "rate_limit", "concurrency")


@dataclasses.dataclass
class BasicOptions:
    def create_auth(self, connection: Connection) -> Auth:
        return Basic(connection.login or "", connection.password or "")


@dataclasses.dataclass
class BearerOptions:
    def create_auth(self, connection: Connection) -> Auth:
        return Bearer(_get_password(connection))


@dataclasses.dataclass
class HeaderKeyOptions:
    name: str

    def create_auth(self, connection: Connection) -> Auth:
        return HeaderKey(self.name, _get_password(connection))


@dataclasses.dataclass
class QueryKeyOptions:
    name: str

    def create_auth(self, connection: Connection) -> Auth:
        return QueryKey(self.name, _get_password(connection))


@dataclasses.dataclass
class OAuth2Options:
    token_url: str | None = None
    scope: str | list[str] | None = None
    audience: str | None = None
    client_auth: Literal["basic", "body"] = "basic"

    def create_auth(self, connection: Connection) -> Auth:
        token_url = self.token_url or connection.extra.get("token_url")
        refresh_token = connection.extra.get("refresh_token")
        if not token_url:
            raise PermanentError(f"Set `token_url` in `auth`, or in the extras of {connection.name!r}.")
        if not (connection.login and (connection.password or refresh_token)):
            raise PermanentError(
                f"The connection {connection.name!r} needs the client's id as its login, and the client's "
                "secret as its password or the extra `refresh_token`."
            )
        base_url = parse_url(connection.url, f"The URL of the connection {connection.name!r}")
        return OAuth2(
            str(parse_url(token_url, "`token_url`", relative_to=base_url)),
            connection.login,
            connection.password,
            refresh_token=refresh_token,
            scope=self.scope,
            audience=self.audience,
            client_auth=self.client_auth,
        )


AUTH_TYPES = {
    "basic": BasicOptions,
    "bearer": BearerOptions,
    "header_key": HeaderKeyOptions,
    "query_key": QueryKeyOptions,
    "oauth2": OAuth2Options,
}
PAGING_TYPES = {
    "page_number": PageNumber,
    "offset": Offset,
    "cursor": Cursor,
    "next_url": NextUrl,
    "link_header": LinkHeader,
}


def read_api(connection: Connection, path: str = "", **options: Any) -> Iterator[Any]:
    """Return the records of an API that JSON values describe.

    Args:
        connection: The base URL and the credentials. Its extra `headers` is sent with each request.
        path: The endpoint, relative to the base URL.
        **options: The arguments of `Api`, and of `Api.records` or, with a query in `graphql`, of
            `Api.graphql`. `auth` and `paging` are a type's name, or a mapping of `type` and its arguments.
            None selects an option's default.

    Returns:
        An iterator over the records, which requests the pages as they are needed.

    Raises:
        PermanentError: An option is invalid or holds a credential, or as for `Api.records`.
        PodstepsError: As for `Api.records`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    for name in ("auth", "headers", "params", "body", "variables"):
        _reject_credentials(options.get(name), name)
    _reject_credentials(dict.fromkeys(re.findall(r"[?&]([^=&]+)=", path), ""), "path")
    if "for_each" not in options:
        _reject_placeholders(path, options)
    auth = None
    if "auth" in options:
        auth = _convert_option("auth", options.pop("auth"), AUTH_TYPES).create_auth(connection)
    if "paging" in options:
        options["paging"] = _convert_option("paging", options["paging"], PAGING_TYPES)
    try:
        headers = msgspec.convert(connection.extra.get("headers", {}), dict[str, str])
    except msgspec.ValidationError:
        raise PermanentError(f"The extra `headers` of {connection.name!r} must map names to text.") from None
    headers |= options.pop("headers", {})
    api = Api(connection, auth, headers, **{n: options.pop(n) for n in CLIENT_OPTIONS if n in options})
    if "graphql" not in options:
        _reject_options(options, ("variables", "cursor_variable"), "applies only with `graphql`")
        return api.records(path, **options)
    _reject_options(options, ("body", "nothing"), "does not apply with `graphql`")
    if not options.get("at"):
        raise PermanentError('`graphql` needs the path of the records, such as at="data.orders".')
    return api.graphql(options.pop("graphql"), path=path, **options)


def _convert_option(option: str, value: str | Mapping[str, Any], classes: Mapping[str, type]) -> Any:
    arguments = {"type": value} if isinstance(value, str) else dict(value)
    if "type" not in arguments:
        raise PermanentError(f"`{option}` needs a `type`: {', '.join(classes)}.")
    if (type_name := str(arguments.pop("type"))) not in classes:
        # The value is not quoted for `auth`, where it may be a key that was passed by mistake.
        raise PermanentError(f"The `type` of `{option}` must be one of: {', '.join(classes)}.")
    names = [field.name for field in dataclasses.fields(classes[type_name])]
    for name in arguments.keys() - names:
        hint = " Credentials belong in the connection." if option == "auth" else ""
        raise PermanentError(f"`{option}` of the type {type_name}: {unknown('argument', name, names)}{hint}")
    try:
        # Not strict, because a template always renders a string.
        return msgspec.convert(arguments, classes[type_name], strict=False)
    except msgspec.ValidationError as error:
        raise PermanentError(f"`{option}` of the type {type_name}: {error}.") from None


def _reject_credentials(value: Any, option: str) -> None:
    members = (
        value.items() if isinstance(value, Mapping) else enumerate(value) if isinstance(value, list) else ()
    )
    for name, member in members:
        if isinstance(member, str) and CREDENTIAL_NAME.search(str(name)):
            raise PermanentError(
                f"{name!r} in `{option}` is a credential, and Airflow shows a step's arguments. Store it as "
                "the connection's password and set `auth`, or store it in the connection's extra `headers`."
            )
        _reject_credentials(member, option)


def _reject_placeholders(path: str, options: Mapping[str, Any]) -> None:
    """Refuse to send `{id}` verbatim, as when the task that provides `for_each` returned None."""
    groups = [options.get(name) for name in ("params", "body", "variables")]
    values = [value for group in groups if isinstance(group, Mapping) for value in group.values()]
    for match in filter(None, [PLACEHOLDER.search(path), *(PLACEHOLDER.fullmatch(str(v)) for v in values)]):
        raise PermanentError(f"The request has the placeholder {match[0]}, and `for_each` is not set.")


def _reject_options(options: Mapping[str, Any], names: Iterable[str], reason: str) -> None:
    for name in options.keys() & names:
        raise PermanentError(f"`{name}` {reason}.")


def _get_password(connection: Connection) -> str:
    if not connection.password:
        raise PermanentError(f"The connection {connection.name!r} needs the key or token as its password.")
    return connection.password
