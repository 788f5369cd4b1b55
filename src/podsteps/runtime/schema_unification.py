"""One schema for tables whose columns differ: the batches of a step, or the outputs of a fan-out."""

from collections.abc import Collection
from math import isnan

import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.schema.database_types import get_common_type
from podsteps.schema.decimals import MAX_PRECISION, get_decimal_type
from podsteps.schema.empty_files import get_empty_file, mark_empty_file
from podsteps.schema.model import Column, Schema, annotate_field

MAX_INTEGER_DIGITS = 20

# What Arrow's schema equality ignores: the database types, and the marker of an empty file.
type Annotations = tuple[Schema, str | None]


class SchemaUnifier:
    """Widens `schema` to hold each table that is added. Columns are matched by name."""

    def __init__(self, error_prefix: str) -> None:
        self._error_prefix = error_prefix
        self._schema: pa.Schema | None = None
        self.annotations: Annotations | None = None  # Those of `schema`.
        self._populated: set[str] = set()

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def add_table(self, schema: pa.Schema, populated: Collection[str]) -> None:
        """Add a table in which only the columns named in `populated` have a non-null value.

        The type of any other column is a default, such as pandas' float64, which values override.
        """
        populated = {
            field.name for field in schema if field.name in populated and not pa.types.is_null(field.type)
        }
        if self._schema is None:
            self._set_schema(schema)
        elif not self._is_current_schema(schema):
            fields = {field.name: field for field in self._schema}
            for field in schema:
                current = fields.get(field.name)
                if current is None or pa.types.is_null(current.type):
                    fields[field.name] = field
                elif field.name in populated:
                    has_values = field.name in self._populated
                    fields[field.name] = self._unify_fields(current, field) if has_values else field
            unified = pa.schema([field.with_nullable(True) for field in fields.values()])
            self._set_schema(mark_empty_file(unified, get_empty_file(self._schema) or get_empty_file(schema)))
        self._populated.update(populated)

    def _set_schema(self, schema: pa.Schema) -> None:
        self._schema, self.annotations = schema, _get_annotations(schema)

    def _is_current_schema(self, schema: pa.Schema) -> bool:
        if schema.equals(self._schema, check_metadata=True):
            return True
        return bool(schema.equals(self._schema)) and _get_annotations(schema) == self.annotations

    def conform_batch(self, batch: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
        """Cast `batch`, whose table has been added, to `schema`."""
        if self._is_current_schema(batch.schema):
            return batch
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        arrays = [self._cast_column(columns.get(field.name), field, len(batch)) for field in self.schema]
        return type(batch).from_arrays(arrays, schema=self.schema)

    def _cast_column(self, column: pa.Array | None, field: pa.Field, row_count: int) -> pa.Array:
        if column is None or column.null_count == row_count:
            return pa.nulls(row_count, field.type)
        if not pa.types.is_floating(field.type) and has_only_nan(column):
            return pa.nulls(row_count, field.type)
        try:
            return _cast_array(column, field.type)
        except pa.ArrowException as error:
            raise PermanentError(
                f"{self._error_prefix}: column {field.name!r} does not fit {field.type}: {error}"
            ) from None

    def _unify_fields(self, first: pa.Field, second: pa.Field, parent: str = "") -> pa.Field:
        data_type = self._unify_types(first.type, second.type, parent + first.name)
        database_type = get_common_type(
            *(Column.from_arrow(field).database_type for field in (first, second))
        )
        return annotate_field(first.with_type(data_type).with_nullable(True), database_type)

    def _unify_types(self, first: pa.DataType, second: pa.DataType, path: str) -> pa.DataType:
        types = first, second
        if first == second or pa.types.is_null(second):
            return first
        if pa.types.is_null(first):
            return second
        if any(map(pa.types.is_dictionary, types)):
            first, second = (t.value_type if pa.types.is_dictionary(t) else t for t in types)
            return self._unify_types(first, second, path)
        if all(map(pa.types.is_struct, types)):
            fields = {field.name: field.with_nullable(True) for field in first}
            for field in second:
                fields[field.name] = self._unify_fields(fields.get(field.name, field), field, f"{path}.")
            return pa.struct(fields.values())
        if all(map(_is_list, types)):
            create_type = pa.list_ if all(map(pa.types.is_list, types)) else pa.large_list
            return create_type(self._unify_types(first.value_type, second.value_type, f"{path}[]"))
        if (common := _promote_scalar_types(first, second)) is not None:
            return common
        conflict = f"{first} in one table and {second} in another"
        if any(map(pa.types.is_decimal, types)) and any(map(pa.types.is_floating, types)):
            conflict = "exact in one table and floating-point in another"
        raise PermanentError(f"{self._error_prefix}: column {path!r} is {conflict}. Cast it to one type.")


def _cast_array(array: pa.Array | pa.ChunkedArray, data_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Cast each member separately. Arrow's cast corrupts an unchanged list that has a member of type null."""
    types = array.type, data_type
    if array.type == data_type:
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([_cast_array(chunk, data_type) for chunk in array.chunks], data_type)
    if all(map(pa.types.is_struct, types)):
        members = dict(zip(array.type.names, array.flatten(), strict=True))
        arrays = [
            _cast_array(members.get(field.name, pa.nulls(len(array))), field.type) for field in data_type
        ]
        return pa.StructArray.from_arrays(arrays, fields=list(data_type), mask=array.is_null())
    if all(map(_is_list, types)):
        array = pa.concat_arrays([array])  # `from_arrays` does not accept the offsets of a slice.
        array_class = pa.ListArray if pa.types.is_list(data_type) else pa.LargeListArray
        items = _cast_array(array.values, data_type.value_type)
        return array_class.from_arrays(array.offsets, items, data_type, mask=array.is_null())
    return array.cast(data_type)


def _is_list(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_list(data_type) or pa.types.is_large_list(data_type))


def has_only_nan(column: pa.Array) -> bool:
    """Return True for floats that are all NaN or null. In records, NaN may be the null of another type."""
    # Not pyarrow.compute, which is slow to import. The first number ends the loop.
    return pa.types.is_floating(column.type) and all(isnan(item.as_py()) for item in column if item.is_valid)


def _get_annotations(schema: pa.Schema) -> Annotations:
    return Schema.from_arrow(schema), get_empty_file(schema)


def _promote_scalar_types(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """Return a type to which a checked cast changes no value of either type, or None."""
    types = first, second
    if any(pa.types.is_decimal(t) or pa.types.is_uint64(t) for t in types) and all(
        pa.types.is_decimal(t) or pa.types.is_integer(t) for t in types
    ):
        decimals = [t if pa.types.is_decimal(t) else pa.decimal128(MAX_INTEGER_DIGITS) for t in types]
        scale = max(t.scale for t in decimals)
        return get_decimal_type(
            min(max(t.precision - t.scale for t in decimals), MAX_PRECISION - scale), scale
        )
    if all(pa.types.is_timestamp(t) and t.tz for t in types) and first.tz != second.tz:
        return _promote_scalar_types(pa.timestamp(first.unit, "UTC"), pa.timestamp(second.unit, "UTC"))
    # Arrow would promote a decimal to a float, and text to bytes.
    is_text = {t in (pa.string(), pa.large_string(), pa.string_view()) for t in types}
    if any(map(pa.types.is_decimal, types)) or len(is_text) > 1:
        return None
    try:
        schemas = [pa.schema({"column": data_type}) for data_type in types]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None
