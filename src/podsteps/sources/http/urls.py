"""Parses and compares URLs, any of which may contain a secret."""

from contextlib import suppress

import httpx

from podsteps.errors import PermanentError


def parse_url(text: str, description: str, *, relative_to: httpx.URL | None = None) -> httpx.URL:
    """Return the URL in `text`. An error refers to it by `description`, and quotes no part of it."""
    with suppress(httpx.InvalidURL, ValueError):
        url = relative_to.join(text) if relative_to else httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 80) < 2**16:
            return url
    raise PermanentError(f"{description} is not a valid http:// or https:// URL.")


def get_origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def is_same_origin(url: httpx.URL, base_url: httpx.URL) -> bool:
    """Return True if `url` has the origin of `base_url`, or is its upgrade to HTTPS."""
    return url.netloc == base_url.netloc and url.scheme in (base_url.scheme, "https")


def add_missing_params(url: httpx.URL, params: httpx.QueryParams) -> httpx.URL:
    """Add the `params` that `url` lacks. Its own query is not re-encoded, since it may be signed."""
    missing = [pair for pair in params.multi_items() if pair[0] not in url.params]
    if not missing:
        return url
    return url.copy_with(
        query=b"&".join(filter(None, [url.query, str(httpx.QueryParams(tuple(missing))).encode()]))
    )
