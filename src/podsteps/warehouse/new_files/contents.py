"""Listing a load's files, and reading each from a private copy, so that its hash is that of its rows."""

import gzip
import hashlib
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO, Any, cast

from podsteps.credentials import Connection
from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.option_syntax import format_option
from podsteps.sources.files.discovery import File, NoMatchingFileError, find_files
from podsteps.sources.files.formats import list_inputs
from podsteps.warehouse.request import Load

BLOCK_BYTES = 1 << 20


def list_files(load: Load) -> dict[str, File]:
    """Return the files of `load` by their identity and member pattern, and open none."""
    files: list[File] = []
    for source in list_inputs(load.data):
        if not isinstance(source, str | os.PathLike):
            raise PermanentError(
                f"{format_option('new_files')} needs a path, a glob or a URL, not a {type(source).__name__}."
            )
        with suppress(NoMatchingFileError):
            files += find_files(source, load.connection)
    for file in files:
        if file.version is None:
            raise PermanentError(
                f"{file.name} has no size and modification time, so {format_option('new_files')} cannot "
                "recognize it. Use regular files in a directory, in an object store or on an SFTP server."
            )
    return {
        f"{file.identity}#{file.member_pattern}" if file.member_pattern else file.identity: file
        for file in files
    }


def is_separate_file(listed_path: str, file: File, connection: Connection | None) -> bool:
    """Return True if `listed_path`, which this load did not list, cannot be an earlier name of `file`."""
    if listed_path == file.identity or listed_path.startswith(f"{file.identity}#"):
        return False  # The same archive, with another member pattern.
    if not file.is_written_in_place:
        return True  # An object gets a new modification time when it is renamed.
    if _get_server(listed_path) != _get_server(file.identity):
        return False
    try:
        return bool(find_files(listed_path, connection))
    except NotFoundError:
        return False


def _get_server(path: str) -> list[str]:
    return [] if path.startswith("/") else path.split("/")[:3]


@contextmanager
def copy_file(file: File) -> Iterator[File | None]:
    """Yield a copy of `file` that no writer can change, or None if one has resized it since the listing."""
    with TemporaryFile(buffering=0) as copy:

        def open_copy() -> IO[bytes]:
            copy.seek(0)
            return open(copy.fileno(), "rb", closefd=False)

        try:
            with file.open_raw() as source, open(copy.fileno(), "wb", closefd=False) as destination:
                shutil.copyfileobj(source, destination, BLOCK_BYTES)
        except OSError as error:
            raise PodstepsError(f"Cannot copy {file.name} to a temporary file: {error.strerror}.") from None
        is_changing = file.is_written_in_place and copy.tell() != file.size
        yield None if is_changing else replace(file, open_raw=open_copy, is_local=False)


def iter_contents(file: File) -> Iterator[tuple[str, File]]:
    """Yield `file`, or the selected members of an archive, each after its value of `_source_file`."""
    if not file.is_zip:
        yield file.identity, file
        return
    from podsteps.sources.files.archives import iter_members

    for member in iter_members(file):
        # An archive's only data file stands for the archive, also if a correction renames it.
        yield file.identity + (member.name.removeprefix(file.name) if file.member_pattern else ""), member


def compute_hash(file: File) -> str:
    """Hash the decompressed content, since compressing the same content again gives other bytes."""
    try:
        with file.open() as stream:
            return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise PermanentError(f"{file.name}: the gzip data is corrupt or truncated ({error}).") from None
