"""Arrow tables, streams and DataFrames, whose columns already have types."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import to_numpy, to_string_array, to_string_scalar
from podsteps.schema.database_types import DatabaseType
from podsteps.schema.empty_files import get_empty_file
from podsteps.schema.model import Schema
from podsteps.schema.source_values import Header, Values
from podsteps.schema.types import infer_type_name, normalize_layout
from podsteps.schema.values.documents import to_json
from podsteps.sources import null_fields
from podsteps.sources.files.chunks import (
    CHUNK_BYTES,
    MAX_DEPTH,
    Chunk,
    InvalidInputError,
    JsonColumnPredicate,
    Part,
    check_column_count,
    create_depth_error,
    create_headers,
)
from podsteps.sources.files.presence import FieldPath
from podsteps.sources.rereading import RereadableTable, claim_table

MIN_CHUNK_BYTES = CHUNK_BYTES * 3 // 4
MIN_ROW_BYTES = 64  # Limits the rows of a narrow chunk, which grows when it is located and converted.
MIN_CELL_BYTES = 8  # Likewise for a cell: a small integer is encoded as a bigint.


@dataclass
class TableChunk(Chunk):
    empty_file: str | None = None  # From the schema's marker. Set only in a part's first chunk.


def create_part(name: str, data: pa.Table | pa.RecordBatchReader, is_document: JsonColumnPredicate) -> Part:
    """Create the part that consumes `data`. `is_document` selects the structs that are not flattened."""
    if null_fields.has_descriptions(data.schema):
        return Part(name, lambda: _read_records(data, is_document), "row")
    table = data if isinstance(data, pa.Table) else claim_table(data)
    if table is None:
        return Part(name, lambda: read_chunks(data.schema, data, is_document), "row")

    def read_table(field_name: str | None = None) -> Iterator[Chunk]:
        batches = table.read_batches(field_name) if isinstance(table, RereadableTable) else table.to_batches()
        return read_chunks(table.schema, batches, is_document, field_name)

    if isinstance(table, RereadableTable):
        table.download_files()  # Now, so that the network does not prolong a table's lock.
    return Part(name, read_table, "row", is_rereadable=True, read_field=read_table)


def read_chunks(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    is_document: JsonColumnPredicate,
    field_name: str | None = None,
) -> Iterator[Chunk]:
    """Yield a chunk without rows, which defines the columns, and then the rows in chunks of similar size.

    With `field_name`, the fields of other names are left out.
    """
    if field_name is not None:
        schema = pa.schema(map(schema.field, schema.get_all_field_indices(field_name)))
        batches = (batch.select(batch.schema.get_all_field_indices(field_name)) for batch in batches)
    for arrays, rows in _number_rows(schema, batches):
        yield _create_chunk(schema, arrays, rows, is_document)


def _read_records(data: pa.Table | pa.RecordBatchReader, is_document: JsonColumnPredicate) -> Iterator[Chunk]:
    """Yield chunks of records. Their descriptions are appended as a column, to be split with the rows."""
    schema = data.schema.remove_metadata().append(pa.field("", pa.binary()))
    tables = (
        pa.table([*piece.columns, null_fields.get_descriptions(piece)], schema=schema)
        for piece in ([data] if isinstance(data, pa.Table) else data)
    )
    documents: set[FieldPath] = {(field.name,) for field in schema if isinstance(field.type, pa.JsonType)}
    batches = chain.from_iterable(table.to_batches() for table in tables)
    for (*arrays, descriptions), rows in _number_rows(schema, batches):
        chunk = _create_chunk(data.schema, arrays, rows, is_document)
        _apply_descriptions(chunk, descriptions, documents)
        yield chunk


def _number_rows(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[tuple[list[pa.Array], range]]:
    yield [pa.nulls(0, field.type) for field in schema], range(0)
    first_row = 1
    for batch in _resize_batches(batches):
        yield batch.columns, range(first_row, first_row + len(batch))
        first_row += len(batch)


def _apply_descriptions(chunk: Chunk, descriptions: pa.Array, documents: set[FieldPath]) -> None:
    """Set the presence of `chunk`: a null is an omitted field, unless its row's description lists it.

    `documents` are the columns that came as JSON text, in which no row has gained another's fields.
    """
    presence = chunk.presence
    presence.is_records, presence.is_exact = True, not descriptions.null_count
    encoded = descriptions.view(pa.string()).fill_null(to_string_scalar("{}")).dictionary_encode()
    distinct = list(map(msgspec.json.decode, encoded.dictionary.to_pylist()))
    indices = to_numpy(encoded.indices, np.int32)
    is_valid = presence.objects | {
        header.path: to_numpy(values.array.is_valid(), bool) for header, values in chunk.columns.items()
    }
    for path, mask in is_valid.items():
        path_descriptions = [null_fields.find_description(description, path) for description in distinct]
        presence.fields[path] = mask | np.array([item != {} for item in path_descriptions], bool)[indices]
        is_empty_object = np.array([item is null_fields.EMPTY_OBJECT for item in path_descriptions], bool)[
            indices
        ]
        presence.objects[path] = presence.objects.get(path, np.False_) | is_empty_object
        values = chunk.columns.get(Header(path))
        if values and values.type == "jsonb" and presence.is_exact and path not in documents:
            restored = [
                null_fields.restore_document(document, path_descriptions[index])
                if "null" in (document or "")
                else document
                for document, index in zip(values.array.to_pylist(), indices, strict=True)
            ]
            chunk.columns[Header(path)] = Values("jsonb", to_string_array(restored))


def _resize_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Concatenate small batches and split large ones, to about CHUNK_BYTES each."""
    pending: list[pa.RecordBatch] = []
    pending_bytes = 0
    for batch in filter(len, batches):
        batch_bytes = max(batch.nbytes, len(batch) * max(MIN_ROW_BYTES, batch.num_columns * MIN_CELL_BYTES))
        is_large = batch_bytes > 2 * CHUNK_BYTES
        if not is_large:
            pending.append(batch)
            pending_bytes += batch_bytes
        if pending and (is_large or pending_bytes >= MIN_CHUNK_BYTES):
            yield pa.concat_batches(pending) if pending[1:] else pending[0]
            pending, pending_bytes = [], 0
        if is_large:
            step = max(1, len(batch) * CHUNK_BYTES // batch_bytes)
            # Copied, since a slice would carry its entire batch into the spool.
            yield from (pa.concat_batches([batch.slice(start, step)]) for start in range(0, len(batch), step))
    if pending:
        yield pa.concat_batches(pending)


def _create_chunk(
    schema: pa.Schema, arrays: list[pa.Array], rows: range, is_document: JsonColumnPredicate
) -> Chunk:
    chunk = TableChunk(
        {}, np.arange(rows.start, rows.stop), empty_file=None if rows else get_empty_file(schema)
    )
    columns = Schema.from_arrow(schema).columns
    for header, column, array in zip(create_headers(schema.names), columns, arrays, strict=True):
        if not rows and _get_nesting_depth(array.type) > MAX_DEPTH:
            raise create_depth_error()
        try:
            _add_array(chunk, header, array, is_document, column.database_type)
        except (pa.ArrowException, ValueError) as error:
            raise InvalidInputError(f"column {header.path[0]} cannot be read: {error}") from None
    return chunk


def _add_array(
    chunk: Chunk,
    header: Header,
    array: pa.Array,
    is_document: JsonColumnPredicate,
    database_type: DatabaseType | None = None,
) -> None:
    """Add `array` to `chunk`, flattening structs.

    A recursive closure would be a reference cycle, and retain each chunk until a garbage collection.
    """
    columns, array = chunk.columns, normalize_layout(array)
    if pa.types.is_struct(array.type) and array.type.num_fields and not is_document(header):
        chunk.presence.objects[header.path] = to_numpy(array.is_valid(), bool)
        members = create_headers((field.name for field in array.type), header.path)
        for member, values in zip(members, array.flatten(), strict=True):
            while member in columns:
                member = member._replace(repeat=member.repeat + 1)
            _add_array(chunk, member, values, is_document)
    elif pa.types.is_nested(array.type):
        columns[header] = Values("jsonb", to_json(array), database_type)
    elif isinstance(array.type, pa.JsonType):
        columns[header] = Values("jsonb", pc.cast(array.storage, pa.string()), database_type)
    else:
        columns[header] = Values(infer_type_name(array.type), array, database_type)
    check_column_count(len(columns))


def _get_nesting_depth(arrow_type: pa.DataType) -> int:
    level, depth = [arrow_type], 0
    while level := [outer.field(index).type for outer in level for index in range(outer.num_fields)]:
        depth += 1
    return depth
