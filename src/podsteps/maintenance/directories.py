"""Deletes expired directories from a volume or from S3-compatible storage.

Run as a program, it cleans the store, which only a pod in the steps' namespace can access.
"""

import os
import sys
from collections.abc import Collection, Iterator
from datetime import datetime
from fnmatch import fnmatchcase

from pyarrow.fs import FileSelector, FileSystem, FileType

from podsteps.protocol import STORE_VARIABLE
from podsteps.runtime.store import LAYOUT_VERSION
from podsteps.sources.s3 import open_directory

OUTPUT_PATTERNS = (f"{LAYOUT_VERSION}/*/*",)
LOG_PATTERNS = ("dag_id=*/run_id=*", "dag_processor/????-??-??")


def get_log_directory(dag_id: str, run_id: str) -> str:
    """Return the directory of a run's task logs, relative to the log location."""
    return f"dag_id={dag_id}/run_id={run_id}"


def delete_expired(
    location: str, patterns: Collection[str], cutoff: datetime, retained: Collection[str]
) -> str:
    """Delete the directories of `location` that match `patterns` and are not in `retained`. Return a summary.

    A directory is deleted only if all its contents are older than `cutoff`, which protects a run that
    has just been started or cleared.
    """
    filesystem = open_directory(location)
    deleted_count = 0
    for pattern in patterns:
        for directory in _find_directories(filesystem, "", *pattern.split("/")):
            if directory not in retained and _is_older(filesystem, directory, cutoff):
                filesystem.delete_dir(directory)
                deleted_count += 1
    return f"removed directories: {deleted_count}"


def _find_directories(filesystem: FileSystem, parent: str, pattern: str, *subpatterns: str) -> Iterator[str]:
    for entry in filesystem.get_file_info(FileSelector(parent, allow_not_found=True)):
        if entry.type == FileType.Directory and fnmatchcase(entry.base_name, pattern):
            yield from (
                _find_directories(filesystem, entry.path, *subpatterns) if subpatterns else [entry.path]
            )


def _is_older(filesystem: FileSystem, directory: str, cutoff: datetime) -> bool:
    entries = filesystem.get_file_info(FileSelector(directory, recursive=True, allow_not_found=True))
    # On S3 a directory has no modification time, and a file that is still being written is not listed.
    timestamps = [entry.mtime for entry in entries or [filesystem.get_file_info(directory)] if entry.mtime]
    return bool(timestamps) and max(timestamps) < cutoff


if __name__ == "__main__":
    cutoff, retained = datetime.fromisoformat(sys.argv[1]), set(sys.argv[2:])
    print(delete_expired(os.environ[STORE_VARIABLE], OUTPUT_PATTERNS, cutoff, retained))
