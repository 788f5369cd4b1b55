"""Which fields of a record were null, as opposed to omitted. A table shows both as null.

`to_table` describes each row by a JSON object that has the record's structure and only its null fields.
The descriptions are stored in the schema's metadata, with a checksum that a filter or a sort invalidates.
"""

import zlib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa

METADATA_KEY = b"podsteps.null_fields"
EMPTY_OBJECT = True  # Arrow has no value for one, so it may have become null.
# By name, since pandas need not be installed.
PANDAS_NULL_CLASSES = ("NAType", "NaTType")
NEVER_NULL = frozenset({str, int, bool, Decimal})
LIST_TYPES = (list, tuple)
MAPPING_TYPES = (dict, Mapping)  # The check for dict is the faster one.

type TableOrBatch = pa.Table | pa.RecordBatch

_decode_exact_json = msgspec.json.Decoder(float_hook=Decimal).decode
_encode_exact_json = msgspec.json.Encoder(decimal_format="number").encode


def describe_records(records: Iterable[Mapping[str, Any]]) -> pa.Array:
    """Return the JSON description of each record's null fields."""
    return pa.array([msgspec.json.encode(_find_nulls(record.items())) for record in records], pa.binary())


def _find_nulls(members: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    nulls: dict[str, Any] = {}
    for key, value in members:
        if type(value) in NEVER_NULL:
            continue
        if isinstance(value, float):
            if value != value:
                nulls[str(key)] = None
        elif value is None or type(value).__name__ in PANDAS_NULL_CLASSES:
            nulls[str(key)] = None
        elif isinstance(value, LIST_TYPES):
            if items := _find_nulls(enumerate(value)):
                nulls[str(key)] = items
        elif isinstance(value, MAPPING_TYPES) and (
            nested := _find_nulls(value.items()) if value else EMPTY_OBJECT
        ):
            nulls[str(key)] = nested
    return nulls


def has_descriptions(schema: pa.Schema) -> bool:
    return METADATA_KEY in (schema.metadata or ())


def mark_schema(schema: pa.Schema) -> pa.Schema:
    """Return the schema for a stream whose batches have descriptions."""
    return schema.with_metadata({METADATA_KEY: b""})


def attach_descriptions(data: TableOrBatch, descriptions: pa.Array) -> TableOrBatch:
    """Return `data` with one description for each row in its schema's metadata."""
    sink = pa.BufferOutputStream()
    batch = pa.record_batch([descriptions.dictionary_encode()], names=["description"])
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    names = data.schema.names
    stored = (names, _compute_checksum(data, names), sink.getvalue().to_pybytes())
    return data.replace_schema_metadata({METADATA_KEY: msgspec.msgpack.encode(stored)})


def get_descriptions(data: TableOrBatch) -> pa.Array:
    """Return a description for each row: null if the rows may have changed since they were described."""
    if stored := (data.schema.metadata or {}).get(METADATA_KEY):
        names, checksum, stream = msgspec.msgpack.decode(stored)
        if {*names} <= {*data.schema.names} and _compute_checksum(data, names) == checksum:
            return pa.ipc.open_stream(stream).read_next_batch()[0].dictionary_decode()
    return pa.nulls(len(data), pa.binary())


def _compute_checksum(data: TableOrBatch, names: list[str]) -> int:
    checksum = len(data) % 2**32
    for column in map(data.column, names):
        for array in getattr(column, "chunks", [column]):
            for buffer in filter(None, array.buffers()):
                checksum = zlib.crc32(buffer, checksum)
    return checksum


def find_description(description: Any, path: Iterable[str]) -> Any:
    """Return the part of a decoded description that is about the field at `path`, or {} if none is."""
    for key in path:
        description = description.get(key, {}) if isinstance(description, dict) else {}
    return description


def restore_document(document: str, description: Any) -> str:
    """Remove from a JSON value the null members that only other records had."""
    return _encode_exact_json(restore_value(_decode_exact_json(document), description)).decode()


def restore_value(value: Any, description: Any) -> Any:
    if description is EMPTY_OBJECT:
        return {}
    nulls = description or {}
    if isinstance(value, list):
        return [restore_value(item, nulls and nulls.get(str(index))) for index, item in enumerate(value)]
    if isinstance(value, dict):
        return {
            key: member if type(member) in NEVER_NULL else restore_value(member, nulls.get(key))
            for key, member in value.items()
            if member is not None or key in nulls
        }
    return value
