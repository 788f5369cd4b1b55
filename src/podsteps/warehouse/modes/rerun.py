"""Comparing the input of an append with the rows that an earlier run of its task appended."""

from collections.abc import Collection

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.converter import ConversionError
from podsteps.warehouse import ledger
from podsteps.warehouse.context import LoadContext
from podsteps.warehouse.database import quote_literal
from podsteps.warehouse.digest import Digest
from podsteps.warehouse.stage import Stage
from podsteps.warehouse.transfer import Transfer, get_wire_types


class Rerun:
    """An append whose task has already appended rows for the same logical date.

    Args:
        context: The load, which must have a task.
        entries: The task's earlier appends, the latest first.
        mode_name: The ledger's name for an append.
        deleting_modes: The ledger's names for the modes that delete rows without an option.
    """

    def __init__(
        self,
        context: LoadContext,
        entries: list[ledger.AppendEntry],
        mode_name: str,
        *,
        deleting_modes: list[str],
    ) -> None:
        assert context.task
        data, target = context.data, context.target
        self._context, self._data, self._target, self._task = context, data, target, context.task
        self._entries = entries
        self._mode_name = mode_name
        for entry in entries:  # The same rows may lack a column that had only nulls.
            for name in dict(entry.column_types or ()).keys() & target.columns.keys():
                data.add_column(name)
        if not data.columns:  # Rows are compared in a stage, which needs a column.
            data.add_column(next(iter(target.columns)))
        matching_entry = next(filter(self._has_same_digest, entries), None)
        self._is_same_input = matching_entry is not None
        self.entry = matching_entry or entries[0]
        self._follows_removal = target.state.truncated_after_id >= self.entry.id or ledger.has_deleted_since(
            target.database, target.oid, self.entry.id, deleting_modes
        )

    @property
    def is_complete(self) -> bool:
        """True if the digest alone shows that there is nothing to add."""
        return self._is_same_input and not self._follows_removal

    def drop_appended_rows(self, stage: Stage) -> None:
        """Drop the staged rows that the task has appended. Refuse different rows while those remain."""
        target, entry, task = self._target, self.entry, self._task
        # An append's rows have the transaction id of its ledger entry, until they are written again.
        entry_xids = f"select xmin from podsteps.ledger where relation = {target.oid}::oid"
        is_own = f"t.xmin = ({entry_xids} and id = {entry.id})"
        is_intact = target.is_fully_readable and target.count_rows(is_own) == entry.row_count
        if not is_intact:  # Equal rows of another logical date must not count as this date's.
            is_own = (
                f"t.xmin not in ({entry_xids} and mode = {quote_literal(self._mode_name)} "
                f"and dag_id = {quote_literal(task.dag_id)} and task_id = {quote_literal(task.task_id)} "
                f"and xmin not in ({entry_xids} and id = any(array{[own.id for own in self._entries]})))"
            )
        if self._is_same_input or self._is_stored(stage, is_own):
            stage.drop_stored_rows(is_own)
        elif not self._context.options.append_again:
            if is_intact or not self._follows_removal:
                raise self._create_error()
            stage.drop_stored_rows(is_own)

    def _is_stored(self, stage: Stage, is_own: str) -> bool:
        """Compare the rows with the table, since equal values, such as 2.5 and 2.50, can differ in digest."""
        previous_columns = dict(self.entry.column_types or ()) or self._target.original_columns
        is_comparable = self._target.is_fully_readable and not self._has_other_columns(previous_columns)
        if stage.row_count != self.entry.row_count or not is_comparable:
            return False
        with stage.database.connection.transaction(force_rollback=True):
            return stage.drop_stored_rows(is_own) == stage.row_count

    def _has_same_digest(self, entry: ledger.AppendEntry) -> bool:
        """Compare the digest of `entry` with that of the input, converted to the types of `entry`."""
        types = dict(entry.column_types or get_wire_types(self._target, self._data))
        if types.keys() - self._data.columns.keys() or self._has_other_columns(types):
            return False
        transfer = Transfer(self._data, types, [], self._context.progress)
        transfer.digest = Digest(types)
        try:
            transfer.compute_digest()
        except ConversionError:
            return False
        return str(transfer.digest) == entry.digest

    def _has_other_columns(self, names: Collection[str]) -> bool:
        return any(name not in names and not column.is_empty for name, column in self._data.columns.items())

    def _create_error(self) -> PermanentError:
        period = f"for {self._task.logical_date}" if self._task.logical_date else "in this run"
        return PermanentError(
            f"This task has already appended {self.entry.row_count:,} rows to {self._target.table} {period}, "
            f"and now has different rows. Nothing was added. Pass {format_option('append_again', True)} to "
            f"append them as well, or set {format_option('mode')} to partition or merge, in which a rerun "
            "replaces its rows."
        )
