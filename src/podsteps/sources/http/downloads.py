"""Downloads a URL to a file atomically."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from podsteps.credentials import find_named_secrets
from podsteps.sources.http.auth import Credentials
from podsteps.sources.http.request import Request
from podsteps.sources.http.retries import DEFAULT_RETRIES, TransientError, call_with_retries
from podsteps.sources.http.session import DEFAULT_TIMEOUT, Session
from podsteps.sources.http.urls import get_origin, parse_url


def download(
    url: str, path: Path, *, timeout: float = DEFAULT_TIMEOUT, retries: int = DEFAULT_RETRIES
) -> None:
    """Stream the body of `url` to the file `path`.

    Args:
        url: An http:// or https:// URL. A login in it is sent as basic authentication.
        path: The file to create or replace, in an existing directory. After an error it is unchanged.
        timeout: The seconds after which an attempt fails unless its response has ended or grown by 1 MiB.
        retries: How often the download is restarted after a transient error.

    Raises:
        NotFoundError: The status is 404 or 410.
        PermanentError: `url` is invalid, or the server rejects the request.
        PodstepsError: A transient error persists after the retries.
    """
    with TemporaryDirectory(dir=path.parent, prefix=".download-") as directory:
        temporary_path = Path(directory, "partial")
        with temporary_path.open("wb") as file:
            download_into(url, file, timeout=timeout, retries=retries)
        temporary_path.replace(path)


def download_into(
    url: str, file: IO[bytes], *, timeout: float = DEFAULT_TIMEOUT, retries: int = DEFAULT_RETRIES
) -> None:
    """Replace the content of the open `file` with the body of `url`."""
    source = parse_url(url, "The URL to download")
    display_url = get_origin(source) + source.path
    request = Request(source, display_url, secrets=tuple(find_named_secrets(source.params)))
    session = Session(Credentials(source), timeout)

    def fetch_body() -> bool:
        """Write the body to `file`, and return True if the response had a length or chunked framing."""
        file.seek(0)
        file.truncate()
        headers = session.send_request(request, file.write).headers
        return "Content-Length" in headers or "Transfer-Encoding" in headers

    def fetch_complete_body() -> None:
        if not fetch_body():
            # If only a closed connection ends the body, detecting truncation takes a second copy.
            size = file.tell()
            if not fetch_body() and file.tell() != size:
                raise TransientError(
                    f"{display_url} sends no Content-Length, and one of two responses was truncated."
                )

    with closing(session):
        call_with_retries(fetch_complete_body, retries)
