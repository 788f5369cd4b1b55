"""Schema evolution: creating the table, adding columns, and widening those that the loader created."""

from collections.abc import Collection

import psycopg

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.converter import ColumnConverter
from podsteps.schema.database_types import DatabaseType
from podsteps.schema.values.nulls import NULL_MARKERS
from podsteps.sources.files.dataset import Dataset
from podsteps.warehouse import rewrite, source_types
from podsteps.warehouse.alteration import TableChange
from podsteps.warehouse.database import LockTimeoutError, quote_identifier, quote_literal, translate_errors
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.target import Target

# (the column's type, the input's type): a type that holds every value of both.
WIDER_TYPES = {
    ("bigint", "numeric"): "numeric",
    ("bigint", "real"): "numeric",
    ("bigint", "double precision"): "numeric",
    ("real", "double precision"): "double precision",
    ("date", "timestamp"): "timestamp",
}
SAFE_CHANGES = {(old, new) for (old, _), new in WIDER_TYPES.items()} | {
    *(("smallint", wider) for wider in ("integer", "bigint", "numeric")),
    *(("integer", wider) for wider in ("bigint", "numeric")),
}


class SchemaChange(TableChange):
    """The DDL that one table needs before it can store the input."""

    def __init__(self, target: Target, data: Dataset, mode: LoadMode, key: Collection[str]) -> None:
        super().__init__(target)
        self._data = data
        self._mode = mode
        self._added = {
            name: column.declared_type
            or source_types.infer_column_type(target.database, column, is_key=name in key)
            or "text"
            for name, column in data.columns.items()
            if name not in target.columns
        }
        self._definitions = [
            f"{quote_identifier(name)} {data_type}" for name, data_type in self._added.items()
        ]
        if not target.columns.keys() >= mode.reserved_columns.keys():
            if not target.is_new:
                raise PermanentError(
                    f"{format_option('mode', mode.name)} needs the columns "
                    f"{' and '.join(mode.reserved_columns)}, "
                    f"which {target.table} lacks."
                )
            self._definitions += [
                f"{name} {definition}" for name, definition in mode.reserved_columns.items()
            ]
        self._empty_columns: list[ColumnConverter] = []
        self._formats_intervals = False
        for name, column in data.columns.items():
            if name not in self._added:
                self._plan_type(column, is_key=name in key)

    @property
    def alters_table(self) -> bool:
        return bool(not self.target.is_new and (self._added or self.retyped))

    def _plan_type(self, column: ColumnConverter, *, is_key: bool) -> None:
        target, name = self.target, column.name
        old = target.columns[name].type
        new = column.declared_type or _infer_new_type(target, column, is_key=is_key)
        if not new or new == old or not _is_typed_by_loader(target, name):
            return
        source_type = _get_source_type(target, column)
        if source_type and (
            widening := source_types.format_widening(quote_identifier(name), source_type, new)
        ):
            expression = widening
            self._formats_intervals |= source_type.name == "interval"
        elif _is_lossless_change(old, new):
            expression = f"{quote_identifier(name)}::{new}"
        elif _is_column_empty(target, column):
            expression = f"null::{new}"
            self._empty_columns.append(column)
        elif self._mode.is_full_load:
            expression = f"{quote_identifier(name)}::text::{new}"
            self.discards_rows |= not _can_convert_stored_values(target, name, expression)
        else:
            raise PermanentError(
                f"Column {name} of {target.table} is {old}, and its values could change as {new}. "
                f"Change it with ALTER TABLE, or load all rows again with {format_option('mode', 'replace')}."
            )
        self.retyped[name] = rewrite.TypeChange(new, expression)

    def apply(self) -> None:
        """Run the DDL, and record in the table's state which types the loader chose."""
        target, state = self.target, self.target.state
        for column in self._empty_columns:
            if not _is_column_empty(target, column):  # The transaction that the lock waited for wrote to it.
                raise LockTimeoutError(f"Column {column.name} of {target.table} changed during the load.")
        if self._formats_intervals:
            target.database.execute(source_types.INTERVAL_STYLE)
        self._change_types()
        with translate_errors(f"Cannot load {self._data.source} into {target.table}"):
            if target.is_new:
                columns = ", ".join(self._definitions)
                target.database.execute(f"create table {target.sql} ({columns}) {self._mode.storage_clause}")
            elif self._definitions:
                clauses = ", ".join(f"add {definition}" for definition in self._definitions)
                target.database.execute(f"alter table {target.sql} {clauses}")
        if self._definitions or self.retyped:
            target.refresh_columns()
        for name in (*self._added, *self.retyped):
            is_declared = self._data.columns[name].declared_type
            (state.inferred_types if is_declared else state.declared_types).pop(name, None)
            (state.declared_types if is_declared else state.inferred_types)[name] = target.columns[name].type
        typed = {
            name for name, column in self._data.columns.items() if column.has_values or column.declared_type
        }
        state.untyped_columns = sorted({*state.untyped_columns, *self._added} - typed)
        for name, column in self._data.columns.items():
            column.may_become_text = _is_typed_by_loader(target, name)


def _infer_new_type(target: Target, column: ColumnConverter, *, is_key: bool) -> str | None:
    """Return the type that an existing column needs for the input's values, or None to keep its type."""
    old, new = target.columns[column.name].type, column.infer_type(is_key=is_key)
    if not new or old != target.state.inferred_types.get(column.name):
        return None
    if source_type := _get_source_type(target, column):
        return _widen_source_type(target, column, source_type, new, is_key=is_key)
    if new == old:
        return None
    if _is_column_empty(target, column) and (old == "text" or not column.can_convert(old)):
        return source_types.infer_column_type(target.database, column, is_key=is_key)
    wider = WIDER_TYPES.get((old, new))
    return wider if wider and not column.can_convert(old) else None


def _get_source_type(target: Target, column: ColumnConverter) -> DatabaseType | None:
    """Return the column's type if the loader took it from an annotation."""
    type_name = target.columns[column.name].type
    is_inferred = type_name == target.state.inferred_types.get(column.name)
    return source_types.get_source_type(column, type_name) if is_inferred else None


def _widen_source_type(
    target: Target, column: ColumnConverter, old_type: DatabaseType, input_type: str, *, is_key: bool
) -> str | None:
    """Return None if the values fit, or else the type of the source or the one that inference would have."""
    database = target.database
    if source_types.can_store_values(database, column, old_type, is_key=is_key):
        return None
    if wider := source_types.find_wider_source_type(database, column, old_type, is_key=is_key):
        return wider
    if _is_column_empty(target, column):
        return source_types.infer_column_type(database, column, is_key=is_key)
    inferred_type = old_type.inferred_type
    return (
        inferred_type if column.can_convert(inferred_type) else WIDER_TYPES.get((inferred_type, input_type))
    )


def _is_typed_by_loader(target: Target, name: str) -> bool:
    """Return False if a user created the column, or altered its type since the last load."""
    return target.columns[name].type in (
        target.state.inferred_types.get(name),
        target.state.declared_types.get(name),
    )


def _is_lossless_change(old: str, new: str) -> bool:
    return new == "text" or (old, new) in SAFE_CHANGES or (new == "numeric" and old.startswith(new))


def _can_convert_stored_values(target: Target, name: str, expression: str) -> bool:
    try:
        with target.database.connection.transaction():
            return not target.has_rows(f"{expression}::text <> {quote_identifier(name)}::text")
    except psycopg.DataError:
        return False


def _is_column_empty(target: Target, column: ColumnConverter) -> bool:
    """Return True if no stored value would be lost as null."""
    value = f"{quote_identifier(column.name)}::text"
    conditions = [f"{value} is not null"]
    if column.all_quoted:  # Such a source can represent a null only as "".
        conditions.append(f"{value} <> ''")
    if column.name in target.state.untyped_columns:
        markers = ", ".join(map(quote_literal, [*NULL_MARKERS, *column.extra_markers]))
        conditions += [f"{value} !~ '^[[:space:]\u00a0]+$'", f"btrim({value}) not in ({markers})"]
    return not target.has_row_security and not target.has_rows(" and ".join(conditions))
