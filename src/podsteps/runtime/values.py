"""Converts JSON arguments to the types of a step's annotations, and its result to JSON."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import reduce
from itertools import chain, repeat
from operator import or_
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from podsteps import Records
from podsteps.errors import PermanentError
from podsteps.protocol import find_references, get_table_parts, is_reference
from podsteps.runtime.annotations import (
    RECORD_TYPES,
    RECORDS_HINT,
    get_table_type,
    is_record_stream,
    is_table_collection,
    list_union_members,
    resolve_alias,
)
from podsteps.runtime.store import Store


def decode_argument(value: Any, annotation: Any, store: Store) -> Any:
    """Convert the JSON `value` to the type `annotation`, and read its tables and files from `store`."""
    annotation = resolve_alias(annotation)
    members = list_union_members(annotation)
    item_types = {get_origin(member): get_args(member)[-1] for member in members if get_args(member)}
    table_type = "Table" if annotation is Any else next(filter(None, map(get_table_type, members)), None)
    accepts_list = list in item_types or annotation is Any
    if value == [] and table_type and not accepts_list:
        return _read_empty_table(table_type, store)

    has_references, is_collection = any(find_references(value)), any(map(is_table_collection, members))
    if table_type in RECORD_TYPES and isinstance(value, list) and not (has_references or accepts_list):
        from podsteps.runtime.records import flatten_pages

        records = flatten_pages(value)
        return list(records) if table_type == "Records" else records
    if not has_references and not is_collection:
        return _decode_plain(value, members)

    # A list of tables is concatenated, unless the annotation is a collection of tables.
    should_concatenate = table_type and annotation is not Any and not is_collection and get_table_parts(value)
    if isinstance(value, list) and accepts_list and not should_concatenate:
        return [decode_argument(item, item_types.get(list, Any), store) for item in value]
    if isinstance(value, dict) and not is_reference(value) and (dict in item_types or annotation is Any):
        return {key: decode_argument(item, item_types.get(dict, Any), store) for key, item in value.items()}

    if not has_references:
        return _decode_plain(value, members)

    if table_type and (parts := get_table_parts(value)):
        from podsteps.runtime import tables

        return tables.read_table(parts, table_type, store)
    if is_reference(value) and (Path in members or annotation is Any):
        return store.download(value)
    raise PermanentError(
        f"expected {annotation}, but got a stored {next(find_references(value))['podsteps']}."
    )


def encode_result(result: Any, store: Store, annotation: Any = Any) -> Any:
    """Return `result` as JSON. Its tables and files are written to `store`, and replaced by references."""

    def encode_object(value: Any) -> Any:
        if isinstance(value, Path):
            return store.upload(value)
        if isinstance(value, Iterator) or get_table_type(type(value)):
            from podsteps.runtime import tables

            return tables.write_table(value, store)
        if getattr(value, "shape", None) == ():  # A NumPy number, as from a sum.
            return value.item()
        if type(value).__name__ in ("NAType", "NaTType"):  # pandas' maximum of an empty column.
            return None
        if isinstance(value, datetime):  # Such as pandas' Timestamp.
            return value.isoformat()
        if hasattr(value, "as_py"):
            return value.as_py()
        hint = f" {RECORDS_HINT}" if isinstance(value, Iterable) else ""
        raise PermanentError(
            f"A step can return tables, paths and JSON values, not {type(value).__name__}.{hint}"
        )

    return msgspec.to_builtins(_replace_records(result, annotation), enc_hook=encode_object, str_keys=True)


def _replace_records(result: Any, annotation: Any) -> Any:
    """Replace each part of `result` that `annotation` declares as records with an iterator of tables."""
    members = list_union_members(annotation)
    if _is_records(result, members):
        from podsteps.runtime.records import convert_records

        return convert_records(result)
    for member in members:
        origin, arguments = get_origin(member), get_args(member)
        if not _contains_records(arguments):
            continue
        if isinstance(result, dict) and origin is dict:
            return {key: _replace_records(item, arguments[-1]) for key, item in result.items()}
        if isinstance(result, list | tuple) and origin in (list, tuple):
            is_variadic = origin is list or arguments[-1] is ...
            item_types = chain(arguments[:1] * len(result) if is_variadic else arguments, repeat(Any))
            return list(map(_replace_records, result, item_types, strict=False))
    return result


def _contains_records(annotations: Iterable[Any]) -> bool:
    members = chain.from_iterable(map(list_union_members, annotations))
    return any(map(is_record_stream, members))


def _is_records(result: Any, members: tuple[Any, ...]) -> bool:
    if isinstance(result, list | tuple):  # Valid JSON, which `expand_kwargs` may depend on.
        return Records in members
    if not _contains_records(members) or get_table_type(type(result)):
        return False
    is_iterable = isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping)
    if not is_iterable and members == (Records,):
        raise PermanentError(
            f"The step is annotated with Records, but returned {type(result).__name__}. "
            "Return a list of dictionaries, or yield them."
        )
    return is_iterable


def _read_empty_table(table_type: str, store: Store) -> Any:
    """Return the value of an empty fan-out: a table with no rows and no columns."""
    import pyarrow as pa

    from podsteps.runtime import tables

    return tables.read_table([tables.write_table(pa.table({}), store)], table_type, store)


def _decode_plain(value: Any, members: tuple[Any, ...]) -> Any:
    plain_types = [
        member for member in members if not get_table_type(member) and not is_table_collection(member)
    ]
    if str in plain_types and Path in plain_types:
        plain_types.remove(Path)
    if not plain_types or (value is not None and plain_types == [type(None)]):
        actual = "nothing" if value in (None, []) else type(value).__name__
        hint = f" {RECORDS_HINT}" if actual == "list" else ""
        raise PermanentError(f"expected a table, but got {actual}. Did the upstream task return one?{hint}")
    if isinstance(value, str) and all(
        (get_origin(member) or member) in (list, dict, type(None)) for member in plain_types
    ):
        value = _parse_json(value)
    try:
        # Not strict, because a template always renders a string.
        return msgspec.convert(value, reduce(or_, plain_types), strict=False, dec_hook=_decode_path)
    except msgspec.ValidationError as error:
        raise PermanentError(f"{error}, for {value!r:.200}") from None


def _parse_json(text: str) -> Any:
    """Parse a list or a dictionary, which a template can render only as a string."""
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise PermanentError(
            f"expected JSON, but got {text!r:.200}. End a template with `| tojson`."
        ) from None


def _decode_path(annotation: type, value: Any) -> Any:
    if annotation is not Path:
        raise TypeError(f"Expected {annotation.__name__}")
    return Path(value)
