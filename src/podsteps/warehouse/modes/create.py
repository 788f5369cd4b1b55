"""The default mode, which creates the table and never changes an existing one."""

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.target import Target


class CreateMode(LoadMode):
    name = "create"
    is_full_load = True

    @classmethod
    def check_target(cls, target: Target) -> None:
        if not target.is_new:
            raise PermanentError(
                f"{target.table} already exists. "
                f"Set {format_option('mode')} to replace, append, merge, partition or history."
            )

    def plan_load(self) -> None:
        data, target = self.context.data, self.context.target
        self.check_target(target)  # Another client may have created the table while the input was read.
        if not data.columns:
            raise PermanentError(f"Cannot create {target.table}: {data.source} has no rows and no columns.")
