"""The files of an SFTP server, over one session."""

import os
import posixpath
import stat
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.files.filesystems.base import Entry, NamePredicate, RemoteFileSystem
from podsteps.sources.files.filesystems.endpoints import Endpoint
from podsteps.sources.files.filesystems.sftp.pipelining import copy_bytes, list_attributes
from podsteps.sources.files.filesystems.sftp.session import open_session


class SftpFileSystem(RemoteFileSystem):
    """A relative path starts at the directory of the login."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._ssh = paramiko.SSHClient()
        self._client: paramiko.SFTPClient | None = None
        weakref.finalize(self, self._ssh.close)

    def close(self) -> None:
        self._client = None
        self._ssh.close()

    def format_path(self, path: str) -> str:
        return f"sftp://{self._endpoint.authority}{'' if path.startswith('/') else '/~/'}{path}"

    def get_entry(self, path: str) -> Entry | None:
        # Servers on Windows and on object stores report other errors for a name that has a wildcard.
        missing_error = OSError if "*" in posixpath.basename(path) else FileNotFoundError
        with self._use_session(path) as client, suppress(missing_error):
            return _create_entry(path, client.stat(_encode_path(path)))
        return None

    def list_directory(self, path: str, is_selected: NamePredicate) -> list[Entry]:
        with self._use_session(path) as client:
            try:
                listing = list_attributes(client, _encode_path(path))
            except FileNotFoundError:
                return []
            if not listing:
                # OpenSSH lists a directory without execute permission as empty. This raises for it.
                with suppress(FileNotFoundError):
                    client.stat(_encode_path(posixpath.join(path, ".")))
            entries = []
            for name in filter(is_selected, listing):
                entry_path, attributes = posixpath.join(path, name), listing[name]
                if is_link := stat.S_ISLNK(attributes.st_mode or 0):
                    with suppress(FileNotFoundError):  # A broken link fails when it is opened.
                        attributes = client.stat(_encode_path(entry_path))
                entries.append(_create_entry(entry_path, attributes, is_link))
            return entries

    def resolve_directory(self, path: str) -> str:
        with self._use_session(path) as client:
            return client.normalize(_encode_path(path))

    def download_file(self, entry: Entry, destination: IO[bytes]) -> None:
        with self._use_session(entry.path) as client:
            file = client.open(_encode_path(entry.path), "rb")
            before = file.stat()
            if before.st_size is None:
                raise PermanentError(f"The server reports no size for {self.format_path(entry.path)}.")
            copy_bytes(file, before.st_size, destination)
            after = file.stat()
            file.close()  # After an error the session is closed instead, since this could wait again.
        is_unchanged = (before.st_size, before.st_mtime) == (after.st_size, after.st_mtime)
        if not is_unchanged or entry.size not in (None, before.st_size):
            raise PodstepsError(f"{self.format_path(entry.path)} changed while it was being read.")

    @contextmanager
    def _use_session(self, path: str) -> Iterator[paramiko.SFTPClient]:
        """Yield the client, connected again if the server has closed it. Translate errors for `path`."""
        try:
            if not self._client or self._client.sock.closed:
                self.close()
                self._client = open_session(self._ssh, self._endpoint)
            yield self._client
        except (OSError, EOFError, UnicodeError, paramiko.SSHException, paramiko.SFTPError) as error:
            self.close()
            is_permanent = isinstance(error, PermissionError | UnicodeError | IncompatiblePeer)
            error_class = PermanentError if is_permanent else PodstepsError
            raise error_class(f"Cannot read {self.format_path(path)}: {_describe_error(error)}.") from None
        except BaseException:
            self.close()
            raise


def _encode_path(path: str) -> bytes:
    """A file name on the server need not be valid UTF-8."""
    return os.fsencode(path or ".")


def _create_entry(path: str, attributes: paramiko.SFTPAttributes, is_link: bool = False) -> Entry:
    file_type = stat.S_IFMT(attributes.st_mode or 0) or stat.S_IFREG  # Every attribute is optional.
    if file_type != stat.S_IFREG:
        return Entry(path, file_type == stat.S_IFDIR, is_link=is_link)
    modified_ns = None if attributes.st_mtime is None else attributes.st_mtime * 10**9
    return Entry(path, False, attributes.st_size, modified_ns, is_link)


def _describe_error(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "the server did not respond within the timeout"
    if isinstance(error, EOFError):
        return "the connection or the file ended prematurely"
    if isinstance(error, UnicodeError):
        return "the name of a directory or of the host cannot be encoded"
    return str(getattr(error, "strerror", None) or error).rstrip(".: ")
