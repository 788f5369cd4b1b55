"""Tables in the store, as Parquet, and the Python types in which a step takes and returns them."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, groupby
from posixpath import dirname
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from podsteps.errors import PermanentError
from podsteps.protocol import Reference
from podsteps.runtime.annotations import RECORD_TYPES, RECORDS_HINT
from podsteps.runtime.record_descriptions import DescriptionWriter, describe_reader
from podsteps.runtime.records import StoredRecords
from podsteps.runtime.schema_unification import SchemaUnifier, has_only_nan
from podsteps.runtime.store import Store
from podsteps.runtime.table_reading import TableFiles
from podsteps.schema.empty_files import get_empty_file, mark_empty_file
from podsteps.sources import null_fields
from podsteps.sources.dataframes import from_pandas, to_pandas
from podsteps.sources.null_fields import TableOrBatch
from podsteps.sources.rereading import RereadableTable, create_reader

BATCH_BYTES = 16 * 2**20
MAX_BATCH_ROWS = 65_536


def read_table(parts: list[Reference], table_type: str, store: Store) -> Any:
    """Concatenate `parts` as `table_type`, which is a result of `get_table_type`."""
    unifier = SchemaUnifier("The tables cannot be gathered into one")
    for part in parts:
        file = pq.ParquetFile(store.open(part))
        unifier.add_table(file.schema_arrow, _find_populated_columns(file) if len(parts) > 1 else ())
    if empty_file := get_empty_file(unifier.schema):
        store.empty_files.add(empty_file)
    if table_type in RECORD_TYPES:
        records = StoredRecords(lambda: read_table(parts, "RecordBatchReader", store))
        return records if table_type == "Records" else iter(records)
    files = TableFiles(parts, unifier, store, use_threads=table_type in ("Table", "DataFrame"))
    reader = create_reader(RereadableTable(unifier.schema, files.read_batches, files.download_files))
    if table_type == "DataFrame":
        return to_pandas(reader.read_all())
    if table_type == "DataFrames":
        return map(to_pandas, reader if any(part.get("rows") for part in parts) else [reader.read_all()])
    return describe_reader(reader, parts, store, as_table=table_type == "Table")


def write_table(table: Any, store: Store) -> Reference:
    """Store a DataFrame, an Arrow table or reader, or an iterator of pieces, as one Parquet file."""
    with TemporaryFile() as spool:
        descriptions = DescriptionWriter(spool)
        return descriptions.save_file(_write_pieces(table, store, descriptions), store)


def _write_pieces(table: Any, store: Store, descriptions: DescriptionWriter) -> Reference:
    """Write `table` in segments: a Parquet file has one schema, so a piece that changes it starts a new one.

    If there are several segments, they are streamed into one file at the end.
    """
    unifier = SchemaUnifier("The step's batches differ")

    def conform_piece(piece: TableOrBatch) -> TableOrBatch:
        _check_unique_names(piece.schema)
        descriptions.add_piece(piece)
        populated = {name for name in piece.schema.names if piece[name].null_count < len(piece)}
        if null_fields.has_descriptions(piece.schema):
            piece = mark_empty_file(piece.replace_schema_metadata(), get_empty_file(piece.schema))
            populated = {name for name in populated if not has_only_nan(piece[name])}
        unifier.add_table(piece.schema, populated)
        return unifier.conform_batch(piece)

    pieces = map(conform_piece, _inherit_empty_file(_iterate_pieces(table), store))
    groups = groupby(pieces, lambda _: (unifier.schema, unifier.annotations))
    segments = [_write_file(schema, group, store) for (schema, _), group in groups]
    if not segments:
        raise PermanentError(
            "The step yielded no batch, so its columns are unknown. Yield an empty one, or raise Skip. "
            + RECORDS_HINT
        )
    if len(segments) == 1:
        return segments[0]
    reference = _write_file(unifier.schema, TableFiles(segments, unifier, store).read_batches(), store)
    for segment in segments:
        with suppress(OSError):  # Retention removes what remains.
            store.filesystem.delete_dir(dirname(segment["path"]))
    return reference


def _find_populated_columns(file: pq.ParquetFile) -> set[str]:
    """Return the columns that may have a non-null value, according to the footer's statistics."""
    metadata, populated = file.metadata, set()
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    flat_indices = {leaf.name: index for index, leaf in enumerate(metadata.schema) if leaf.name == leaf.path}
    for name in file.schema_arrow.names:
        for group in groups:
            statistics = group.column(flat_indices[name]).statistics if name in flat_indices else None
            if group.num_rows and (statistics is None or statistics.null_count != group.num_rows):
                populated.add(name)
                break
    return populated


def _iterate_pieces(table: Any) -> Iterator[TableOrBatch]:
    if isinstance(table, pa.RecordBatchReader):
        first = next(table, None)
        return chain([pa.Table.from_batches([], table.schema) if first is None else first], table)
    return map(_to_arrow, table if isinstance(table, Iterator) else [table])


def _inherit_empty_file(pieces: Iterable[TableOrBatch], store: Store) -> Iterator[TableOrBatch]:
    """Append the marker of an empty file among the step's inputs. A DataFrame or a record cannot carry it."""
    yield from pieces
    if store.empty_files:
        yield mark_empty_file(pa.table({}), min(store.empty_files))


def _to_arrow(piece: Any) -> TableOrBatch:
    if isinstance(piece, pa.Table | pa.RecordBatch):
        return piece
    if (pandas := sys.modules.get("pandas")) and isinstance(piece, pandas.DataFrame):
        return from_pandas(piece)
    hint = f" {RECORDS_HINT}" if isinstance(piece, Mapping | list) else ""
    raise PermanentError(
        f"A step may yield only tables and batches, and this one gave {type(piece).__name__}.{hint}"
    )


def _check_unique_names(schema: pa.Schema) -> None:
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise PermanentError(f"Column {name!r} occurs {count} times. Give each column a unique name.")


def _write_file(schema: pa.Schema, pieces: Iterable[TableOrBatch], store: Store) -> Reference:
    row_count = 0

    def write_rows(sink: pa.NativeFile) -> None:
        nonlocal row_count
        with _create_writer(sink, schema) as writer:
            for piece in pieces:
                writer.write(piece, row_group_size=_get_rows_per_batch(piece.nbytes, piece.num_rows))
                row_count += piece.num_rows

    reference = store.write("table", "table.parquet", write_rows)
    return reference | {"rows": row_count, "columns": [f"{field.name}: {field.type}" for field in schema]}


def _create_writer(sink: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    try:
        return pq.ParquetWriter(sink, schema, compression="lz4", **_choose_encodings(schema))
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:
        # Arrow's error does not name the column.
        for field in schema:
            try:
                pq.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
            except pa.ArrowException:
                raise PermanentError(
                    f"Column {field.name!r} has the type {field.type}, which Parquet cannot store. Cast it."
                ) from None
        raise


def _choose_encodings(schema: pa.Schema) -> dict[str, Any]:
    """Return the writer's options. Building a dictionary of numbers would take half of its time."""
    empty_file = pa.BufferOutputStream()
    pq.ParquetWriter(empty_file, schema).close()
    leaves = list(pq.read_metadata(empty_file.getvalue()).schema)
    # A column `a.b` has the same path as the member `b` of a column `a`, and may have another type.
    other_paths = {leaf.path for leaf in leaves if leaf.physical_type not in ("INT32", "INT64")}
    return {
        "use_dictionary": [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"],
        "column_encoding": {
            leaf.path: "DELTA_BINARY_PACKED" for leaf in leaves if leaf.path not in other_paths
        },
    }


def _get_rows_per_batch(byte_count: int, row_count: int) -> int:
    return max(1, min(MAX_BATCH_ROWS, BATCH_BYTES * row_count // max(byte_count, 1)))
