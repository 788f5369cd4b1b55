"""Serves a test's calls in an image's environment, which has no pytest.

The arguments are the file descriptor of the connection to the test process, and the image's directory.
"""

import io
import os
import pickle
import sys
import time
import traceback
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeAliasType

from podsteps.testing.steps.pickling import can_pickle, is_iterator, is_reader

PLAIN_TYPES = {type(None), bool, int, float, str, bytes, tuple, list, dict}


@dataclass
class Reference:
    """Marks `target` as a value that stays in the worker."""

    target: Any


def get_attribute(owner: Any, name: str) -> Any:
    """Return an attribute of `owner`. A function stays in the worker even if the test could import it."""
    value = getattr(owner, name)
    is_function = callable(value) and not isinstance(value, type)
    return Reference(value) if is_function or name == "__dict__" else value


class Worker:
    def __init__(self, connection: Connection, image_directory: Path) -> None:
        self._connection = connection
        self._image_directory = image_directory
        self._objects: dict[str, Any] = {}
        self._variable_names = set(os.environ)
        self._importable: dict[str, bool] = {}

    def serve_requests(self) -> None:
        """Call the function of each request, until the test process closes the connection."""
        while True:
            try:
                payload, environment, working_directory, released_keys = self._connection.recv()
            except EOFError:
                return
            for key in released_keys:
                self._objects.pop(key, None)
            self._apply_environment(environment)
            os.chdir(working_directory)
            self._connection.send(self._call_function(payload))

    def _apply_environment(self, environment: Mapping[str, str]) -> None:
        # Not os.environ.clear(): a module may have set variables of its own on import.
        for name in self._variable_names - environment.keys():
            os.environ.pop(name, None)
        os.environ.update(environment)
        self._variable_names = set(environment)
        time.tzset()

    def _call_function(self, payload: bytes) -> tuple[str, bytes, str]:
        """Return "return" or "raise", the pickled result or exception, and the exception's traceback."""
        try:
            function, arguments, keywords = self._load_request(payload)
            result = function(*arguments, **keywords)
        except BaseException as error:
            frames = error.__traceback__ and error.__traceback__.tb_next
            return "raise", self._dump(error), "".join(traceback.format_exception(type(error), error, frames))
        try:
            return "return", self._dump(result), ""
        except Exception:  # For example a client that holds a lock or a socket.
            return "return", self._dump(Reference(result)), ""

    def _load_request(self, payload: bytes) -> Any:
        unpickler = pickle.Unpickler(io.BytesIO(payload))
        unpickler.persistent_load = self._load_argument  # type: ignore[method-assign]
        try:
            return unpickler.load()
        except (ImportError, AttributeError) as error:
            raise TypeError(
                f"Cannot unpickle an argument in the environment of images/{self._image_directory.name}: "
                f"{error}. Pass a value whose class that image can import."
            ) from None

    def _load_argument(self, persistent_id: tuple[Any, ...]) -> Any:
        match persistent_id:
            case "object", key, _ if key in self._objects:
                return self._objects[key]
            case "object", _, str(import_name):  # From a previous worker, which crashed.
                return resolve_name(import_name)
            case "table", table:
                return table
            case "iterator", items, error:
                return _replay_items(items, error)
            case "reader", schema, batches, error:
                import pyarrow as pa

                return pa.RecordBatchReader.from_batches(schema, _replay_items(batches, error))
        raise ReferenceError(f"The object's process of images/{self._image_directory.name} has exited.")

    def _dump(self, value: Any) -> bytes:
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer)
        pickler.persistent_id = self._get_persistent_id  # type: ignore[method-assign]
        pickler.dump(value)
        return buffer.getvalue()

    def _get_persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        """Return how the test process represents `value`, or None to pickle a copy."""
        if type(value) in PLAIN_TYPES:
            return None
        if isinstance(value, Reference):
            return self._store_object(value.target)
        if is_reader(value):
            return "reader", value.schema, Reference(iter(value))
        if is_iterator(value):
            return "iterator", Reference(value)
        is_importable = self._can_test_import(value if _get_import_name(value) else type(value))
        if isinstance(value, BaseException) and not (is_importable and can_pickle(value)):
            arguments = [_copy_or_reference(argument) for argument in value.args]
            attributes = {name: _copy_or_reference(item) for name, item in vars(value).items()}
            return "error", type(value), arguments, attributes, str(value)
        if isinstance(value, type) and issubclass(value, BaseException) and not is_importable:
            bases = tuple(base for base in value.__bases__ if issubclass(base, BaseException))
            return "error_class", value.__module__, value.__qualname__, bases
        return None if is_importable and not isinstance(value, ModuleType) else self._store_object(value)

    def _store_object(self, value: Any) -> tuple[str, str, str | None]:
        """Keep `value` until the test releases it. Its import name lets the next worker find it again."""
        key = uuid.uuid4().hex
        self._objects[key] = value
        import_name = value.__name__ if isinstance(value, ModuleType) else _get_import_name(value)
        with suppress(Exception):
            if import_name and resolve_name(import_name) is value:
                return "object", key, import_name
        return "object", key, None

    def _can_test_import(self, definition: Any) -> bool:
        """Return True if the test process has the class or function `definition` under the same name."""
        import_name = _get_import_name(definition) or ""
        if import_name not in self._importable:
            module_name = import_name.partition(":")[0]
            module_path = Path(getattr(sys.modules.get(module_name), "__file__", None) or "")
            # First, because the test process may have another module with the name of a sibling.
            if module_path.is_relative_to(self._image_directory):
                self._importable[import_name] = False
            elif module_name.partition(".")[0] in sys.stdlib_module_names:
                self._importable[import_name] = True
            else:
                self._connection.send(("import", import_name))
                self._importable[import_name] = self._connection.recv()
        return self._importable[import_name]


def _get_import_name(value: Any) -> str | None:
    """Return `module:qualified_name` for a class, function or type alias, which pickle stores by name."""
    if isinstance(value, TypeAliasType):
        return f"{value.__module__}:{value.__name__}"
    if callable(value) and hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', None) or 'builtins'}:{value.__qualname__}"
    return None


def _copy_or_reference(value: Any) -> Any:
    return value if can_pickle(value) else Reference(value)


def _replay_items(items: Iterable[Any], error: Exception | None) -> Any:
    yield from items
    if error is not None:
        raise error


def main() -> None:
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    Worker(Connection(descriptor), Path(sys.argv[2])).serve_requests()
