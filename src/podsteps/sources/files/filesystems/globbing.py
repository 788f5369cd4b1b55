"""Matches a glob, by the same rules on every file system."""

import fnmatch
import glob
import posixpath
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.files.filesystems.base import DirectoryTree, Entry, FileSystem, NamePredicate

# Above this many directories, an object store lists their parents recursively instead of each of them.
MAX_DIRECTORY_REQUESTS = 100


class NoMatchingFileError(NotFoundError):
    """The directory above a glob's first wildcard exists, but no file matches the glob."""


def find_entries(filesystem: FileSystem, pattern: str) -> list[Entry]:
    """Return the files that match `pattern`, sorted by path. There is at least one."""
    name = filesystem.format_path(pattern)
    # A literal match takes precedence, so that "sales [old].csv" is not treated as a pattern.
    entry = filesystem.get_entry(pattern)
    if entry and not entry.is_directory:
        return [entry]
    if entry:
        raise PermanentError(
            f"{name} is a directory. Select its files with a glob, for example '{name.rstrip('/')}/*.csv'."
        )
    if not glob.has_magic(pattern):
        raise NotFoundError(f"No file exists at {name}")
    segments = [segment for segment in pattern.split("/") if segment]
    depth = len(list(takewhile(lambda segment: not glob.has_magic(segment), segments)))
    root = ("/" if pattern.startswith("/") else "") + "/".join(segments[:depth])
    if segments[-1] == "**":
        segments.append("*")
    matches = _match_segments(filesystem, root, segments[depth:])
    if files := {entry.path: entry for entry in matches if not entry.is_directory}:
        return [files[path] for path in sorted(files)]
    if (directory := filesystem.find_missing_directory(root)) is not None:
        raise NotFoundError(f"No file matches {name}: {filesystem.format_path(directory)} does not exist.")
    raise NoMatchingFileError(f"No file matches {name}")


def _match_segments(tree: DirectoryTree, root: str, segments: list[str]) -> Iterable[Entry]:
    """Descend from `root` by one segment at a time, so that only matching directories are listed."""
    entries = [Entry(root, is_directory=True)]
    parents = [root]
    for index, segment in enumerate(segments):
        directories = [entry.path for entry in entries if entry.is_directory]
        if len(directories) > MAX_DIRECTORY_REQUESTS:
            tree = tree.prefetch_subtrees(parents)
        if segment == "**" or not (tree.lists_subdirectories or index == len(segments) - 1):
            tree = tree.prefetch_subtrees(directories)
        if segment == "**":
            return _match_recursively(tree, directories, segments[index + 1 :])
        entries = [entry for path in directories for entry in _match_segment(tree, path, segment)]
        parents = directories
    return entries


def _match_segment(tree: DirectoryTree, directory: str, segment: str) -> Iterable[Entry]:
    if glob.has_magic(segment):
        return tree.list_directory(directory, _compile_segment(segment))
    return filter(None, [tree.get_entry(posixpath.join(directory, segment))])


def _match_recursively(tree: DirectoryTree, roots: list[str], segments: list[str]) -> Iterator[Entry]:
    """Match `segments` in each of `roots`, and in each visible directory below them."""
    is_visible, is_match = _compile_segment("*"), _compile_segment(segments[0])
    # Each item is a path and its resolved form. A link is visited last, and only if its target was not.
    pending = deque((path, tree.resolve_directory(path)) for path in roots)
    visited_paths = set()
    while pending:
        path, resolved_path = pending.pop()
        if resolved_path in visited_paths:
            continue
        visited_paths.add(resolved_path)
        for entry in tree.list_directory(path, lambda name: is_visible(name) or is_match(name)):
            name = entry.path.rpartition("/")[2]
            if len(segments) == 1 and is_match(name):
                yield entry
            if entry.is_directory and is_visible(name):
                if entry.is_link:
                    pending.appendleft((entry.path, tree.resolve_directory(entry.path)))
                else:
                    pending.append((entry.path, posixpath.join(resolved_path, name)))
        if len(segments) > 1:
            yield from _match_segments(tree, path, segments)


@lru_cache
def _compile_segment(segment: str) -> NamePredicate:
    """As in a shell, only a segment that starts with a dot matches a hidden name."""
    return re.compile(("" if segment.startswith(".") else r"(?!\.)") + fnmatch.translate(segment)).match
