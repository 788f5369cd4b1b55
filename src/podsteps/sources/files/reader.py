"""A dataset as an Arrow stream, for use inside steps."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from podsteps import task
from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.arrays import from_numpy, to_numpy, to_string_array, to_string_scalar
from podsteps.schema.converter import ColumnConverter
from podsteps.schema.decimals import get_decimal_type
from podsteps.schema.empty_files import mark_empty_file
from podsteps.schema.model import Column, Schema
from podsteps.schema.type_names import SIZED_TYPE
from podsteps.schema.types import ARROW_TYPES
from podsteps.schema.values.numbers import count_digits
from podsteps.sources import null_fields
from podsteps.sources.files.batches import Batch
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.discovery import share_sessions
from podsteps.sources.files.options import ReadOptions


def open_reader(
    source: Any, options: ReadOptions, connection: Connection | None = None
) -> pa.RecordBatchReader:
    """Infer the schema of `source`, and return a reader of its converted rows."""
    with share_sessions(), ExitStack() as stack:
        data = stack.enter_context(closing(Dataset(source, options, connection=connection)))
        data.infer_schema()
        for note in data.notes:
            print(note, file=sys.stderr)
        for column in data.columns.values():
            column.may_be_infinite = False  # Arrow has no infinite date.
        types = {name: _get_target_type(column) for name, column in data.columns.items()}
        schema = Schema(tuple(_describe_column(data, *item) for item in types.items())).to_arrow()
        if is_records := data.has_only_records:
            schema = null_fields.mark_schema(schema)
        task.empty_files.update(data.empty_files)
        empty_file = next(iter(data.empty_files), None)
        schema = mark_empty_file(schema, empty_file)

        def create_record_batch(batch: Batch) -> pa.RecordBatch:
            arrays = [_cast_array(batch.arrays[field.name], field.type) for field in schema]
            rows = pa.record_batch(arrays, schema=schema)
            if not is_records:
                return rows
            return mark_empty_file(
                null_fields.attach_descriptions(rows, _describe_rows(data, batch)), empty_file
            )

        batches = data.convert_batches(types, create_record_batch)
        cleanup = stack.pop_all()

    def read_batches() -> Iterator[pa.RecordBatch]:
        with cleanup:
            yield from batches

    return pa.RecordBatchReader.from_batches(schema, read_batches())


def _describe_rows(data: Dataset, batch: Batch) -> pa.Array:
    """List the columns that each record has as null, as `to_table` does."""
    members = [to_string_array([""] * len(batch.locations))]
    for name, array in batch.arrays.items():
        if array.null_count:
            is_listed = to_numpy(array.is_null(), bool) & ~data.find_omitted(batch.chunk, name)
            members.append(
                pc.if_else(
                    from_numpy(is_listed), to_string_scalar(f"{json.dumps(name)}:null,"), to_string_scalar("")
                )
            )
    body = pc.ascii_rtrim(pc.binary_join_element_wise(*members, to_string_scalar("")), ",")
    return pc.binary_join_element_wise(
        to_string_scalar("{"), body, to_string_scalar("}"), to_string_scalar("")
    ).view(pa.binary())


def _get_target_type(column: ColumnConverter) -> str:
    type_name = (column.declared_type or column.infer_type() or "text").partition("(")[0]
    return type_name if type_name in ARROW_TYPES else "text"


def _describe_column(data: Dataset, name: str, target_type: str) -> Column:
    column = data.columns[name]
    arrow_type = _infer_arrow_type(data, column, target_type)
    return Column(name, arrow_type, None if column.declared_type else column.source_type)


def _infer_arrow_type(data: Dataset, column: ColumnConverter, target_type: str) -> pa.DataType:
    name = column.name
    if target_type == "jsonb":
        return pa.json_()
    if target_type == "interval":
        arrow_types = (column.convert_values(*chunk, target_type).type for chunk in data.scan_column(name))
        return next(arrow_types, ARROW_TYPES[target_type])
    if (
        column.is_empty
        and not column.declared_type
        and not any(values.type for values, _ in data.scan_column(name))
    ):
        return pa.null()
    if target_type != "numeric":
        return ARROW_TYPES[target_type]
    try:
        digit_counts = list(
            data.convert_batches({name: target_type}, lambda batch: count_digits(batch.arrays[name]))
        )
        integer_digits, scale = (
            max((counts[index] for counts in digit_counts), default=0) for index in (0, 1)
        )
        if sized := SIZED_TYPE.fullmatch(column.declared_type or ""):
            scale = max(scale, int(sized[3]))  # The declared scale is a minimum: nothing is rounded.
        return get_decimal_type(integer_digits, scale)
    except ValueError as error:
        settings = (format_option("types", {name: fallback}) for fallback in ("text", "double precision"))
        raise PermanentError(f"{data.source}, column {name}: {error}. Set {' or '.join(settings)}.") from None


def _cast_array(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if array.null_count == len(array):
        return pa.nulls(len(array), arrow_type)
    if pa.types.is_decimal(arrow_type) and pa.types.is_integer(array.type):
        array = pc.cast(array, pa.string())
    return array.cast(arrow_type)
