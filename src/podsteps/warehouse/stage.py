"""The input in a temporary table with the target's types, where SQL can validate it before it is published.

In the statements here and in the modes, `s` is a staged row and `t` is a row of the target.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import psycopg

from podsteps.errors import PermanentError
from podsteps.schema.arrays import from_numpy
from podsteps.sources.files.batches import LINE_BITS
from podsteps.warehouse.database import format_column_list, quote_identifier, quote_literal, translate_error
from podsteps.warehouse.target import Target
from podsteps.warehouse.transfer import ROW_INDEX, ExtraColumn, Transfer

INDEX = quote_identifier(ROW_INDEX)
INDEX_COLUMN = ExtraColumn("bigint", lambda batch: from_numpy(batch.row_indexes))
ROW_ERRORS = (psycopg.DataError, psycopg.IntegrityError)
# Types that round or truncate without a size modifier, each with a type that does neither.
LOSSLESS_TYPES = {"money": "numeric", "name": "text", '"char"': "text"}


class RowDescription(NamedTuple):
    location: str  # The row's file and line.
    values: str


def format_join_condition(columns: Iterable[str]) -> str:
    return " and ".join(f"t.{quote_identifier(name)} = s.{quote_identifier(name)}" for name in columns)


class Stage:
    def __init__(self, target: Target, transfer: Transfer, extra_columns: Mapping[str, ExtraColumn]) -> None:
        """Create the temporary table, and copy the rows of `transfer` into it."""
        self.target = target
        self.database = target.database
        self.data = transfer.data
        self.columns = list(transfer.types)
        self.sql = self.format_temporary_name("stage")
        self.keys_sql = self.sql  # A table with the key of every input row, also of one that is not staged.
        extra_columns = {ROW_INDEX: INDEX_COLUMN, **extra_columns}
        self.extra_columns = list(extra_columns)
        types = transfer.types | {name: column.type for name, column in extra_columns.items()}
        definitions = ", ".join(f"{quote_identifier(name)} {data_type}" for name, data_type in types.items())
        self.database.execute(f"create temp table {self.sql} ({definitions}) on commit drop")
        self.row_count = transfer.copy_rows(self.database, self.sql, extra_columns)
        self.skipped_count = transfer.skipped_count  # Of `row_count`: unchanged rows that are not staged.
        self.ascending_columns = set(transfer.increasing_columns)
        self._cast_columns([name for name in self.columns if target.columns[name].type != types[name]])
        if transfer.required:  # With statistics, a few rows are joined to a large table by its index.
            self.database.execute(
                f"analyze {self.sql} ({format_column_list(dict.fromkeys(transfer.required))})"
            )

    def format_temporary_name(self, purpose: str) -> str:
        return quote_identifier("pg_temp", f"podsteps_{purpose}_{self.target.oid}")

    def format_key_condition(self, key: list[str]) -> str:
        """Return SQL that is true if a staged row has the `key` values of `t`. It is false without a key."""
        return f"exists (select from {self.sql} s where {format_join_condition(key)})" if key else "false"

    def format_location(self, expression: str) -> str:
        """Return SQL that decodes the row location in `expression` to a file and line, as `Dataset` does."""
        labels = f"array[{', '.join(map(quote_literal, self.data.part_labels))}]"
        return f"({labels})[({expression} >> {LINE_BITS}) + 1] || ' ' || {expression} % {1 << LINE_BITS}"

    def find_first_row(self, condition: str, columns: Iterable[str]) -> RowDescription | None:
        """Describe the first row that meets `condition`, with its values in `columns`."""
        values = " || ', ' || ".join(
            f"left(quote_nullable(s.{quote_identifier(name)}::text), 200)" for name in columns
        )
        query = f"select s.{INDEX}, {values} from {self.sql} s where {condition} order by 1 limit 1"
        row = self.database.execute(query).fetchone()
        return RowDescription(self.data.locate_row(row[0]), row[1]) if row else None

    def apply_statement(self, format_statement: Callable[[str], str], column: str = "") -> int:
        """Run a statement on all staged rows, and return its row count.

        If a row makes it fail, bisect the rows to name that row's location in the error.

        Args:
            format_statement: Returns the statement, restricted to the rows `s` that meet a SQL condition.
            column: The column to name in an error.
        """
        # The savepoint is not released, so that appended rows share a transaction id with their ledger entry.
        self.database.execute("savepoint podsteps_rows")
        try:
            return self.database.execute(format_statement("true")).rowcount
        except ROW_ERRORS as error:
            self.database.execute("rollback to podsteps_rows")
            first_error: psycopg.Error = error
        low, high = self.database.fetch_value(f"select array[min({INDEX}), max({INDEX})] from {self.sql}")
        while low is not None and low < high:
            middle = (low + high) // 2
            statement = format_statement(f"s.{INDEX} between {low} and {middle}")
            if earlier_error := self.database.try_execute(statement, *ROW_ERRORS):
                high, first_error = middle, earlier_error
            else:
                low = middle + 1
        column = column or first_error.diag.column_name or ""
        location = self.data.source if low is None else self.data.locate_row(low)
        raise translate_error(first_error, location + (f", column {column}" if column else ""))

    def insert_rows(self, source: str | None = None, condition: str = "true") -> int:
        """Insert the rows of `source`, by default the stage, that meet `condition`. Return their count."""
        return self.apply_statement(
            lambda row_filter: self.format_insert(source, f"{condition} and {row_filter}")
        )

    def format_insert(self, source: str | None = None, condition: str = "true") -> str:
        return (
            f"insert into {self.target.sql} ({format_column_list(self.columns)}) overriding system value "
            f"select {format_column_list(self.columns, 's')} from {source or self.sql} s where {condition}"
        )

    def drop_stored_rows(self, condition: str, staged_condition: str = "true") -> int:
        """Drop one staged row for each equal row `t` that meets `condition`, and return their count.

        Only the staged rows that meet `staged_condition` are compared.
        """
        # jsonb can be compared whatever the types are, and treats 2.5 and 2.50 as equal.
        columns = (name for name in self.columns if name in self.target.original_columns)
        row = f"to_jsonb(row({format_column_list(columns)}))"
        return self.database.execute(
            f"with stored as (select {row} as data, count(*) from {self.target.sql} t where {condition} "
            "group by 1), "
            f"staged as (select {INDEX}, {row} as data from {self.sql} "
            f"where exists (table stored) and {staged_condition}) "
            f"delete from {self.sql} where {INDEX} in (select {INDEX} from "
            f"(select {INDEX}, count, row_number() over (partition by data order by {INDEX}) "
            "from staged join stored using (data)) matches where row_number <= count)"
        ).rowcount

    def _cast_columns(self, names: list[str]) -> None:
        """Give these columns the target's types, which are narrower or have no binary encoder."""
        for name in names:
            self._check_cast(name)
        if names:
            types = {quote_identifier(name): self.target.columns[name].type for name in names}
            clauses = (f"alter {name} type {new} using {name}::{new}" for name, new in types.items())
            self.database.execute(f"alter table {self.sql} {', '.join(clauses)}")

    def _check_cast(self, name: str) -> None:
        """Refuse a value of column `name` that the target's type rejects or would change."""
        column, value = self.target.columns[name], f"s.{quote_identifier(name)}"
        if column.base_type.endswith("[]") and self.data.columns[name].infer_type() == "jsonb":
            self._convert_json_arrays(name)
        cast = f"{value}::{column.type}"
        self.apply_statement(
            lambda row_filter: f"select count({cast}) from {self.sql} s where {row_filter}", name
        )
        lossless_type = LOSSLESS_TYPES.get(column.base_type, column.base_type)
        is_lossy = column.has_size or lossless_type != column.base_type
        is_changed = f"{cast}::{lossless_type} <> {value}::{lossless_type}"
        if is_lossy and (row := self.find_first_row(is_changed, [name])):
            raise PermanentError(
                f"{row.location}, column {name}: {row.values} would be rounded or truncated in {column.type}."
            )

    def _convert_json_arrays(self, name: str) -> None:
        """Rewrite the JSON arrays of column `name` in PostgreSQL's array syntax."""
        column = quote_identifier(name)
        items = f"select jsonb_array_elements_text({column}::jsonb)"
        array = f"case when {column} is not null then array({items}) end"
        self.apply_statement(
            lambda row_filter: f"update {self.sql} s set {column} = {array} where {row_filter}", name
        )
