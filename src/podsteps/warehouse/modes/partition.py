"""The mode `partition`, which replaces the rows of each key value in the input, or of one named value."""

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.types import DATETIME_TYPES
from podsteps.warehouse import deletes
from podsteps.warehouse.cursor_values import ISO_TIMESTAMP
from podsteps.warehouse.database import format_column_list, quote_identifier, quote_literal
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.stage import Stage, format_join_condition


class PartitionMode(LoadMode):
    name = "partition"
    allows_lookback = False  # The overlap would replace a partition with its last rows.

    def plan_load(self) -> None:
        deletes.check_input(self.context.target, self.context.data)
        self.needs_stage = bool(self.context.options.partition)

    def prepare_stage(self, stage: Stage) -> None:
        """Refuse rows outside the named partition."""
        if not (partition := self.context.partition):
            return
        if len(self.context.key) > len(partition):
            raise PermanentError(
                f"{format_option('key', ','.join(self.context.options.key))} has a column that "
                f"{format_option('partition', self.context.options.partition)} lacks. Pass only one of them."
            )
        if row := stage.find_first_row(f"not ({self.format_delete_condition(stage)})", partition):
            expected = ", ".join(f"{name}={value}" for name, value in partition.items())
            raise PermanentError(f"{row.location}: {row.values} is outside the partition {expected}.")

    def check_stage(self, stage: Stage) -> None:
        if not (self.context.partition or self.context.options.allow_shrink):
            _check_shrinkage(stage, self.context.key)

    def format_delete_condition(self, stage: Stage | None) -> str | None:
        if partition := self.context.partition:
            return " and ".join(
                f"{quote_identifier(name)} = {quote_literal(value)}" for name, value in partition.items()
            )
        return stage.format_key_condition(self.context.key) if stage else None


def _check_shrinkage(stage: Stage, key: list[str]) -> None:
    """Refuse to replace a date partition with half as many rows or fewer, as a few late rows would."""
    if not any(_is_date_column(stage, name) for name in key):
        return
    label = " || ', ' || ".join(
        f"{quote_literal(f'{name}=')} || s.{quote_identifier(name)}::text" for name in key
    )
    count = quote_identifier("podsteps count")
    if shrinking := stage.database.execute(
        f"select {label}, count(*), s.{count} "
        f"from (select {format_column_list(key)}, count(*) as {count} from {stage.sql} "
        f"group by {format_column_list(key)}) s "
        f"join {stage.target.sql} t on {format_join_condition(key)} "
        f"group by {format_column_list(key, 's')}, s.{count} "
        f"having 2 * s.{count} <= count(*) order by 1 limit 5"
    ).fetchall():
        partitions = "; ".join(f"{name} from {old:,} rows to {new:,}" for name, old, new in shrinking)
        raise PermanentError(
            f"{stage.data.source} would shrink a partition of {stage.target.table} by half or more: "
            f"{partitions}. If the input has all of that partition's rows, pass "
            f"{format_option('allow_shrink', True)}, or name it with {format_option('partition')}. "
            f"For late rows, set {format_option('mode')} to merge or append."
        )


def _is_date_column(stage: Stage, name: str) -> bool:
    """Return True for dates and timestamps, also as ISO text, since JSON has no date type."""
    column = stage.target.columns[name]
    if not column.is_text:
        return column.base_type in DATETIME_TYPES
    other_values = f"select from {stage.sql} where {quote_identifier(name)} !~ {quote_literal(ISO_TIMESTAMP)}"
    return not stage.database.fetch_value(f"select exists ({other_values})")
