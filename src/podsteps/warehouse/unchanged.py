"""Keeping a merge's unchanged rows out of its stage.

The server sends a row faster than it stages and joins one. So for each batch, the stored rows in the range of
its keys are fetched, and compared with the encoded input byte for byte. A row that is not found equal is only
staged, so the range and the fetching affect the speed, and never the result.
"""

from array import array
from collections.abc import Iterable, Mapping
from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import NumpyArray, split_buffer, to_numpy
from podsteps.schema.types import INTEGER_TYPES
from podsteps.sources.copy_stream import stream_copy
from podsteps.sources.files.batches import Batch
from podsteps.sources.files.threads import map_in_threads
from podsteps.warehouse import binary
from podsteps.warehouse.context import LoadContext
from podsteps.warehouse.database import Database, format_column_list, quote_identifier
from podsteps.warehouse.stage import INDEX, INDEX_COLUMN, Stage, format_join_condition
from podsteps.warehouse.transfer import ROW_INDEX, ExtraColumn, Transfer

MIN_BATCH_ROWS = 100  # Fewer rows are not worth a query.
MAX_FETCHED_BYTES = 32 << 20  # For one batch.
# Fetching stops once the fetched bytes exceed twice those of the unchanged rows by this much.
MAX_WASTED_BYTES = 16 << 20
# An index that finds a range of the key's first column, and by which an input row has at most one stored row.
HAS_UNIQUE_INDEX = """
    select exists (
        select from pg_index i join pg_class t on t.oid = indrelid,
            (select array_agg(attnum order by array_position(%s, attname::text)) from pg_attribute
             where attrelid = %s and attname = any(%s)) k (numbers)
        where indrelid = %s and indisunique and indisvalid and (relkind = 'p' or not relhassubclass)
            and indkey[0] = numbers[1] and (indkey::int2[])[0:indnkeyatts - 1] <@ numbers
            and (indpred is null or (%s and pg_get_expr(indpred, indrelid) = '(valid_to IS NULL)'))
    )
"""


class _CopyOutput(NamedTuple):
    blocks: list[bytearray]  # Up to MAX_FETCHED_BYTES.
    message_sizes: array[int]  # Each row is one message.

    def split_rows(self) -> pa.Array:
        # Unlike bytes.join, NumPy releases the GIL, which the thread that receives rows needs.
        data = np.concatenate([np.frombuffer(block, np.uint8) for block in (bytearray(), *self.blocks)])
        # The header is part of the first message, and the trailer is the last one.
        ends = np.frombuffer(self.message_sizes, np.intc)[:-1].cumsum()
        return split_buffer(data, np.append(min(len(binary.HEADER), len(data)), ends[ends <= len(data)]))


class _Comparison(NamedTuple):
    changed_rows: pa.Array  # Encoded.
    row_indexes: NumpyArray  # Of `changed_rows`.
    skipped_count: int
    wasted_bytes: int


def can_skip_rows(context: LoadContext, types: dict[str, str]) -> bool:
    """Return True if nothing in the load needs an unchanged row, and equal bytes mean equal values."""
    target, key = context.target, context.key
    return (
        not (target.is_new or context.cursor or context.selection or context.options.checks.has_row_checks)
        and types[key[0]] in INTEGER_TYPES
        and not any(types[name] == "numeric" for name in key)  # See `check_numeric_keys`.
        and all(
            data_type in (column.type, "text" if column.is_text else column.base_type)
            for data_type, column in ((types[name], target.columns[name]) for name in types)
        )
    )


class ChangedRowTransfer(Transfer):
    """Sends only the rows that it does not find in the table. `can_skip_rows` must be true."""

    def __init__(self, context: LoadContext, types: dict[str, str], current_condition: str) -> None:
        super().__init__(context.data, types, context.key, context.progress)
        self._target, self._key = context.target, context.key
        self._current_condition = current_condition
        self._is_history = context.options.mode == "history"
        self._wasted_bytes = 0

    def copy_rows(
        self, database: Database, table: str, extra: Mapping[str, ExtraColumn] = {}, *, freeze: bool = False
    ) -> int:
        """COPY the new and the changed rows into `table`, and return the count of all input rows."""

        self.progress.begin_activity("comparing")
        row_count = 0
        with (
            # Without statistics, the planner could scan the table for each batch.
            database.override_setting("enable_seqscan", "off"),
            closing(self._convert_batches(lambda batch: batch)) as batches,
        ):
            fetched = ((batch, self._fetch_stored_rows(batch)) for batch in batches)
            for changed, row_indexes, skipped_count, wasted_bytes in map_in_threads(
                lambda pair: self._compare_rows(*pair, extra.values()), fetched, thread_count=2
            ):
                if len(changed):
                    row_count += self._send_rows(database, table, extra, [changed], row_indexes=row_indexes)
                self.skipped_count += skipped_count
                self._wasted_bytes += wasted_bytes
        return row_count + self.skipped_count

    def _compare_rows(
        self, batch: Batch, output: _CopyOutput | None, extra: Iterable[ExtraColumn]
    ) -> _Comparison:
        skipped_count, wasted_bytes = 0, int(np.sum(output.message_sizes)) if output else 0
        if output and (stored_rows := output.split_rows()):
            rows = self._encode_rows(batch, [], "canonical")
            is_unchanged = _find_equal_rows(rows, stored_rows)
            wasted_bytes -= 2 * rows.nbytes * is_unchanged.true_count // len(rows)
            if 2 * is_unchanged.true_count >= len(rows):  # Fewer would not pay for `complete_stage`.
                skipped_count, batch = (
                    is_unchanged.true_count,
                    batch.filter_rows(~to_numpy(is_unchanged, bool)),
                )
        changed = self._encode_rows(batch, extra, "compact")
        return _Comparison(changed, batch.row_indexes, skipped_count, wasted_bytes)

    def _fetch_stored_rows(self, batch: Batch) -> _CopyOutput | None:
        """Fetch the rows that most likely have the keys of `batch`, unless that does not pay."""
        keys = to_numpy(batch.arrays[self._key[0]].cast(pa.int64()), np.int64)
        if len(keys) < MIN_BATCH_ROWS or self._wasted_bytes > MAX_WASTED_BYTES or not self._has_index:
            return None
        low, high = _estimate_range(keys)
        query = (
            f"copy (select {format_column_list(self.types)} from {self._target.sql} t "
            f"where {quote_identifier(self._key[0])} between {low} and {high} "
            f"and {self._current_condition} limit {2 * len(keys)}) to stdout (format binary)"
        )
        connection, output, byte_count = self._target.database.connection, _CopyOutput([], array("i")), 0
        try:
            for block in stream_copy(connection, query, output.message_sizes):
                if (byte_count := byte_count + len(block)) <= MAX_FETCHED_BYTES:
                    output.blocks.append(block)
        except KeyboardInterrupt:
            connection.close()  # It cannot send a rollback in the middle of a COPY.
            raise
        return output

    @cached_property
    def _has_index(self) -> bool:
        oid, key = self._target.oid, self._key
        return bool(self._target.database.fetch_value(HAS_UNIQUE_INDEX, key, oid, key, oid, self._is_history))

    def complete_stage(self, stage: Stage, *, needs_keys: bool) -> None:
        """Stage the skipped rows whose key a staged row repeats. With `needs_keys`, set `stage.keys_sql`."""
        database, key = stage.database, self._key
        has_staged_rows = stage.row_count > self.skipped_count
        may_repeat = has_staged_rows and key[0] not in stage.ascending_columns
        if not (self.skipped_count and (may_repeat or needs_keys)):
            return
        keys = stage.keys_sql = stage.format_temporary_name("input_keys")
        database.execute(
            f"create temp table {keys} on commit drop "
            f"as select {format_column_list([*key, ROW_INDEX])} from {stage.sql} with no data"
        )
        transfer = Transfer(self.data, {name: self.types[name] for name in key}, [], self.progress)
        transfer.copy_rows(database, keys, {ROW_INDEX: INDEX_COLUMN})
        database.execute(f"analyze {keys}")
        if may_repeat:  # A skipped row equals the stored one, so its values are taken from there.
            key_list = format_column_list(key)
            database.execute(
                f"insert into {stage.sql} ({format_column_list(stage.columns)}, {INDEX}) "
                f"select {format_column_list(stage.columns, 't')}, s.{INDEX} from "
                f"(select {key_list}, {INDEX} from {keys} where ({key_list}) in "
                f"(select {key_list} from {stage.sql}) except select {key_list}, {INDEX} from {stage.sql}) s "
                f"join {self._target.sql} t on {format_join_condition(key)} and {self._current_condition}"
            )


def _find_equal_rows(rows: pa.Array, stored_rows: pa.Array) -> pa.Array:
    if len(rows) == len(stored_rows):  # If most rows are at the same index, they need no hash table.
        is_equal = pc.equal(rows, stored_rows)
        if is_equal.true_count > 0.8 * len(rows):
            return is_equal
    return pc.is_in(rows, stored_rows)


def _estimate_range(keys: NumpyArray) -> tuple[int, int]:
    """Return the range of `keys` if they are sorted, in either direction and with a few exceptions."""
    low, high = sorted(int(np.sort(end)[len(end) // 2]) for end in (keys[:9], keys[-9:]))
    margin = (high - low) // 16 + 9
    return max(low - margin, int(keys.min())), min(high + margin, int(keys.max()))
