"""The mode `append`, which is idempotent in a DAG's task, with a cursor, or with `new_files`."""

from podsteps.warehouse import ledger
from podsteps.warehouse.database import quote_identifier, quote_literal
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.modes.partition import PartitionMode
from podsteps.warehouse.modes.replace import ReplaceMode
from podsteps.warehouse.modes.rerun import Rerun
from podsteps.warehouse.new_files import publishing
from podsteps.warehouse.stage import Stage
from podsteps.warehouse.table_state import SOURCE_FILE


class AppendMode(LoadMode):
    name = "append"

    _rerun: Rerun | None = None
    _may_have_files = False

    def plan_load(self) -> None:
        context, target = self.context, self.context.target
        if context.selection:  # The file records identify a rerun, so a second run may bring new files.
            if not context.options.append_again:
                self._may_have_files = publishing.may_have_files(context.selection, target)
                self.needs_stage = self._may_have_files
            return
        # With a cursor, `prepare_stage` drops the rows that the table already has, in any run.
        if not context.task or context.options.cursor:
            return
        self.needs_digest = True
        if not (entries := ledger.find_appends(target.database, target.oid, context.task)):
            return
        rerun = Rerun(context, entries, self.name, deleting_modes=[ReplaceMode.name, PartitionMode.name])
        if rerun.is_complete:
            context.result.rows, context.result.repeated = rerun.entry.row_count, True
        else:
            self._rerun, self.needs_stage = rerun, True

    def prepare_stage(self, stage: Stage) -> None:
        if self._rerun:
            self._rerun.drop_appended_rows(stage)
        elif self._may_have_files:
            publishing.refuse_stored_rows(stage)
        elif self.context.cursor and not stage.target.is_new:
            # The source is queried for `>=` the last value, so it repeats some rows, perhaps beside new ones.
            column = quote_identifier(self.context.cursor)
            may_repeat = (
                f"{column} <= (select {column} from {stage.target.sql} where {column} is not null "
                "order by 1 desc limit 1)"
            )
            staged_values = f"select {column} from {stage.sql} where {may_repeat}"
            stage.drop_stored_rows(f"t.{column} in ({staged_values})", may_repeat)

    def format_delete_condition(self, stage: Stage | None) -> str | None:
        selection = self.context.selection
        if not (selection and selection.replaced_paths):
            return None
        return f"t.{SOURCE_FILE} in ({', '.join(map(quote_literal, selection.replaced_paths))})"

    def finish_load(self) -> None:
        result = self.context.result
        result.repeated = bool(self._rerun and result.rows and not result.inserted)
