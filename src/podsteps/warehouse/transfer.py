"""Sending the input's rows to the server."""

import math
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np
import psycopg
import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.schema.arrays import NumpyArray, get_data_buffer, to_numpy
from podsteps.schema.converter import ColumnConverter, ConversionError
from podsteps.schema.database_types import DatabaseType, parse_database_type
from podsteps.schema.types import ARROW_TYPES, INTEGER_TYPES
from podsteps.schema.validation import can_validate_locally
from podsteps.sources.files.batches import Batch
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.sampling import PredictionError
from podsteps.sources.postgres import flush_output
from podsteps.warehouse import binary
from podsteps.warehouse.binary_numerics import NumericLayout
from podsteps.warehouse.catalog import TableColumn
from podsteps.warehouse.database import COPY_CONTEXT, Database, format_column_list, translate_error
from podsteps.warehouse.digest import Digest
from podsteps.warehouse.progress import Progress
from podsteps.warehouse.target import Target

# A stage's own columns. No name in snake_case has a space.
ROW_INDEX = "podsteps row"
LOCATION = "podsteps location"  # The row's file and line, for messages that SQL builds.
STATES = "podsteps states"  # Which values the row omits.


class ExtraColumn(NamedTuple):
    """A column that is sent beside the input's."""

    type: str
    compute: Callable[[Batch], pa.Array]


class Transfer:
    def __init__(
        self, data: Dataset, types: dict[str, str], required: Collection[str], progress: Progress
    ) -> None:
        """`types` are the wire types. `required` are the key and the cursor, which cannot be null."""
        self.data = data
        self.types = types
        self.required = required
        self.progress = progress
        self._value_types = {name: _get_value_type(wire_type) for name, wire_type in types.items()}
        self.skipped_count = 0  # The rows that `copy_rows` counts, but does not send.
        self.digest: Digest | None = None  # If set, it is updated with the rows as they are sent.
        # The required integer columns that are strictly increasing so far, and the last value of each.
        self.increasing_columns = {name: -math.inf for name in required if types[name] in INTEGER_TYPES}

    def copy_rows(
        self, database: Database, table: str, extra: Mapping[str, ExtraColumn] = {}, *, freeze: bool = False
    ) -> int:
        """COPY the rows into `table`, with the `extra` columns, and return their count."""
        self.progress.begin_activity("writing")
        with closing(self._encode_batches(extra.values())) as batches:
            return self._send_rows(database, table, extra, batches, freeze=freeze)

    def _send_rows(
        self,
        database: Database,
        table: str,
        extra_names: Iterable[str],
        batches: Iterable[pa.Array],
        *,
        freeze: bool = False,
        row_indexes: NumpyArray | None = None,
    ) -> int:
        """Run one COPY of encoded rows. `row_indexes` are their indexes, unless they are the entire input."""
        columns = format_column_list([*self.types, *extra_names])
        statement = f"copy {table} ({columns}) from stdin (format binary, freeze {freeze})"
        cursor, is_mispredicted = database.connection.cursor(), False
        try:
            with cursor.copy(statement.encode()) as stream:
                stream.write(binary.HEADER)
                try:
                    for rows in batches:
                        stream.write(memoryview(get_data_buffer(rows)).cast("B"))
                        flush_output(database.connection)
                except PredictionError:  # Aborting the COPY would hide that someone has cancelled it.
                    is_mispredicted = True
                stream.write(binary.TRAILER)
        except psycopg.Error as error:
            raise translate_error(error, self._locate_error(error, row_indexes)) from None
        if is_mispredicted:
            raise PredictionError
        return cursor.rowcount

    def compute_digest(self) -> None:
        """Encode the rows to update `digest`, and send none. Raise ConversionError if one does not fit."""
        self.progress.begin_activity("comparing with the earlier try")
        for name, wire_type in self.types.items():
            validated_type = _get_validated_type(wire_type)
            if validated_type and not self.data.columns[name].can_store_as(validated_type):
                raise ConversionError(f"{self.data.source}, column {name} does not fit the type {wire_type}.")
        deque(self._encode_batches([]), maxlen=0)

    def _encode_batches(self, extra: Collection[ExtraColumn]) -> Generator[pa.Array]:
        def encode_batch(batch: Batch) -> tuple[pa.Array, pa.Array]:
            rows = self._encode_rows(batch, extra, "stable" if self.digest else "compact")
            return rows, self._encode_rows(batch, [], "stable") if self.digest and extra else rows

        with closing(self._convert_batches(encode_batch)) as batches:
            for rows, plain_rows in batches:
                if self.digest:
                    self.digest.add_rows(plain_rows)
                yield rows

    def _convert_batches[Result](self, transform: Callable[[Batch], Result]) -> Generator[Result]:
        """Yield `transform` of each batch, which runs in another thread."""

        def check_and_transform(batch: Batch) -> tuple[Result, dict[str, pa.Array], int]:
            self._check_required_columns(batch)
            return (
                transform(batch),
                {name: batch.arrays[name] for name in self.required},
                len(batch.locations),
            )

        with closing(self.data.convert_batches(self._value_types, check_and_transform)) as results:
            for result, required_arrays, row_count in results:
                self._track_order(required_arrays)
                self.progress.add_rows(row_count)
                yield result

    def _encode_rows(self, batch: Batch, extra: Iterable[ExtraColumn], layout: NumericLayout) -> pa.Array:
        columns = [
            (batch.arrays[name], "uuid" if self.types[name] == "uuid" else value_type)
            for name, value_type in self._value_types.items()
        ]
        columns += [(column.compute(batch), column.type) for column in extra]
        return binary.encode_rows(columns, len(batch.locations), layout)

    def _check_required_columns(self, batch: Batch) -> None:
        for name in self.required:
            if batch.arrays[name].null_count:
                location = batch.locations[to_numpy(batch.arrays[name].is_null(), bool).argmax()]
                raise PermanentError(
                    f"{self.data.format_location(int(location))}, column {name}: "
                    "a key or a cursor cannot be null."
                )

    def _track_order(self, arrays: dict[str, pa.Array]) -> None:
        for name, last_value in list(self.increasing_columns.items()):
            values = to_numpy(arrays[name].cast(pa.int64()), np.int64)
            if last_value < int(values[0]) and (values[:-1] < values[1:]).all():
                self.increasing_columns[name] = int(values[-1])
            else:
                del self.increasing_columns[name]

    def _locate_error(self, error: psycopg.Error, row_indexes: NumpyArray | None) -> str:
        """Return the file, line and column of `error`. COPY reports a row number, and not a line."""
        if not (match := COPY_CONTEXT.search(error.diag.context or "")):
            return self.data.source
        column = f", column {name}" if (name := match[2] or error.diag.column_name) else ""
        index = int(match[1]) - 1
        with suppress(PredictionError):  # A permanent error is then located when the load starts again.
            return self.data.locate_row(index if row_indexes is None else int(row_indexes[index])) + column
        return self.data.source


def get_wire_types(target: Target, data: Dataset) -> dict[str, str]:
    """Return the type in which each of the table's columns that the input has is sent."""
    return {
        name: _get_wire_type(
            data.columns[name], stored, is_inferred=target.state.inferred_types.get(name) == stored.type
        )
        for name, stored in target.columns.items()
        if name in data.columns
    }


def _get_wire_type(column: ColumnConverter, stored: TableColumn, *, is_inferred: bool) -> str:
    """Return the column's own type if COPY can write it directly, or else a type that the stage casts."""
    # Only where the loader chose the type: digests without stored wire types depend on the rules below.
    if is_inferred:
        validated_type = _get_validated_type(stored.type)
        if stored.type == "json" or (validated_type and column.can_store_as(validated_type)):
            return stored.type
    if stored.base_type == "money":
        return "numeric"
    if stored.base_type in ("interval", "bytea") and column.infer_type() != stored.base_type:
        return "text"
    return stored.base_type if stored.base_type in ARROW_TYPES else "text"


def _get_validated_type(wire_type: str) -> DatabaseType | None:
    """Parse `wire_type` if values must be validated before they are sent: COPY would round or cut them."""
    database_type = None if wire_type in ARROW_TYPES else parse_database_type(wire_type)
    return database_type if database_type and can_validate_locally(database_type) else None


def _get_value_type(wire_type: str) -> str:
    """Return the key of `ARROW_TYPES` to which values are converted before they are encoded."""
    database_type = None if wire_type in ARROW_TYPES else parse_database_type(wire_type)
    return database_type.value_type if database_type else wire_type
