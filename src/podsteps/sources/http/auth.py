"""Authentication schemes, and the rule that credentials are sent only to their own origin."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, unquote_plus

import httpx

from podsteps.credentials import find_named_secrets
from podsteps.errors import PermanentError
from podsteps.sources.http.request import Request
from podsteps.sources.http.urls import add_missing_params, get_origin, is_same_origin

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"([!-~]+([ \t]+[!-~]+)*)?")

SCHEME = re.compile(r"^[A-Za-z-]+ +(?=\S+$)")
COOKIE_VALUE = re.compile(r"=([^=;]+)")
# These hold no key, and an error message is of little use without them.
PUBLIC_HEADERS = ("accept", "content-type", "user-agent")
PUBLIC_PATH_SEGMENT = re.compile(r"api|rest|json|graphql|v[0-9]{1,2}")


class Auth:
    """A secret, and the headers or query parameters that carry it."""

    login = ""  # Masked in a quoted response, since some APIs take their key as the login.

    def __init__(
        self, secret: str, headers: Mapping[str, str] | None = None, params: Mapping[str, str] | None = None
    ) -> None:
        if not secret:
            raise PermanentError(f"The credential passed to {type(self).__name__} is empty.")
        self.secret, self.headers, self.params = secret, headers or {}, params or {}

    def get_headers(self) -> Mapping[str, str]:
        """Return the headers for the next request."""
        return self.headers

    def list_secrets(self) -> list[str]:
        return [self.secret, *map(_strip_scheme, self.headers.values())]

    def discard_token(self, authorization: str) -> bool:
        """Handle the rejection of the header value `authorization`. Return True if a new one will be sent."""
        return False


class Bearer(Auth):
    """Sends the header `Authorization: Bearer ...`.

    Args:
        token: The access token.

    Raises:
        PermanentError: `token` is empty.
    """

    def __init__(self, token: str) -> None:
        super().__init__(token, headers={"Authorization": f"Bearer {token}"})


class Basic(Auth):
    """Sends the header `Authorization: Basic ...`.

    Args:
        login: The user name, or an API key that takes its role.
        password: The password, which may be empty.

    Raises:
        PermanentError: Both `login` and `password` are empty.
    """

    def __init__(self, login: str, password: str) -> None:
        encoded = b64encode(f"{login}:{password}".encode()).decode()
        super().__init__(password or login, headers={"Authorization": f"Basic {encoded}"})
        self.login = login


class HeaderKey(Auth):
    """Sends an API key in a header.

    Args:
        name: The name of the header, such as `X-Api-Key`.
        key: The API key.

    Raises:
        PermanentError: `key` is empty.
    """

    def __init__(self, name: str, key: str) -> None:
        super().__init__(key, headers={name: key})


class QueryKey(Auth):
    """Sends an API key in a query parameter.

    Args:
        name: The name of the parameter, such as `api_key`.
        key: The API key.

    Raises:
        PermanentError: `key` is empty.
    """

    def __init__(self, name: str, key: str) -> None:
        super().__init__(key, params={name: key})


class Credentials:
    """What is sent only to the origin of `base_url`. That includes every header, as any may hold a key."""

    def __init__(
        self,
        base_url: httpx.URL,
        auth: Auth | None = None,
        headers: Mapping[str, str] | None = None,
        params: httpx.QueryParams | None = None,
        secrets: Iterable[str] = (),
    ) -> None:
        if not auth and base_url.userinfo:
            auth = Basic(base_url.username, base_url.password)
        self._base_url, self._auth, self._headers = base_url, auth, dict(headers or {})
        self._params = httpx.QueryParams(params).merge(auth.params if auth else {})
        self._secrets = {*secrets, *map(_strip_scheme, find_named_secrets(self._headers))}
        for name, value in [*self._headers.items(), *(auth.headers.items() if auth else ())]:
            if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value)):
                raise PermanentError(
                    f"The header {name.partition(':')[0]!r} must be printable ASCII, "
                    "with no line break, and no whitespace at either end."
                )

    def build_request(self, request: Request, default_headers: Mapping[str, str]) -> httpx.Request:
        """Return the request to send, with the credentials only if it has their origin."""
        url = request.url.copy_with(userinfo=b"") if request.url.userinfo else request.url
        content, content_headers = request.encode_body()
        headers = {**default_headers, **content_headers}
        if is_same_origin(url, self._base_url):
            url = add_missing_params(url, self._params)
            headers |= {**self._headers, **(self._auth.get_headers() if self._auth else {})}
        elif content is not None or _has_secret(url, [*self._list_secrets(), *request.secrets]):
            carrier = "by a URL" if content is None else "with a request body"
            raise PermanentError(
                f"{request.display_url} leads to {get_origin(url)} {carrier} that may hold a credential, so "
                "it was not followed. If the service has moved there, use its new URL."
            )
        # Names are case-insensitive, and the last one wins.
        unique_headers = {name.lower(): (name, value) for name, value in headers.items()}
        method = "GET" if content is None else "POST"
        return httpx.Request(method, url, headers=list(unique_headers.values()), content=content)

    def discard_rejected_token(self, response: httpx.Response) -> bool:
        """Return True if `response` rejects an access token, and the next request will have a new one."""
        if response.status_code != httpx.codes.UNAUTHORIZED or not self._auth:
            return False
        authorization = response.request.headers.get("Authorization")
        return bool(authorization) and self._auth.discard_token(authorization)

    def list_masked_values(self) -> list[str]:
        """Return the values that a quoted response must not show."""
        secrets = [secret for secret in self._list_secrets() if not PUBLIC_PATH_SEGMENT.fullmatch(secret)]
        headers = [value for name, value in self._headers.items() if name.lower() not in PUBLIC_HEADERS]
        login = self._auth.login if self._auth else ""
        # A server may echo a key without its scheme, or one of several cookies.
        cookies = [cookie for value in headers for cookie in COOKIE_VALUE.findall(value)]
        params = [value for _, value in self._base_url.params.multi_items()]
        return [*secrets, *map(_strip_scheme, headers), *cookies, *params, login]

    def _list_secrets(self) -> list[str]:
        return [*self._secrets, *(self._auth.list_secrets() if self._auth else ())]


def _strip_scheme(header_value: str) -> str:
    return SCHEME.sub("", header_value)


def _has_secret(url: httpx.URL, secrets: Iterable[str]) -> bool:
    """Return True if `url` contains a secret. A redirect often copies the request's path and query."""
    target = url.raw_path.decode()
    decoded = f"{unquote(target)} {unquote_plus(target)} {unquote(unquote(target))}"
    return any(re.search(rf"(?<![^\W_]){re.escape(s)}(?![^\W_])", decoded) for s in secrets if s)
