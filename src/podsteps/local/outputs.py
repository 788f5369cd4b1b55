"""Selects a task's output, and opens the store that contains its tables and files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from podsteps.errors import PermanentError, unknown
from podsteps.project import workspace
from podsteps.protocol import Reference, find_references, is_reference
from podsteps.runtime.store import Store


def select_output(values: list[Any], key: str | None) -> Any:
    """Return the output `key` of `values`, which has one item for each task instance. Several give a list."""
    if key is not None:
        for value in values:
            if key not in (names := value if isinstance(value, dict) and not is_reference(value) else {}):
                raise PermanentError(unknown("output", key, names))
        values = [value[key] for value in values]
    return values[0] if len(values) == 1 else values


@contextmanager
def open_local_store() -> Iterator[Store]:
    with TemporaryDirectory() as directory:
        yield Store(workspace.get_store_location(), Path(directory))


@contextmanager
def download_to_temporary_store(value: Any, download: Callable[[Reference, Path], None]) -> Iterator[Store]:
    """Yield a store with the tables and files that `value` refers to. `download` writes one to a path."""
    with TemporaryDirectory() as directory:
        store = Store(directory, Path(directory))
        for reference in find_references(value):
            path = Path(directory, store.get_path(reference))
            path.parent.mkdir(parents=True, exist_ok=True)
            download(reference, path)
        yield store
