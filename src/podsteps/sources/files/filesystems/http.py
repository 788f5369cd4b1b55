"""A single file at an `http://` or `https://` URL, which cannot be listed."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.sources.http.downloads import download_into
from podsteps.sources.http.urls import get_origin, is_same_origin, parse_url


@contextmanager
def open_url(url: str) -> Iterator[IO[bytes]]:
    with TemporaryFile() as temporary_file:
        download_into(url, temporary_file)
        temporary_file.seek(0)
        yield temporary_file


def add_credentials(location: str, connection: Connection | None) -> str:
    """Return the URL `location` with the login of `connection`, which must have the same origin."""
    if connection is None:
        return location
    description = f"connection {connection.name!r}"
    url = parse_url(location, "The URL to download")
    base_url = parse_url(connection.url, f"The URL of the {description}")
    if not is_same_origin(url, base_url):
        raise PermanentError(
            f"The {description} is for {get_origin(base_url)}, so it cannot be used for {get_origin(url)}."
        )
    login, password = connection.login or base_url.username, connection.password or base_url.password
    if not (login or password):
        raise PermanentError(f"The {description} has no login or password for basic authentication.")
    # httpx would leave a % unescaped.
    return str(url.copy_with(username=quote(login, safe=""), password=quote(password, safe="")))
