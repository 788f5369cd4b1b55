"""A PostgreSQL source computes the checksums itself, and its rows are relayed without being decoded."""

from collections.abc import Buffer, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from podsteps.sources.sql.adapter import Adapter, SourceColumn, TableDefinition
from podsteps.sources.sql.postgres import PostgresAdapter
from podsteps.sources.sql.postgres.hashing import format_row_hash
from podsteps.warehouse.database import Database, quote_identifier
from podsteps.warehouse.replication.changes import format_range_query
from podsteps.warehouse.replication.checksums import Buckets, Checksums
from podsteps.warehouse.replication.readers.base import TableReader

COPY_HEADER_BYTES = 19
# A row of three bigints in a binary COPY.
CHECKSUM_ROW = np.dtype(
    [("", "V6"), ("bucket", ">i8"), ("", "V4"), ("sum", ">u8"), ("", "V4"), ("count", ">i8")]
)
# The planner expects a bucket for each row. It would sort the entire table, or not aggregate in parallel.
AGGREGATE_SETTINGS = "set local enable_sort = off; set local parallel_tuple_cost = 0"
DEFAULT_SETTINGS = "set local enable_sort = default; set local parallel_tuple_cost = default"
MONEY_SCALE = "select scale(1::money::numeric)"
# A hash depends on the server's byte order and encoding.
HASH_SAMPLE = "select hashtextextended('podsteps', 1) || current_setting('server_encoding')"
DATABASE_IDENTITY = "select extract(epoch from pg_postmaster_start_time()) || ' ' || current_database()"


class PostgresReader(TableReader):
    def __init__(self, adapter: PostgresAdapter, definition: TableDefinition, warehouse: Database) -> None:
        # A money value is an integer whose scale depends on the server's `lc_monetary`.
        has_money = any(column.type.startswith("money") for column in definition.columns)
        if has_money and adapter.fetch_value(MONEY_SCALE) != warehouse.fetch_value(MONEY_SCALE):
            definition = replace(definition, columns=tuple(map(_convert_money, definition.columns)))
        super().__init__(definition)
        self._adapter = adapter
        self._warehouse = warehouse
        self._table = adapter.catalog.format_table(definition.table)
        self._checksums: Checksums | None = None

    def get_checksums(self, shift: int = 0) -> Checksums:
        if self._checksums is None:
            self._adapter.execute(AGGREGATE_SETTINGS)
            self._checksums = self._compute_checksums(max(shift, self.min_shift))
            self._adapter.execute(DEFAULT_SETTINGS)
        return self._checksums

    def read_rows(self, buckets: Buckets | None = None) -> Iterator[Buffer]:
        selection = ", ".join(column.detail for column in self.definition.columns)
        query = f"select {selection} from {self._table} t"
        if buckets and self.has_ranges:
            query = format_range_query(query, self.key_columns[0].detail, buckets.to_ranges(), "bigint")
        elif buckets:
            query += f" where {_format_hash_condition(self.key_columns, buckets)}"
        return self._copy_query(query)

    def read_keys(self) -> Iterator[Buffer]:
        selection = ", ".join(column.detail for column in self.key_columns)
        return self._copy_query(f"select {selection} from {self._table} t")

    def format_copy_condition(self, buckets: Buckets, key_types: Mapping[str, str]) -> str | None:
        columns = [
            SourceColumn(name, type_name, f"t.{quote_identifier(name)}")
            for name, type_name in key_types.items()
        ]
        is_same_hash = (
            not self.has_ranges
            and [column.type for column in columns] == [column.type for column in self.key_columns]
            and self._adapter.fetch_value(HASH_SAMPLE) == self._warehouse.fetch_value(HASH_SAMPLE)
        )
        return _format_hash_condition(columns, buckets) if is_same_hash else None

    def _compute_checksums(self, shift: int) -> Checksums:
        row_hash = format_row_hash(self.definition.columns)
        query = (
            f"select bucket, (mod(mod(total, {1 << 64}) + {3 << 63}, {1 << 64}) - {1 << 63})::bigint, count "
            f"from (select {self._format_bucket(shift)} as bucket, sum({row_hash}) as total, count(*) "
            f"from {self._table} t group by 1) buckets"
        )
        checksums, data, offset = Checksums(shift), b"", COPY_HEADER_BYTES
        for block in self._copy_query(query):
            data += block
            rows = np.frombuffer(data, CHECKSUM_ROW, (len(data) - offset) // CHECKSUM_ROW.itemsize, offset)
            checksums.add(rows["bucket"], shift, rows["sum"], rows["count"])
            data, offset = data[offset + rows.nbytes :], 0
        return checksums

    def _format_bucket(self, shift: int) -> str:
        if self.has_ranges:
            return f"({self.key_columns[0].detail}::bigint >> {shift})"
        return f"({format_row_hash(self.key_columns)} >> {shift})" if self.key_columns else "0::bigint"

    def _copy_query(self, query: str) -> Iterator[bytearray]:
        return self._adapter.copy_query(query, self.definition.table)


def is_same_database(adapter: Adapter, warehouse: Database) -> bool:
    return isinstance(adapter, PostgresAdapter) and (
        adapter.fetch_value(DATABASE_IDENTITY) == warehouse.fetch_value(DATABASE_IDENTITY)
    )


def _format_hash_condition(key_columns: Sequence[SourceColumn], buckets: Buckets) -> str:
    numbers = ",".join(map(str, buckets.numbers.tolist()))
    return f"{format_row_hash(key_columns)} >> {buckets.shift} = any('{{{numbers}}}'::bigint[])"


def _convert_money(column: SourceColumn) -> SourceColumn:
    type_name = column.type.replace("money", "numeric")
    return (
        column
        if type_name == column.type
        else SourceColumn(column.name, type_name, f"{column.detail}::{type_name}")
    )
