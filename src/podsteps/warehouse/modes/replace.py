"""The mode `replace`, which deletes every stored row."""

from podsteps.warehouse import deletes
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.stage import Stage


class ReplaceMode(LoadMode):
    name = "replace"
    is_full_load = True

    _needs_rows = False

    def plan_load(self) -> None:
        target = self.context.target
        deletes.check_input(target, self.context.data)
        self._needs_rows = not self.context.options.allow_empty and target.has_rows()
        target.state.cursor = None

    def format_delete_condition(self, stage: Stage | None) -> str:
        return "true"

    def finish_load(self) -> None:
        context = self.context
        if self._needs_rows and not context.result.rows:
            raise deletes.create_empty_input_error(context.target, context.data)
