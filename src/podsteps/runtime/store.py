"""Stores the tables and files that steps pass on, in a directory or under a prefix in S3-compatible storage.

An output's path is `v1/DAG/RUN/TASK/ATTEMPT/INDEX/NAME`. Only the receipt of a successful step contains
that path, so no other step reads a partial output.
"""

import errno
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Self
from zlib import crc32

from podsteps.errors import PermanentError, PodstepsError
from podsteps.protocol import STORE_VARIABLE, Reference
from podsteps.task import Task, empty_files, get_current_task

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.fs import FileSystem

LAYOUT_VERSION = "v1"
DOWNLOAD_BLOCK_BYTES = 16 << 20


def get_run_directory(dag_id: str, run_id: str) -> str:
    return f"{LAYOUT_VERSION}/{_escape_path_segment(dag_id)}/{_escape_path_segment(run_id)}"


def _escape_path_segment(name: str) -> str:
    """Make `name` valid in any file system. A checksum keeps different names distinct."""
    escaped = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:100]
    return escaped if escaped == name else f"{escaped}.{crc32(name.encode()):08x}"


class Store:
    """Reads and writes steps' outputs. As a context manager, it deletes its writes if the block raises."""

    def __init__(self, location: str, scratch_directory: Path, task: Task | None = None) -> None:
        self.location = location
        self.is_local = "://" not in location
        # The empty files that the step's inputs are marked with. Each table that it returns is marked too.
        self.empty_files: set[str] = set()
        self._scratch_directory = scratch_directory
        task = task or Task("no_dag", "no_run", "no_task")
        attempt = f"{task.map_index}.{os.urandom(6).hex()}".removeprefix("-1.")
        self._attempt_directory = (
            f"{get_run_directory(task.dag_id, task.run_id)}/{_escape_path_segment(task.task_id)}/{attempt}"
        )
        self._indexes = count()
        self._has_written = False

    @classmethod
    def from_environment(cls, scratch_directory: Path) -> Self:
        store = cls(os.environ[STORE_VARIABLE], scratch_directory, get_current_task())
        store.empty_files = empty_files  # Shared with `read_file`, since this process runs only one step.
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type and self._has_written:
            with suppress(OSError):
                self.filesystem.delete_dir(self._attempt_directory)

    @cached_property
    def filesystem(self) -> FileSystem:
        # Imported late, to keep it out of the start-up of a step that passes only small values.
        from podsteps.sources.s3 import open_directory

        return open_directory(self.location)

    def open(self, reference: Reference) -> pa.NativeFile:
        path = self.get_path(reference)
        try:
            file = self.filesystem.open_input_file(path)
        except FileNotFoundError:
            raise PermanentError(
                f"{path} is no longer in the store. Clear the task that produced it, to rerun that task."
            ) from None
        if file.size() != reference.get("bytes"):
            raise PermanentError(f"{path} has changed since it was stored. Clear the task that produced it.")
        return file

    def download(self, reference: Reference) -> Path:
        with self.open(reference) as source:
            target = (
                self._scratch_directory / str(next(self._indexes)) / PurePosixPath(reference["path"]).name
            )
            target.parent.mkdir()
            # Arrow's `download` sends a request for each 64 KiB, and ignores a failed write.
            with target.open("wb") as sink:
                shutil.copyfileobj(source, sink, DOWNLOAD_BLOCK_BYTES)
        return target

    def upload(self, file: Path) -> Reference:
        if not file.is_file():
            raise PermanentError(f"The step's output {file} is not an existing file.")
        with file.open("rb") as source:
            return self.write("file", file.name, lambda sink: shutil.copyfileobj(source, sink))

    def write(
        self,
        reference_type: str,
        name: str,
        write_content: Callable[[pa.NativeFile], Any],
        directory: str = "",
    ) -> Reference:
        """Store the file `name` in a new directory, or in `directory` if it is part of another output."""
        directory = directory or f"{self._attempt_directory}/{next(self._indexes)}"
        self._has_written = True
        with self._translate_errors():
            self.filesystem.create_dir(directory)
            with self.filesystem.open_output_stream(f"{directory}/{name}", compression=None) as sink:
                write_content(sink)
                size = sink.tell()
        return {"podsteps": reference_type, "path": f"{directory}/{name}", "bytes": size}

    def remove_run(self, dag_id: str, run_id: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(get_run_directory(dag_id, run_id))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise PodstepsError(f"The store at {self.location} is full: {error.strerror}") from None
            # Arrow's message recommends this option, which podsteps does not expose.
            if "allow_bucket_creation" in str(error):
                raise PermanentError(
                    f"The store at {self.location} has no bucket. Create it, or correct the store's URL."
                ) from None
            raise

    def get_path(self, reference: Reference) -> str:
        """Validate and return the path of `reference`, which is untrusted: it may be a run's parameter."""
        path = str(reference.get("path"))
        layout, *segments = path.split("/")
        if re.fullmatch(r"v\d+", layout) and layout != LAYOUT_VERSION:
            raise PermanentError(
                f"{path} is in store layout {layout}, and this podsteps reads {LAYOUT_VERSION}. Upgrade it."
            )
        is_inside = layout == LAYOUT_VERSION and not {"", ".", ".."} & set(segments) and "\0" not in path
        if is_inside and self.is_local:
            is_inside = Path(self.location, path).resolve().is_relative_to(Path(self.location).resolve())
        if not is_inside:
            raise PermanentError(f"{path!r} is outside the store.")
        return path
