"""OAuth 2.0 access tokens. oauthlib builds and parses the messages, and `Session` sends them."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from io import BytesIO
from math import inf
from threading import Lock
from time import monotonic
from typing import Any, Literal
from urllib.parse import quote_plus

from podsteps.credentials import Secret
from podsteps.errors import PermanentError
from podsteps.sources.http.auth import Auth, Basic, Credentials
from podsteps.sources.http.request import Request
from podsteps.sources.http.retries import DEFAULT_RETRIES, call_with_retries
from podsteps.sources.http.session import DEFAULT_TIMEOUT, SUCCESS_STATUSES, Session
from podsteps.sources.http.urls import get_origin, parse_url

# A token is renewed this long before it expires, or after nine tenths of a short lifetime.
RENEWAL_MARGIN_SECONDS = 30
TOKEN = re.compile(r"[!-~]+")

log = logging.getLogger(__name__)


class OAuth2(Auth):
    """Sends an access token, which it obtains when first needed, and renews once for all threads.

    Args:
        token_url: The token endpoint of the authorization server.
        client_id: The client's identifier.
        client_secret: The client's secret. A public client has none, and needs `refresh_token`.
        refresh_token: Selects the refresh token grant. The default is the client credentials grant.
        scope: The scopes to request, as a list or separated by spaces.
        audience: The API for which the token is requested, where the server requires it.
        client_auth: Whether the client authenticates with the "basic" scheme or in the request's "body".
        on_refresh_token: Called with each refresh token that replaces the current one, to store it for the
            next run. Without it, a replacement is used by this object only, and a warning is logged.

    Raises:
        PermanentError: `token_url` or `client_auth` is invalid, or a credential is missing.
    """

    def __init__(
        self,
        token_url: str,
        client_id: str,
        client_secret: str | None = None,
        *,
        refresh_token: str | None = None,
        scope: str | Sequence[str] | None = None,
        audience: str | None = None,
        client_auth: Literal["basic", "body"] = "basic",
        on_refresh_token: Callable[[Secret], object] | None = None,
    ) -> None:
        if not client_id or refresh_token == "" or not (client_secret or refresh_token):
            raise PermanentError(
                "OAuth2 needs `client_id`, and `client_secret` or `refresh_token`, not empty."
            )
        if client_auth not in ("basic", "body"):
            raise PermanentError(f'`client_auth` is {client_auth!r}. Pass "basic" or "body".')
        super().__init__(client_secret or refresh_token or "")
        self._token_url = parse_url(token_url, "`token_url`")
        self._fields = {
            "scope": scope if isinstance(scope, str | None) else list(scope),
            "audience": audience,
        }
        self._client_auth = None
        if client_secret and client_auth == "basic":
            # RFC 6749, section 2.3.1, requires both values to be form-encoded first.
            self._client_auth = Basic(quote_plus(client_id), quote_plus(client_secret))
        else:
            self._fields |= {"client_id": client_id, "client_secret": client_secret or None}
        self._refresh_token, self._on_refresh_token = refresh_token, on_refresh_token
        self._secrets = list(filter(None, [client_secret, refresh_token]))
        self._authorization, self._renew_at = "", -inf
        self._failure: str | None = None
        self._has_warned = False
        self._lock = Lock()

    def get_headers(self) -> Mapping[str, str]:
        with self._lock:
            # Rejected credentials are sent only once, since repeated failures can lock an account.
            if not self._failure and monotonic() >= self._renew_at:
                try:
                    self._renew_token()
                except PermanentError as error:
                    self._failure = f"OAuth2 obtained no access token. {error}{self._get_hint(str(error))}"
            if self._failure:
                raise PermanentError(self._failure)
            return {"Authorization": self._authorization}

    def list_secrets(self) -> list[str]:
        return list(self._secrets)

    def discard_token(self, authorization: str) -> bool:
        with self._lock:
            if authorization == self._authorization:  # Otherwise another thread has renewed it already.
                self._renew_at = -inf
        return True

    def _renew_token(self) -> None:
        token = self._request_token()
        access_token, refresh_token = token["access_token"], token.get("refresh_token")
        self._secrets += [value for value in (access_token, refresh_token) if isinstance(value, str)]
        if self._refresh_token and refresh_token and refresh_token != self._refresh_token:
            self._replace_refresh_token(Secret(refresh_token))
        if not (isinstance(access_token, str) and TOKEN.fullmatch(access_token)):
            raise PermanentError("The `access_token` of the response is not printable ASCII.")
        lifetime = token.get("expires_in", inf)
        self._authorization = f"Bearer {access_token}"
        self._renew_at = monotonic() + lifetime - min(RENEWAL_MARGIN_SECONDS, lifetime / 10)

    def _request_token(self) -> Mapping[str, Any]:
        from oauthlib.oauth2 import OAuth2Error
        from oauthlib.oauth2.rfc6749.parameters import parse_token_response, prepare_token_request

        fields: dict[str, Any] = self._fields | {"refresh_token": self._refresh_token}
        form = prepare_token_request(
            "refresh_token" if self._refresh_token else "client_credentials", **fields
        )
        display_url = f"The token endpoint at {get_origin(self._token_url)}"
        request = Request(self._token_url, display_url, form.encode(), tuple(self._secrets))
        credentials = Credentials(self._token_url, self._client_auth, {"Accept": "application/json"})

        def fetch_body() -> str:
            body = BytesIO()
            session.send_request(request, body.write, (*SUCCESS_STATUSES, 201))
            return body.getvalue().decode(errors="replace")

        with closing(Session(credentials, DEFAULT_TIMEOUT)) as session:
            text = call_with_retries(fetch_body, DEFAULT_RETRIES)
        # The response is never quoted whole: it may hold a token that is not yet known as a secret.
        try:
            return parse_token_response(text)
        except OAuth2Error as error:
            reason = session.quote_text(f"{error.error} {error.description}", request)
        except ValueError, TypeError, AttributeError, OverflowError:
            reason = "it is not a token response"
        raise PermanentError(f"{display_url} returned no valid token: {reason}")

    def _replace_refresh_token(self, refresh_token: Secret) -> None:
        self._refresh_token = refresh_token
        if self._on_refresh_token:
            self._on_refresh_token(refresh_token)
        elif not self._has_warned:
            self._has_warned = True
            log.warning(
                "The token endpoint at %s replaced the refresh token, and the new one is not stored. If the "
                "server revokes the old one, the next run will fail. Store it with `on_refresh_token`.",
                get_origin(self._token_url),
            )

    def _get_hint(self, message: str) -> str:
        if self._refresh_token and "invalid_grant" in message:
            return (
                " The refresh token has expired, was revoked, or was replaced in an earlier run. Issue a new "
                "one, and store its replacements with `on_refresh_token`."
            )
        if self._client_auth and "invalid_client" in message:
            return ' If the client\'s id and secret are correct, pass client_auth="body".'
        return ""
