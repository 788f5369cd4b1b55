"""The test process's side of pickling: proxies for objects in the worker, and arguments that are streams."""

import inspect
import io
import operator
import pickle
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from podsteps.testing.steps.pickling import can_pickle, is_dataframe, is_iterator, is_reader
from podsteps.testing.steps.worker import get_attribute

if TYPE_CHECKING:
    from podsteps.testing.steps.process import StepProcess

__tracebackhide__ = True

MESSAGE_ATTRIBUTE = "_podsteps_message"


def _forward(function: Callable[..., Any]) -> Any:
    """Return a method that calls `function(self, ...)` in the worker."""
    return lambda self, /, *arguments, **keywords: self._podsteps_process.call(
        function, self, *arguments, **keywords
    )


class RemoteObject:
    """A proxy for an object in the worker: a module, a function, or an instance of an image's own class.

    Its own attributes have a prefix, so that they hide no private name of the module.
    """

    # No `__dict__`, so that `vars` and pytest's `monkeypatch` get the one of the object in the worker.
    __slots__ = ("__weakref__", "_podsteps_id", "_podsteps_process")
    _podsteps_process: StepProcess
    _podsteps_id: tuple[Any, ...]

    def __init__(self, process: StepProcess, persistent_id: tuple[Any, ...]) -> None:
        object.__setattr__(self, "_podsteps_process", process)
        object.__setattr__(self, "_podsteps_id", persistent_id)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, RemoteObject) and self._podsteps_process.call(isinstance, instance, self)

    __getattr__ = _forward(get_attribute)
    __setattr__ = _forward(setattr)
    __delattr__ = _forward(delattr)
    __dir__ = _forward(dir)
    __call__ = _forward(operator.call)
    __signature__ = property(_forward(inspect.signature))
    __repr__ = _forward(repr)
    __str__ = _forward(str)
    __bool__ = _forward(bool)
    __hash__ = _forward(hash)
    __eq__ = _forward(operator.eq)
    __lt__ = _forward(operator.lt)
    __le__ = _forward(operator.le)
    __gt__ = _forward(operator.gt)
    __ge__ = _forward(operator.ge)
    __len__ = _forward(len)
    __iter__ = _forward(iter)
    __contains__ = _forward(operator.contains)
    __getitem__ = _forward(operator.getitem)


class Serializer:
    """Pickles the requests to one worker, and unpickles its results.

    Attributes:
        released_keys: The keys of garbage-collected proxies, which the next request sends to the worker.
    """

    def __init__(self, process: StepProcess) -> None:
        self.released_keys: list[str] = []
        self._process = process
        self._error_classes: dict[tuple[str, str], type] = {}

    def dump(self, request: object) -> bytes:
        """Pickle `request`, consuming the iterators and readers in it.

        Raises:
            TypeError: It contains a value that cannot be pickled.
        """
        buffer = io.BytesIO()
        pickler = pickle.Pickler(buffer)
        pickler.persistent_id = self._get_persistent_id  # type: ignore[method-assign]
        try:
            pickler.dump(request)
        except pickle.PicklingError as error:
            raise TypeError(
                f"Cannot send an argument to the process of images/{self._process.name}: {error}. "
                "Pass data instead of a mock or a function of the test."
            ) from None
        return buffer.getvalue()

    def load(self, payload: bytes) -> Any:
        """Unpickle a result or an exception."""
        unpickler = pickle.Unpickler(io.BytesIO(payload))
        unpickler.persistent_load = self._load_result  # type: ignore[method-assign]
        return unpickler.load()

    def _get_persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, RemoteObject):
            if (owner := value._podsteps_process) is not self._process:
                raise pickle.PicklingError(f"it is an object that only images/{owner.name} has")
            return value._podsteps_id
        if is_reader(value):
            return "reader", value.schema, *_consume_items(value)
        if is_iterator(value):
            return "iterator", *_consume_items(value)
        if is_dataframe(value) and not self._worker_has_pandas:  # The store converts it in a DAG.
            from podsteps.sources.dataframes import from_pandas

            return "table", from_pandas(value)
        return None

    @cached_property
    def _worker_has_pandas(self) -> bool:
        return self._process.call(find_spec, "pandas") is not None

    def _load_result(self, persistent_id: tuple[Any, ...]) -> Any:
        match persistent_id:
            case "object", key, _:
                proxy = RemoteObject(self._process, persistent_id)
                weakref.finalize(proxy, self.released_keys.append, key)
                return proxy
            case "iterator", iterator:
                return self._fetch_items(iterator)
            case "reader", schema, batches:
                import pyarrow as pa

                return pa.RecordBatchReader.from_batches(schema, self._fetch_items(batches))
            case "error", error_class, arguments, attributes, message:
                # Without __init__, whose parameters need not be the exception's `args`.
                error = error_class.__new__(error_class, *arguments)
                error.args = arguments
                vars(error).update(attributes | {MESSAGE_ATTRIBUTE: message})
                return error
            case "error_class", module, qualified_name, bases:
                namespace = {"__module__": module, "__qualname__": qualified_name, "__str__": _get_message}
                error_class = type(qualified_name.rpartition(".")[2], bases, namespace)
                return self._error_classes.setdefault((module, qualified_name), error_class)
        raise pickle.UnpicklingError(f"Unknown persistent id with tag {persistent_id[0]!r}.")

    def _fetch_items(self, iterator: RemoteObject) -> Iterator[Any]:
        while True:
            try:
                item = self._process.call(next, iterator)
            except StopIteration:
                return
            yield item


def _get_message(error: BaseException) -> str:
    return str(vars(error).get(MESSAGE_ATTRIBUTE, BaseException.__str__(error)))


def _consume_items(iterable: Iterable[Any]) -> tuple[list[Any], Exception | None]:
    """Return the items of `iterable`, and the exception that the worker must raise after them, if any."""
    items: list[Any] = []
    try:
        items.extend(iterable)
    except Exception as error:
        if not can_pickle(error):
            raise
        return items, error
    return items, None
