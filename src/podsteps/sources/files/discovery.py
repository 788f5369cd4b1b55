"""Finds and opens the files that a path, a glob or a URL refers to."""

import gzip
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property, partial
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, Any, cast
from zipfile import ZipExtFile

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems import MODULES_BY_SCHEME, open_location, share_sessions
from podsteps.sources.files.filesystems.base import Entry, FileSystem, RemoteFileSystem
from podsteps.sources.files.filesystems.globbing import NoMatchingFileError, find_entries

__all__ = ["File", "NoMatchingFileError", "find_files", "redact_source", "share_sessions"]

GZIP_MAGIC = b"\x1f\x8b"
ARCHIVE_MEMBER = re.compile(r"(.*?\.zip(?:\?[^#]*)?)#(.+)", re.IGNORECASE)
ABFS_CONTAINER = re.compile("abfss?://[a-z0-9-]+@", re.IGNORECASE)
# The second alternative is a password with an unescaped slash, as in a secret key of AWS.
USER_INFO = re.compile(r"://([^/]*|[^/:\[]*:(?!\d+/)[^@]*)@")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class File:
    """A file, with the attributes that listing it gives. Nothing is downloaded until it is opened."""

    name: str  # Without credentials, so it is safe to log and to store.
    open_raw: Callable[[], AbstractContextManager[IO[bytes]]]
    is_local: bool = False
    member_pattern: str = ""  # Selects files inside a zip archive.
    # The same for every pattern that matches the file. It has no credentials and no `member_pattern`.
    identity: str = ""
    # These three are None for an HTTP URL, a pipe and a member of an archive.
    size: int | None = None
    modified_at: datetime | None = None  # In UTC.
    version: str | None = None  # Opaque. It changes when the file is written.
    is_written_in_place: bool = False  # True if a reader can see the file before it is complete.

    @property
    def is_zip(self) -> bool:
        return self.suffix == "zip"

    @cached_property
    def suffix(self) -> str:
        return PurePosixPath(self.name.lower().removesuffix(".gz")).suffix.removeprefix(".")

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.open_raw())
            # An archive member is seekable, but only by decompressing it again from the start.
            can_seek = stream.seekable() and not isinstance(stream, ZipExtFile)
            # Detect gzip by content, since a web server may already have decompressed a .gz file.
            if cast(Any, stream).peek(2).startswith(GZIP_MAGIC):
                stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
                can_seek = False
            if seekable and not can_seek:
                source, stream = stream, stack.enter_context(TemporaryFile())
                shutil.copyfileobj(source, stream)
                stream.seek(0)
            yield stream


def find_files(source: str | os.PathLike[str], connection: Connection | None = None) -> list[File]:
    """Return the files that `source` refers to, sorted by name, without opening them.

    Find and read remote files inside `with share_sessions():`, which closes their sessions.

    Args:
        source: A path, a glob or a URL.
        connection: The credentials for a URL.

    Raises:
        NoMatchingFileError: `source` is a glob whose directory or bucket exists, but no file matches.
        NotFoundError: The file, or the directory or bucket of a glob, does not exist.
        PermanentError: `source` or `connection` is invalid, or access is denied.
        PodstepsError: A transient failure, such as a network error.
    """
    if not isinstance(connection, Connection | None):
        raise PermanentError(
            f"`connection` must be a Connection, not a {type(connection).__name__}. In a step, annotate a "
            "parameter with Connection, and pass its value."
        )
    location = os.fspath(source)
    if (match := ARCHIVE_MEMBER.fullmatch(location)) and not os.path.exists(location):  # noqa: PTH110
        return [replace(file, member_pattern=match[2]) for file in find_files(match[1], connection)]
    if location.lower().startswith(("http://", "https://")):
        from podsteps.sources.files.filesystems import http

        name = redact_source(location)
        open_url = partial(http.open_url, http.add_credentials(location, connection))
        return [File(name, open_url, identity=name)]
    filesystem, pattern = open_location(location, connection)
    resolve_directory = cache(filesystem.resolve_directory)
    files: dict[str, File] = {}
    for entry in find_entries(filesystem, pattern):
        directory, slash, name = entry.path.rpartition("/")
        file = _create_file(filesystem, entry, f"{resolve_directory(directory or slash).rstrip('/')}/{name}")
        files.setdefault(file.identity, file)  # A link to a directory gives a file a second path.
    return list(files.values())


def redact_source(source: str | os.PathLike[str]) -> str:
    """Return `source` without the user info, query and fragment of a URL, which may contain secrets."""
    location = _escape_path(source)
    scheme, delimiter, _ = location.lower().partition("://")
    if not delimiter:
        return location
    if scheme not in MODULES_BY_SCHEME:
        return re.split("[?#]", re.sub("://[^/?#]*@", "://", location, count=1))[0]
    # Here `?` is a wildcard, `#` selects members of an archive, and abfs has a container before the `@`.
    if not ABFS_CONTAINER.match(location):
        location = USER_INFO.sub("://", location, count=1)
    return re.sub(r"\?(.*&)?sig=.*", "", location)


def _create_file(filesystem: FileSystem, entry: Entry, resolved_path: str) -> File:
    is_remote = isinstance(filesystem, RemoteFileSystem)
    is_regular = entry.size is not None
    modified_ns = entry.modified_ns
    return File(
        _escape_path(filesystem.format_path(entry.path) if is_remote else entry.path),
        partial(filesystem.open_file, entry),
        is_local=is_regular and not is_remote,
        identity=_escape_path(filesystem.format_path(resolved_path) if is_remote else resolved_path),
        size=entry.size,
        modified_at=None if modified_ns is None else EPOCH + timedelta(microseconds=modified_ns // 1000),
        version=None if modified_ns is None else str(modified_ns),
        is_written_in_place=is_regular and filesystem.is_written_in_place,
    )


def _escape_path(path: str | os.PathLike[str]) -> str:
    """Return `path` with an escape sequence for each byte that is not valid UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
