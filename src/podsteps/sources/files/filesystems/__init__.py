"""One module per type of file system, and `globbing` for all of them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems.base import FileSystem
from podsteps.sources.files.filesystems.local import LocalFileSystem

# Each module has `open_filesystem(authority, connection)` and `get_pattern(authority, path)`.
MODULES_BY_SCHEME = {
    "s3": "s3",
    "sftp": "sftp",
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "azure"),
}

type _FileSystemCache = dict[tuple[str, str, str], FileSystem]
_shared_filesystems: ContextVar[_FileSystemCache | None] = ContextVar("filesystems", default=None)


@contextmanager
def share_sessions() -> Iterator[None]:
    """Use one session for each server inside the block, and close the sessions when it ends.

    Outside such a block, a session is closed when its files are garbage-collected.
    """
    filesystems: _FileSystemCache = {}
    token = _shared_filesystems.set(filesystems)
    try:
        yield
    finally:
        _shared_filesystems.reset(token)
        for filesystem in filesystems.values():
            filesystem.close()


def open_location(location: str, connection: Connection | None) -> tuple[FileSystem, str]:
    """Return the file system of `location`, a path or a URL, and the path or glob within it."""
    scheme, delimiter, remainder = location.partition("://")
    if not delimiter:
        if connection:
            raise PermanentError(
                f"{location} is a local path, so it cannot be read with the connection {connection.name!r}. "
                "Use a URL, such as s3://BUCKET/PATH or sftp://HOST/PATH."
            )
        # `Path.expanduser` raises for a name such as ~old.csv.
        return LocalFileSystem(), str(Path(os.path.expanduser(location)))  # noqa: PTH111
    if not (module_name := MODULES_BY_SCHEME.get(scheme.lower())):
        raise PermanentError(
            f"Cannot read {scheme}:// URLs. The supported schemes are http, https, "
            f"{', '.join(MODULES_BY_SCHEME)}."
        )
    module = import_module(f"{__name__}.{module_name}")
    authority, _, path = remainder.partition("/")
    pattern = module.get_pattern(authority, path)
    filesystems = _shared_filesystems.get()
    if filesystems is None:
        filesystems = {}
    key = (module_name, authority, repr(connection and vars(connection)))
    if key not in filesystems:
        filesystems[key] = module.open_filesystem(authority, connection)
    return filesystems[key], pattern
