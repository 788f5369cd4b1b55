"""Calls a step's function."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_type_hints

from podsteps.errors import PermanentError, PodstepsError, unknown
from podsteps.protocol import MAX_VALUE_BYTES, Call
from podsteps.runtime.annotations import RECORDS_HINT
from podsteps.runtime.credentials import Credentials
from podsteps.runtime.process import reduce_garbage_collection
from podsteps.runtime.store import Store
from podsteps.runtime.values import decode_argument, encode_result
from podsteps.signatures import BUILT_IN_MODULE, read_steps


def call_step(call: Call, credentials: Credentials) -> Any:
    """Run the step, store its tables and files, and return its result as JSON."""
    function = _import_function(call)
    if has_imported_built_in_step(call):
        reduce_garbage_collection()
    hints = _get_annotations(function, call.arguments)
    with (
        TemporaryDirectory() as temporary_directory,
        Store.from_environment(Path(temporary_directory)) as store,
    ):
        arguments = {}
        for name, value in call.arguments.items():
            try:
                arguments[name] = decode_argument(value, hints[name], store)
            except PermanentError as error:
                raise PermanentError(f"Argument {name!r}: {error}") from None
        return_value = function(**arguments, **credentials.arguments)
        result = encode_result(return_value, store, get_type_hints(function).get("return", Any))
        # A load has already committed. Its report may be long, and may match a secret by chance.
        if not _is_load_report(return_value):
            _check_result_limits(result)
            credentials.check_result(result)
        return result


def has_imported_built_in_step(call: Call) -> bool:
    """Return True if the function of `call` has been imported, and is one of podsteps' own."""
    module_name, _, name = call.function.partition(":")
    function = getattr(sys.modules.get(module_name), name, None)
    # `functools.wraps` copies `__module__` to a user's wrapper, but not `__globals__`.
    return bool(getattr(function, "__globals__", {}).get("__name__") == BUILT_IN_MODULE)


def _is_load_report(value: Any) -> bool:
    """Return True if `value` is a result of `warehouse.load`, `load_all` or `replicate`."""
    items = value if isinstance(value, list) else [value]
    return all(type(item).__module__.startswith("podsteps.warehouse") for item in items)


def _import_function(call: Call) -> Callable[..., Any]:
    module_name, _, name = call.function.partition(":")
    module = import_module(module_name)
    if call.signature:
        signature = read_steps(Path(inspect.getfile(module))).get(name)
        if not signature or signature.text != call.signature:
            # Transient: a DAG can be deployed shortly before its image.
            raise PodstepsError(
                f"The DAG and the image are of different versions. The DAG calls {call.signature}, "
                f"and the image has {signature.text if signature else 'no such step'}. "
                "Deploy both from one commit."
            )
    function: Callable[..., Any] = getattr(module, name)
    return function


def _get_annotations(function: Callable[..., Any], argument_names: Iterable[str]) -> dict[str, Any]:
    """Return the annotation of each argument. A name from `expand_kwargs` is checked only here."""
    hints, parameters = get_type_hints(function), inspect.signature(function).parameters
    kwargs_name = next((p.name for p in parameters.values() if p.kind is p.VAR_KEYWORD), "")
    for name in argument_names:
        if name not in parameters and not kwargs_name:
            raise PermanentError(unknown("argument", name, parameters))
    return {name: hints.get(name if name in parameters else kwargs_name, Any) for name in argument_names}


def _check_result_limits(value: Any) -> None:
    try:
        size = len(json.dumps(value, allow_nan=False))
    except ValueError:
        raise PermanentError(
            "The step returned NaN or infinity, which JSON cannot represent. Return None, or a table. "
            + RECORDS_HINT
        ) from None
    if size > MAX_VALUE_BYTES:
        raise PermanentError(
            f"The step returned {size:,} bytes of JSON, and the limit is {MAX_VALUE_BYTES:,}. "
            f"Return a table. {RECORDS_HINT}"
        )
