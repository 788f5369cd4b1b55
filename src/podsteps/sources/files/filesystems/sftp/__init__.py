"""`sftp://HOST/PATH`, with an Airflow `sftp` or `ssh` connection, or with the user's own SSH keys."""

from dataclasses import replace

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems.endpoints import parse_authority, parse_connection
from podsteps.sources.files.filesystems.sftp.filesystem import SftpFileSystem
from podsteps.sources.files.filesystems.sftp.host_keys import DEFAULT_PORT


def get_pattern(authority: str, path: str) -> str:
    """As for curl, the path is absolute unless it starts with `~/`, the directory of the login."""
    return path[2:] if path == "~" or path.startswith("~/") else f"/{path}"


def open_filesystem(authority: str, connection: Connection | None) -> SftpFileSystem:
    url = parse_authority(authority, "The sftp URL")
    endpoint = parse_connection(connection, "sftp", ("sftp", "ssh")) if connection else url
    if not endpoint.host:
        if connection:
            raise endpoint.create_error("it has no `host`.")
        raise PermanentError("The sftp URL has no host. Write sftp://HOST/PATH, or use a connection.")
    port = endpoint.port or DEFAULT_PORT
    if url.password not in ("", endpoint.password) or url.login not in ("", endpoint.login or url.login):
        raise endpoint.create_error("the URL has another login or password. Remove them from the URL.")
    if url.host not in ("", endpoint.host) or url.port not in (None, port):
        raise endpoint.create_error(
            f"it is for {endpoint.authority}, and cannot be used for {url.authority}."
        )
    login = endpoint.login or url.login
    return SftpFileSystem(replace(endpoint, login=login, port=None if port == DEFAULT_PORT else port))
