"""The operations that globbing and reading need from a file system. Each raises only `PodstepsError`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from tempfile import TemporaryFile
from typing import IO, NamedTuple

type NamePredicate = Callable[[str], object]


class Entry(NamedTuple):
    """A file or a directory. For a symbolic link, the attributes are those of its target."""

    path: str
    is_directory: bool = False
    size: int | None = None  # None unless it is a regular file.
    modified_ns: int | None = None  # Since the Unix epoch.
    is_link: bool = False


class DirectoryTree(ABC):
    lists_subdirectories = True  # If False, only `prefetch_subtrees` finds them.

    @abstractmethod
    def get_entry(self, path: str) -> Entry | None:
        """Return the entry at `path`, or None if there is none."""

    @abstractmethod
    def list_directory(self, path: str, is_selected: NamePredicate) -> list[Entry]:
        """Return the entries in `path` whose names are selected. A missing directory has none."""

    def resolve_directory(self, path: str) -> str:
        """Return the absolute form of `path`, without symbolic links."""
        return path

    def prefetch_subtrees(self, directories: list[str]) -> DirectoryTree:
        """Return the fastest tree for visiting many of the directories below `directories`."""
        return self


class FileSystem(DirectoryTree):
    is_written_in_place = True  # False if a file appears only when it is complete.

    @abstractmethod
    def open_file(self, entry: Entry) -> AbstractContextManager[IO[bytes]]:
        """Open the file `entry` as a buffered stream."""

    @abstractmethod
    def format_path(self, path: str) -> str:
        """Return `path` as an absolute path or as a URL without credentials."""

    def find_missing_directory(self, path: str) -> str | None:
        """Return the directory that must exist for `path` to hold files, if it does not."""
        entry = self.get_entry(path or ".")
        return None if entry and entry.is_directory else path

    def close(self) -> None:
        """End the network session, if there is one. A later operation starts another."""


class RemoteFileSystem(FileSystem):
    """Downloads a whole file before it is parsed, so that a parser never sees a failed transfer."""

    @abstractmethod
    def download_file(self, entry: Entry, destination: IO[bytes]) -> None:
        """Write the complete content of `entry` to `destination`."""

    @contextmanager
    def open_file(self, entry: Entry) -> Iterator[IO[bytes]]:
        with TemporaryFile() as temporary_file:
            self.download_file(entry, temporary_file)
            temporary_file.seek(0)
            yield temporary_file
