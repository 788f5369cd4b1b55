"""What S3, Google Cloud Storage and Azure have in common, on `pyarrow.fs`."""

import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

import pyarrow as pa
from pyarrow import fs

from podsteps.errors import PermanentError, PodstepsError
from podsteps.redaction import Redactor
from podsteps.sources.files.filesystems.base import DirectoryTree, Entry, NamePredicate, RemoteFileSystem

REQUEST_BYTES = 16 << 20
# Modification times are in whole seconds. The remainder allows for clock skew.
MIN_OBJECT_AGE = 1.25
# pyarrow reports these only in the message: S3's error codes, and Azure's statuses.
PERMANENT_ERROR = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT|ExpiredToken|InvalidToken|configured region is"
    r"|Azure Error: \[\w*\] 40[13]"
)


class ObjectStore(RemoteFileSystem):
    """A path is `BUCKET/KEY`."""

    is_written_in_place = False

    def __init__(
        self, scheme: str, create_client: Callable[[], fs.FileSystem], secrets: Iterable[str] = ()
    ) -> None:
        self._scheme = scheme
        self._redactor = Redactor(secrets)
        with self._translate_errors(""):
            self._client = create_client()

    def format_path(self, path: str) -> str:
        return f"{self._scheme}://{path}"

    def get_entry(self, path: str) -> Entry | None:
        with self._translate_errors(path):
            info = self._client.get_file_info(path)
        return None if info.type == fs.FileType.NotFound else _create_entry(info)

    def list_directory(self, path: str, is_selected: NamePredicate) -> list[Entry]:
        entries = self._list_entries(path, recursive=False)
        return [entry for entry in entries if is_selected(entry.path.rpartition("/")[2])]

    def prefetch_subtrees(self, directories: list[str]) -> DirectoryTree:
        entries = (entry for path in directories for entry in self._list_entries(path, recursive=True))
        return _MemoryTree(entry for entry in entries if not entry.is_directory)

    def find_missing_directory(self, path: str) -> str | None:
        # A prefix exists only while it has objects, so only the bucket can be checked.
        bucket = path.partition("/")[0]
        with suppress(PermanentError):  # A policy may allow listing a prefix, but not its bucket.
            if bucket and not self.get_entry(bucket):
                return bucket
        return None

    def download_file(self, entry: Entry, destination: IO[bytes]) -> None:
        # An overwrite within the same second keeps the modification time, which is the file's version.
        # After that second, the content is the last one that has this version.
        age = time.time() - (entry.modified_ns or 0) / 1e9
        if abs(age) < MIN_OBJECT_AGE:
            time.sleep(MIN_OBJECT_AGE - age)
        with (
            self._translate_errors(entry.path),
            self._client.open_input_stream(entry.path, compression=None, buffer_size=REQUEST_BYTES) as remote,
        ):
            shutil.copyfileobj(remote, destination, 1 << 20)
        size = destination.tell()
        # The ranges of a large object could come from two versions.
        if size < (entry.size or 0) or (size > REQUEST_BYTES and self.get_entry(entry.path) != entry):
            raise PodstepsError(f"{self.format_path(entry.path)} changed while it was being read.")

    def _list_entries(self, path: str, *, recursive: bool) -> list[Entry]:
        with self._translate_errors(path):
            selector = fs.FileSelector(path, recursive=recursive, allow_not_found=True)
            return list(map(_create_entry, self._client.get_file_info(selector)))

    @contextmanager
    def _translate_errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            message = self._redactor.redact_text(" ".join(str(error).split()))
            is_permanent = isinstance(error, ValueError | PermissionError) or PERMANENT_ERROR.search(message)
            error_class = PermanentError if is_permanent else PodstepsError
            raise error_class(f"Cannot read {self.format_path(path)}: {message}") from None


class _MemoryTree(DirectoryTree):
    """The directories that a recursive listing of files implies."""

    def __init__(self, files: Iterable[Entry]) -> None:
        self._entries_by_directory: dict[str, dict[str, Entry]] = defaultdict(dict)
        for file in files:
            directory, _, name = file.path.rpartition("/")
            is_new = directory not in self._entries_by_directory
            self._entries_by_directory[directory][name] = file
            while directory and is_new:
                entry = Entry(directory, is_directory=True)
                directory, _, name = directory.rpartition("/")
                is_new = directory not in self._entries_by_directory
                # An object and a prefix can have the same name.
                self._entries_by_directory[directory][f"{name}/"] = entry

    def get_entry(self, path: str) -> Entry | None:
        directory, _, name = path.rpartition("/")
        entries = self._entries_by_directory.get(directory, {})
        return entries.get(name) or entries.get(f"{name}/")

    def list_directory(self, path: str, is_selected: NamePredicate) -> list[Entry]:
        entries = self._entries_by_directory.get(path, {})
        return [entry for name, entry in entries.items() if is_selected(name.removesuffix("/"))]


def join_bucket_path(bucket: str, path: str, hint: str) -> str:
    """Return `BUCKET/PATH`. `hint` says where credentials belong, if `bucket` has any."""
    if "@" in bucket or ":" in bucket:
        raise PermanentError(f"The URL of a bucket cannot contain credentials or a port. {hint}")
    return f"{bucket}/{path}".removesuffix("/")


def _create_entry(info: fs.FileInfo) -> Entry:
    if not info.is_file:
        return Entry(info.path.removesuffix("/"), is_directory=True)
    # Some servers list milliseconds, but a request for one object has only the seconds of an HTTP date.
    modified_ns = info.mtime_ns and info.mtime_ns // 10**9 * 10**9
    return Entry(info.path, False, info.size, modified_ns)
