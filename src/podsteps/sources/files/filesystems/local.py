"""The local file system. Unlike `pyarrow.fs`, `os` handles pipes, symbolic links and undecodable names."""

# pathlib is several times slower for each entry.
# ruff: noqa: PTH100, PTH116, PTH118, PTH123, PTH208

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems.base import Entry, FileSystem, NamePredicate

MISSING_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)


class LocalFileSystem(FileSystem):
    def get_entry(self, path: str) -> Entry | None:
        with self._translate_errors(path):
            status = os.lstat(path)
            if is_link := stat.S_ISLNK(status.st_mode):
                with suppress(OSError):  # A broken link fails when it is opened.
                    status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                return Entry(path, False, status.st_size, status.st_mtime_ns, is_link)
            return Entry(path, stat.S_ISDIR(status.st_mode), is_link=is_link)
        return None

    def list_directory(self, path: str, is_selected: NamePredicate) -> list[Entry]:
        with self._translate_errors(path):
            prefix = os.path.join(path, "")
            names = filter(is_selected, os.listdir(path or "."))
            return [entry for name in names if (entry := self.get_entry(prefix + name))]
        return []

    def open_file(self, entry: Entry) -> IO[bytes]:
        try:
            return open(entry.path, "rb")
        except OSError as error:
            raise PermanentError(f"Cannot open {entry.path}: {error.strerror}.") from None

    def resolve_directory(self, path: str) -> str:
        return os.path.realpath(path)

    def format_path(self, path: str) -> str:
        return os.path.abspath(path)

    @contextmanager
    def _translate_errors(self, path: str) -> Iterator[None]:
        """Suppress the error for a missing `path`, and raise any other as a PermanentError."""
        try:
            yield
        except ValueError:
            raise PermanentError(f"Cannot read {path!r}: it is not a valid path.") from None
        except OSError as error:
            if error.errno not in MISSING_ERRNOS:
                raise PermanentError(f"Cannot read {self.format_path(path)}: {error.strerror}.") from None
