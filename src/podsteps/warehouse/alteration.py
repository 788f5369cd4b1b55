"""Altering existing tables without hiding their rows from readers, or blocking those for long."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack

from podsteps.errors import PermanentError
from podsteps.warehouse import rewrite, views
from podsteps.warehouse.database import LockTimeoutError, translate_errors
from podsteps.warehouse.locks import ExclusiveLocks
from podsteps.warehouse.target import Target


class TableChange(ABC):
    """The DDL that one table needs. Planning it takes no exclusive lock."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.retyped: dict[str, rewrite.TypeChange] = {}
        # Set where a replace declares a type that the old rows do not fit.
        self.discards_rows = False

    @property
    @abstractmethod
    def alters_table(self) -> bool:
        """Whether an existing table changes, and must therefore be locked."""

    @abstractmethod
    def apply(self) -> None:
        """Run the DDL. `apply_changes` has taken the lock."""

    def check_type_changes(self, *, is_only_table: bool) -> None:
        """Refuse a change of types that could hide rows from a reader, or wait for that reader."""
        target = self.target
        if not self.retyped:
            return
        if not target.is_owned:
            reason: str | None = "this role does not own it"
        elif self.discards_rows and not is_only_table:
            reason = "its old rows do not fit the new type, and other tables load in the same transaction"
        else:
            reason = views.find_obstacle(target, self.retyped)
            if target.has_row_security or target.has_rows():
                reason = reason or rewrite.find_obstacle(target)
        changes = ", ".join(f"{name} to {change.type}" for name, change in self.retyped.items())
        if reason:
            statement = rewrite.format_alter_statement(target, self.retyped)
            raise PermanentError(
                f"Cannot safely change column {changes} in {target.table}: {reason}. Run this as its owner, "
                "while no backup or other transaction is open, and load again: "
                f"{f'delete from {target.sql}; ' if self.discards_rows else ''}{statement};"
            )
        if pid := rewrite.find_older_snapshot(target):
            raise LockTimeoutError(
                f"Cannot yet change column {changes} in {target.table}: "
                f"the snapshot of process {pid} predates an earlier load."
            )

    def _change_types(self) -> None:
        target = self.target
        if not self.retyped:
            return
        with translate_errors(f"Cannot change the type of {', '.join(self.retyped)} in {target.table}"):
            if target.has_rows() and not self.discards_rows:
                rewrite.rewrite_table(target, self.retyped)
            else:
                if self.discards_rows:
                    target.database.execute(f"truncate {target.sql}")
                target.database.execute(rewrite.format_alter_statement(target, self.retyped))


def apply_changes(changes: Sequence[TableChange]) -> None:
    """Take all exclusive locks first, in the order that readers take theirs: views, then tables."""
    altering = sorted(
        (change for change in changes if change.alters_table), key=lambda change: change.target.table
    )
    with ExitStack() as dropped_views:
        if altering:
            locks = ExclusiveLocks(altering[0].target.database)
            with translate_errors(
                f"Cannot alter {', '.join(str(change.target.table) for change in altering)}"
            ):
                for change in altering:
                    dropped_views.enter_context(views.recreate_views(change.target, change.retyped, locks))
                for change in altering:
                    locks.execute_statement(f"lock table {change.target.sql}")
        for change in changes:
            change.apply()
