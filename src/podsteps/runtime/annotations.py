"""What a step's annotations say about tables and records. Imports neither pandas nor pyarrow."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeAliasType, Union, get_args, get_origin

from podsteps import Records

TABLE_TYPES = ("DataFrame", "Table", "RecordBatch", "RecordBatchReader")
# The table type of an iterator, by the type of its items.
ITERATOR_TYPES = {"RecordBatch": "RecordBatchReader", "DataFrame": "DataFrames"}
RECORD_TYPES = ("Records", "RecordIterator")
STREAM_ORIGINS = (Iterator, Iterable, Generator)
RECORDS_HINT = "To store dictionaries as a table, annotate their step `-> Records`, from podsteps."


def resolve_alias(annotation: Any) -> Any:
    """Expand `type` aliases, except `Records`: unlike its value, it makes a table of a returned list."""
    if isinstance(annotation, TypeAliasType) and annotation is not Records:
        return resolve_alias(annotation.__value__)
    return Any if annotation is object else annotation


def list_union_members(annotation: Any) -> tuple[Any, ...]:
    if get_origin(annotation := resolve_alias(annotation)) is not Union:
        return (annotation,)
    return tuple(member for argument in get_args(annotation) for member in list_union_members(argument))


def get_table_type(annotation: Any) -> str | None:
    """Return the name of the Python type in which `annotation` takes a table, or None."""
    if annotation is Records:
        return "Records"
    if (origin := get_origin(annotation)) in STREAM_ORIGINS and get_args(annotation):
        item_type = resolve_alias(get_args(annotation)[0])
        if _is_record(item_type):
            return "Records" if origin is Iterable else "RecordIterator"
        return ITERATOR_TYPES.get(get_table_type(item_type) or "")
    library = getattr(annotation, "__module__", "").partition(".")[0]
    name = getattr(annotation, "__name__", "")
    return name if library in ("pandas", "pyarrow") and name in TABLE_TYPES else None


def is_table_collection(annotation: Any) -> bool:
    """Return True for a list or dict that may hold tables. msgspec cannot convert those as a whole."""
    if get_origin(annotation) not in (list, dict) or not get_args(annotation):
        return False
    return any(map(get_table_type, list_union_members(get_args(annotation)[-1])))


def is_record_stream(annotation: Any) -> bool:
    """Return True if a result with `annotation` is an iterable of records, or of pages of them."""
    if get_origin(annotation) not in STREAM_ORIGINS or not get_args(annotation):
        return annotation is Records
    item_types = list_union_members(get_args(annotation)[0])
    pages = (item_type for item_type in item_types if get_origin(item_type) in (list, tuple, Sequence))
    return any(map(_is_record, chain(item_types, *map(get_args, pages))))


def _is_record(annotation: Any) -> bool:
    """Return True for a mapping, which includes a TypedDict."""
    classes = (get_origin(member) or member for member in list_union_members(annotation))
    return any(isinstance(cls, type) and issubclass(cls, Mapping) for cls in classes)
