"""A cache of directories that are slow to build, in the user's cache directory."""

import shutil
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from podsteps.local.locks import acquire_file_lock


def ensure_cached_directory(category: str, cache_key: object, build: Callable[[Path], None]) -> Path:
    """Return the directory for `cache_key`, after calling `build` on it if it is missing or incomplete.

    `build` gets the final path, because a virtual environment cannot be moved.
    """
    name = f"{category}-{sha256(repr(cache_key).encode()).hexdigest()[:16]}"
    directory = user_cache_path("podsteps", ensure_exists=True) / name
    completion_marker = directory / ".finished"
    wait_message = f"Waiting for another command to build the {category}."
    with acquire_file_lock(directory.with_suffix(".lock"), wait_message):
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            completion_marker.touch()
    return directory
