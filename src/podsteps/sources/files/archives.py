"""Selects and opens the members of a zip archive."""

import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.files.discovery import File

DOCUMENTATION = re.compile(
    r"(^|/)(readme|licen[cs]e|copying)(\.txt)?$|\.(md|pdf|html?|docx?|rtf)$", re.IGNORECASE
)
MAX_LISTED_NAMES = 10


def iter_members(file: File) -> Iterator[File]:
    """Yield the members that `file.member_pattern` matches, or else the archive's only data file.

    A member can be opened only until the iteration ends.
    """
    with file.open(seekable=True) as stream:
        with _translate_errors(file.name):
            archive = ZipFile(stream)
        entries = sorted(filter(_is_visible_file, archive.infolist()), key=lambda entry: entry.filename)
        members = [(entry.filename, _create_member(file, archive, entry)) for entry in entries]
        if file.member_pattern:
            yield from _match_members(file, members)
            return
        data_members = [(name, member) for name, member in members if not DOCUMENTATION.search(name)]
        if not members:
            raise PermanentError(f"{file.name}: the archive contains no file.")
        if len(candidates := data_members or members) > 1:
            raise PermanentError(
                f"{file.name}: the archive contains several files: {_format_names(candidates)}. "
                f"Select members with a name or a pattern after #, for example '{candidates[0][1].name}'."
            )
        yield candidates[0][1]


def _match_members(file: File, members: list[tuple[str, File]]) -> list[File]:
    pattern = file.member_pattern
    # Not `PurePath.full_match`: in a member pattern `*` also matches `/`, as it does for unzip.
    matches = [member for name, member in members if name == pattern] or [
        member for name, member in members if fnmatchcase(name, pattern)
    ]
    if not matches:
        raise NotFoundError(
            f"No file in {file.name} matches {pattern!r}. It contains {_format_names(members)}."
        )
    return matches


def _format_names(members: list[tuple[str, File]]) -> str:
    names = ", ".join(repr(name) for name, _ in members[:MAX_LISTED_NAMES]) or "no file"
    return names + (f" and {len(members) - MAX_LISTED_NAMES} more" if members[MAX_LISTED_NAMES:] else "")


def _is_visible_file(entry: ZipInfo) -> bool:
    """Return False for directories, and for the metadata that macOS and Office add."""
    return not entry.is_dir() and not PurePosixPath(entry.filename).name.startswith((".", "~$"))


def _create_member(file: File, archive: ZipFile, entry: ZipInfo) -> File:
    name, identity = f"{file.name}#{entry.filename}", f"{file.identity}#{entry.filename}"
    return File(name, partial(_open_member, archive, entry, name), identity=identity)


@contextmanager
def _open_member(archive: ZipFile, entry: ZipInfo, name: str) -> Iterator[IO[bytes]]:
    with _translate_errors(name):
        try:
            stream = archive.open(entry)
        except RuntimeError:  # Includes NotImplementedError, for a compression method such as Deflate64.
            raise PermanentError(
                f"{name}: the file is encrypted or uses an unsupported compression method. Extract it first."
            ) from None
        with stream:
            yield stream


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, EOFError, zlib.error, lzma.LZMAError) as error:
        raise PermanentError(f"{name}: the zip archive is corrupt or truncated ({error}).") from None
