"""The columns and the key of a copy, and the DDL that makes them follow the source."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from podsteps.warehouse.alteration import TableChange
from podsteps.warehouse.database import format_column_list, quote_identifier, translate_errors
from podsteps.warehouse.replication.column_types import plan_type
from podsteps.warehouse.target import Target

DELETED_AT = "_deleted_at"
PRIMARY_KEY = """
    select conname::text, array(
        select attname::text from unnest(conkey) with ordinality as key (number, index)
        join pg_attribute on (attrelid, attnum) = (conrelid, number) order by index
    ) from pg_constraint where conrelid = %s and contype = 'p'
"""


class Structure(NamedTuple):
    """What a copy must hold, under the copy's names."""

    types: dict[str, str]  # The source's.
    key: list[str]
    marks_deletes: bool

    def format_definitions(self, *, has_marker: bool = False) -> str:
        types = self.types | ({DELETED_AT: "timestamptz"} if has_marker else {})
        return ", ".join(f"{quote_identifier(name)} {type_name}" for name, type_name in types.items())


def format_live_condition(target: Target) -> str:
    return f"t.{DELETED_AT} is null" if DELETED_AT in target.columns else "true"


def read_primary_key(target: Target) -> tuple[str, list[str]]:
    """Return the constraint's name and its columns. Both are empty if there is no key."""
    return target.database.execute(PRIMARY_KEY, target.oid).fetchone() or ("", [])


def add_primary_key(target: Target, key: Sequence[str]) -> None:
    if key:
        target.database.execute(f"alter table {target.sql} add primary key ({format_column_list(key)})")


class ColumnRemoval(TableChange):
    """Drops the excluded columns of a copy."""

    def __init__(self, target: Target, excluded: Collection[str]) -> None:
        super().__init__(target)
        self._dropped = [name for name in excluded if name in target.columns]

    @property
    def alters_table(self) -> bool:
        return bool(self._dropped)

    def apply(self) -> None:
        self._run_clauses([f"drop {quote_identifier(name)}" for name in self._dropped])

    def _run_clauses(self, clauses: list[str]) -> None:
        with translate_errors(f"Cannot alter {self.target.table}"):
            if clauses:
                self.target.database.execute(f"alter table {self.target.sql} {', '.join(clauses)}")
            self.target.refresh_columns()


class StructureChange(ColumnRemoval):
    """The changes to an existing copy. If `changes_key`, the new key is added after the rows are written."""

    def __init__(self, target: Target, structure: Structure, excluded: Collection[str], stage: str) -> None:
        """`stage` has all rows of the source."""
        super().__init__(target, excluded)
        self._constraint, self._old_key = read_primary_key(target)
        self._added = {
            name: type_name for name, type_name in structure.types.items() if name not in target.columns
        }
        if structure.marks_deletes and DELETED_AT not in target.columns:
            self._added[DELETED_AT] = "timestamptz"
        elif DELETED_AT in target.columns and not structure.marks_deletes:
            self._dropped.append(DELETED_AT)
        # The columns whose stored values stay, and can therefore identify a row.
        self._stable_columns = [name for name in structure.types if name in target.columns]
        marked_rows = _format_marked_rows(target, structure, stage)
        for name in list(self._stable_columns):
            # A row is marked only if no row of the source has its key, so every key must stay.
            kept_rows = (
                f"table {target.sql}" if structure.marks_deletes and name in structure.key else marked_rows
            )
            change, clears_values = plan_type(target, name, structure.types[name], kept_rows)
            if change:
                self.retyped[name] = change
            if clears_values:
                self._stable_columns.remove(name)
        self._new_key = structure.key
        self.changes_key = {*self._old_key} != {*structure.key} or not self._is_stable(structure.key)
        self.notes = [
            *(f"Added the column {name}." for name in self._added),
            *(f"Dropped the column {name}." for name in self._dropped),
            *(
                f"Changed {name} from {target.columns[name].type} to {new.type}."
                for name, new in self.retyped.items()
            ),
        ]
        if self.changes_key:
            self.notes.append(
                f"Changed the primary key to ({', '.join(structure.key)})."
                if structure.key
                else "Dropped the primary key."
            )

    @property
    def matched_columns(self) -> list[str]:
        """The columns by which a stored row is best recognized after the change."""
        return next(
            (key for key in (self._new_key, self._old_key) if key and self._is_stable(key)),
            self._stable_columns,
        )

    def _is_stable(self, columns: Collection[str]) -> bool:
        return {*columns} <= {*self._stable_columns}

    @property
    def alters_table(self) -> bool:
        return bool(self._added or self._dropped or self.retyped or self.changes_key)

    def apply(self) -> None:
        if not self.alters_table:
            return
        if DELETED_AT in self._dropped:
            self.target.database.execute(f"delete from {self.target.sql} where {DELETED_AT} is not null")
        if self.changes_key and self._constraint:
            self._run_clauses([f"drop constraint {quote_identifier(self._constraint)}"])
            self._run_clauses([f"alter {quote_identifier(name)} drop not null" for name in self._old_key])
        super().apply()
        self._change_types()
        self._run_clauses(
            [f"add {quote_identifier(name)} {type_name}" for name, type_name in self._added.items()]
        )


def _format_marked_rows(target: Target, structure: Structure, stage: str) -> str:
    """Return a query of the rows that are marked as deleted, or that this run may mark."""
    rows = f"select * from {target.sql} t"
    if not structure.marks_deletes:
        return f"{rows} where false"
    if not structure.key or {*structure.key} - target.columns.keys():
        return rows
    is_match = " and ".join(
        f"t.{name}::text = s.{name}::text" for name in map(quote_identifier, structure.key)
    )
    return (
        f"{rows} where not {format_live_condition(target)} "
        f"union all {rows} where not exists (select from {stage} s where {is_match})"
    )
