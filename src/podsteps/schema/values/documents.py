"""Serializes Arrow values as JSON text."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import from_numpy, set_null_where, to_numpy, to_string_array, to_string_scalar
from podsteps.schema.types import normalize_layout


def to_json(array: pa.Array) -> pa.Array:
    """Serialize each value. Null stays null, bytes use PostgreSQL's hex format, and NaN is a string."""
    array = normalize_layout(array)
    data_type = array.type
    if isinstance(data_type, pa.JsonType):
        return array.storage.cast(pa.string())
    if pa.types.is_struct(data_type):
        members = [
            _concatenate(_quote_strings(to_string_array([field.name]))[0], ":", _serialize_members(values))
            for field, values in zip(data_type, array.flatten(), strict=True)
        ]
        body = (
            pc.binary_join_element_wise(*members, to_string_scalar(",")) if members else to_string_scalar("")
        )
        return pc.if_else(array.is_valid(), _concatenate("{", body, "}"), to_string_scalar(None))
    if pa.types.is_map(data_type):
        entries = array.view(pa.list_(data_type.field(0)))
        keys, items = entries.flatten().flatten()
        keys = to_json(keys)
        keys = pc.if_else(pc.starts_with(keys, '"'), keys, _quote_strings(keys))
        return _concatenate(
            "{", _join_items(entries, _concatenate(keys, ":", _serialize_members(items))), "}"
        )
    if pa.types.is_nested(data_type):
        return _concatenate("[", _join_items(array, _serialize_members(pc.list_flatten(array))), "]")
    if pa.types.is_binary(data_type):
        return _quote_strings(
            to_string_array([None if data is None else f"\\x{data.hex()}" for data in array.to_pylist()])
        )
    if pa.types.is_duration(data_type):
        return _quote_strings(_concatenate(array.cast(pa.int64()).cast(pa.string()), f" {data_type.unit}"))
    strings = array.cast(pa.string())
    if pa.types.is_floating(data_type):
        return pc.if_else(pc.is_finite(array), strings, _quote_strings(strings))
    needs_quotes = pa.types.is_string(data_type) or pa.types.is_temporal(data_type)
    return _quote_strings(strings) if needs_quotes else strings


def check_json(documents: pa.Array) -> pa.Array:
    """Return `documents`, or raise ValueError if one is not valid JSON."""
    for document in documents.drop_null().to_pylist():
        try:
            msgspec.json.decode(document, type=msgspec.Raw)
        except msgspec.DecodeError, RecursionError:
            raise ValueError("is not valid JSON") from None
    return documents


def _serialize_members(array: pa.Array) -> pa.Array:
    """Serialize the members of a container, in which a null is the JSON literal."""
    return to_json(array).fill_null(to_string_scalar("null"))


def _join_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Join the flattened `items` of each of `lists` with commas."""
    lengths = to_numpy(pc.list_value_length(lists).cast(pa.int64()), np.int64) * to_numpy(
        lists.is_valid(), bool
    )
    offsets = from_numpy(np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32))
    return set_null_where(
        lists.is_null(), pc.binary_join(pa.ListArray.from_arrays(offsets, items), to_string_scalar(","))
    )


def _concatenate(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(
        *(to_string_scalar(part) if isinstance(part, str) else part for part in parts), to_string_scalar("")
    )


def _quote_strings(strings: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(strings, r'[\x00-\x1f"\\]')).as_py():
        return to_string_array(
            [None if text is None else msgspec.json.encode(text).decode() for text in strings.to_pylist()]
        )
    return _concatenate('"', strings, '"')
