"""Writing the differences between staged source rows and their copy."""

from collections.abc import Iterable, Sequence

from podsteps.schema.database_types import INTEGER_BITS
from podsteps.sources.sql.adapter import KeyRanges
from podsteps.warehouse.database import LockTimeoutError, format_column_list, quote_identifier
from podsteps.warehouse.replication.structure import DELETED_AT, Structure, format_live_condition
from podsteps.warehouse.target import Target

# No name in snake_case has a space.
ROW_ID = '"podsteps ctid"'
IS_NEW = '"podsteps is new"'
IMAGE = '"podsteps image"'
OCCURRENCE = '"podsteps occurrence"'
DIFFERENCES = 'pg_temp."podsteps differences"'


def format_range_query(query: str, key: str, ranges: KeyRanges, type_name: str) -> str:
    """Restrict `query`, which has no WHERE clause, to `ranges` of `key`. Each range is one index scan."""
    firsts, lasts = (
        f"'{{{','.join(map(str, bounds))}}}'::{type_name}[]" for bounds in zip(*ranges, strict=True)
    )
    return (
        f"select found.* from unnest({firsts}, {lasts}) as range (first, last), "
        f"lateral ({query} where {key} between range.first and range.last offset 0) found"
    )


def replace_rows(target: Target, structure: Structure, stage: str) -> tuple[int, int]:
    """Replace the rows of a copy without a key, and return the counts of inserted and of deleted rows."""
    deleted = target.database.execute(f"delete from {target.sql} t where {format_live_condition(target)}")
    inserted = target.database.execute(
        f"insert into {target.sql} ({format_column_list(structure.types)}) "
        f"{_format_staged_rows(target, stage, structure.types)}"
    )
    return inserted.rowcount, deleted.rowcount


def _format_staged_rows(target: Target, stage: str, names: Iterable[str]) -> str:
    """Return a query of the columns `names` of `stage`, in the copy's types."""
    casts = (
        f"{quote_identifier(name)}::{target.columns[name].type} as {quote_identifier(name)}" for name in names
    )
    return f"select {', '.join(casts)} from {stage}"


class KeyComparison:
    """Matches rows by their key. With `ranges`, only the copy's rows in those are read."""

    def __init__(self, target: Target, structure: Structure, ranges: KeyRanges | None = None) -> None:
        self._target = target
        self._database = target.database
        self._structure = structure
        self._live = format_live_condition(target)
        self._matched_columns: Sequence[str] = structure.key
        self._is_match = " and ".join(f"t.{name} = s.{name}" for name in map(quote_identifier, structure.key))
        self._old_rows = f"select t.ctid as {ROW_ID}, t.* from {target.sql} t"
        if ranges:
            [key] = structure.key
            type_name = "bigint" if target.columns[key].type in INTEGER_BITS else "numeric"
            self._old_rows = format_range_query(
                self._old_rows, f"t.{quote_identifier(key)}", ranges, type_name
            )
        self._difference_count = 0

    def find_differences(self, stage: str) -> tuple[int, int]:
        """Store the staged rows that the copy lacks or has other values for, and return those two counts."""
        names = self._structure.types
        old, new = format_column_list(names, "t"), format_column_list(names, "s")
        is_new = f"(t.{ROW_ID} is null or not {self._live})"
        # Binary images, since = calls 1.0 and 1.00 equal, and some types lack it.
        self._difference_count = self._database.execute(
            f"create temp table {DIFFERENCES} as select t.{ROW_ID}, {is_new} as {IS_NEW}, {new} "
            f"from ({self._format_new_rows(stage, names)}) s left join ({self._old_rows}) t "
            f"on {self._is_match} where {is_new} or record_image_ne(row({old}), row({new}))"
        ).rowcount
        new_count = self._database.fetch_value(f"select count(*) from {DIFFERENCES} where {IS_NEW}")
        return new_count, self._difference_count - new_count

    def delete_missing_rows(self, stage: str, condition: str = "true") -> int:
        """Remove or mark the rows that meet `condition` and are not in `stage`, and return their count."""
        table, structure = self._target.sql, self._structure
        is_marked = structure.marks_deletes and structure.key
        action = f"update {table} set {DELETED_AT} = now()" if is_marked else f"delete from {table}"
        new_rows = self._format_new_rows(stage, self._matched_columns)
        counts: list[int] = self._database.fetch_value(f"""
            with missing as (
                select t.{ROW_ID} from ({self._old_rows}) t
                where {self._live} and {condition}
                    and not exists (select from ({new_rows}) s where {self._is_match})
            ), written as ({action} where ctid = any(array(table missing)) returning 1)
            select array[count(*), (select count(*) from missing)] from written
        """)
        self._check_written_count(*counts)
        return counts[0]

    def write_differences(self) -> None:
        table, names = self._target.sql, self._structure.types
        assignments = [f"{name} = s.{name}" for name in map(quote_identifier, names)]
        if self._structure.marks_deletes:
            assignments.append(f"{DELETED_AT} = null")
        updated = self._database.execute(
            f"update {table} t set {', '.join(assignments)} from {DIFFERENCES} s where t.ctid = s.{ROW_ID}"
        )
        columns = format_column_list(names)
        inserted = self._database.execute(
            f"insert into {table} ({columns}) select {columns} from {DIFFERENCES} where {ROW_ID} is null"
        )
        self._check_written_count(updated.rowcount + inserted.rowcount, self._difference_count)
        self._database.execute(f"drop table {DIFFERENCES}")

    def _format_new_rows(self, stage: str, names: Iterable[str]) -> str:
        return _format_staged_rows(self._target, stage, names)

    def _check_written_count(self, count: int, expected_count: int) -> None:
        """A row that another transaction has updated since the comparison has a new ctid, and is skipped."""
        if count != expected_count:
            raise LockTimeoutError(f"Another transaction or a trigger changes rows of {self._target.table}.")


class ValueComparison(KeyComparison):
    """Matches rows by the values of `columns`, where the copy and the source have no key in common.

    A matched row keeps its values of any column that has vanished from the source.
    """

    def __init__(self, target: Target, structure: Structure, columns: Sequence[str]) -> None:
        super().__init__(target, structure)
        self._matched_columns = columns
        self._is_match = f"t.{IMAGE} = s.{IMAGE} and t.{OCCURRENCE} = s.{OCCURRENCE}"
        self._old_rows = self._number_rows(f"{self._old_rows} where {self._live}")

    def _format_new_rows(self, stage: str, names: Iterable[str]) -> str:
        return self._number_rows(super()._format_new_rows(stage, names))

    def _number_rows(self, query: str) -> str:
        image = f"sha256(record_send(row({format_column_list(self._matched_columns)})))"
        occurrence = "row_number() over duplicates"
        if len(self._matched_columns) < len(self._structure.types):  # Duplicates are not interchangeable.
            occurrence = "case when count(*) over duplicates = 1 then 1 end"
        return (
            f"select *, {occurrence} as {OCCURRENCE} from (select *, {image} as {IMAGE} from ({query}) q) q "
            f"window duplicates as (partition by {IMAGE})"
        )
