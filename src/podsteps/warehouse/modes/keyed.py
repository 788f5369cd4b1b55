"""The base of `merge` and `history`, which compare each input row with the stored row of its key."""

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.types import ARROW_TYPES
from podsteps.warehouse import deletes, records
from podsteps.warehouse.database import format_column_list, quote_identifier
from podsteps.warehouse.modes.base import LoadMode
from podsteps.warehouse.stage import INDEX, Stage, format_join_condition
from podsteps.warehouse.versions import FileVersion, Version

# A column of the table of changes: true if the target has the row's key.
IS_STORED = quote_identifier("podsteps is stored")
# Types such as json and point have no equality, and that of interval equates 1 month and 30 days.
COMPARABLE_TYPES = ARROW_TYPES.keys() - {"interval"}


class KeyedMode(LoadMode):
    merges_by_key = True

    # With `delete_missing`: SQL that is true if the input lacks the key of the stored row `t`.
    _missing_condition: str | None = None

    def plan_load(self) -> None:
        context, state = self.context, self.context.target.state
        if context.options.partial is not None:
            state.is_partial = context.options.partial
        if state.is_partial is None:
            records.refuse_patches(context.target, context.data)
        if context.options.delete_missing:
            deletes.check_input(context.target, context.data)
            if not context.data.columns and not context.target.is_new:
                for name in context.key:  # Keys are compared in a stage, which needs their columns.
                    context.data.add_column(name)

    def prepare_stage(self, stage: Stage) -> None:
        """Determine the missing keys now, because a key whose row is then quarantined is not missing."""
        options, key, target = self.context.options, self.context.key, stage.target
        if not options.delete_missing or target.is_new:
            return
        if not (stage.row_count or options.allow_empty) and target.count_rows(self.current_condition):
            raise deletes.create_empty_input_error(target, stage.data)
        input_keys = stage.keys_sql
        if options.quarantine is not None:
            input_keys = stage.format_temporary_name("keys")
            stage.database.execute(
                f"create temp table {input_keys} on commit drop "
                f"as select {format_column_list(key)} from {stage.sql}"
            )
            stage.database.execute(f"analyze {input_keys}")
        self._missing_condition = (
            f"not exists (select from {input_keys} s where {format_join_condition(key)})"
        )

    def format_replaced_condition(self, stage: Stage) -> str:
        return "true" if self._missing_condition else super().format_replaced_condition(stage)

    def finish_load(self) -> None:
        context, result = self.context, self.context.result
        if self._missing_condition and result.deleted and not context.options.allow_shrink:
            row_count = context.target.count_rows(self.current_condition) - result.inserted + result.deleted
            override = format_option("allow_shrink", True)
            deletes.check_shrink(context.target.table, row_count, result.deleted, override)

    def _create_changes_table(self, stage: Stage, version: Version | None) -> str:
        """Return a new temporary table of the staged rows that are new or changed, one for each version."""
        database, key, changes = stage.database, self.context.key, stage.format_temporary_name("changes")
        is_stored = f"t.{quote_identifier(key[0])} is not null"
        # Rows in strict key order have no duplicates, and sorting them costs less than the planner estimates.
        is_sorted = key[0] in stage.ascending_columns
        # A later file may change a row back to its stored values, which is a version too.
        has_file_versions = bool(self.history_key) and isinstance(version, FileVersion) and not is_sorted
        is_changed = "true" if has_file_versions else format_difference_condition(stage, key)
        with database.override_setting("enable_hashjoin", "off" if is_sorted else "on"):
            row_count = database.execute(
                f"create temp table {changes} on commit drop as select s.*, {is_stored} as {IS_STORED} "
                f"from {stage.sql} s left join {stage.target.sql} t "
                f"on {format_join_condition(key)} and {self.current_condition} "
                f"where not {is_stored} or {is_changed}"
            ).rowcount
        database.execute(f"analyze {changes} ({format_column_list(key)}, {IS_STORED})")
        if row_count and not is_sorted:
            _drop_duplicates(stage, key, version, changes)
        if version and has_file_versions:
            self._drop_unchanged_versions(stage, version, changes)
        return changes

    def _drop_unchanged_versions(self, stage: Stage, version: Version, changes: str) -> None:
        """Drop each row of `changes` that equals its predecessor, which for the first is the stored row."""
        key = self.context.key
        is_equal = f"not {format_difference_condition(stage, key)}"
        stage.database.execute(
            f"with pairs (row_index, previous_index) as (select {INDEX}, lag({INDEX}) over "
            f"(partition by {format_column_list(key)} order by {version.format_sort_key('s')}) "
            f"from {changes} s) "
            f"delete from {changes} where {INDEX} in ("
            f"select p.row_index from pairs p join {changes} s on s.{INDEX} = p.row_index "
            f"join {changes} t on t.{INDEX} = p.previous_index where {is_equal} union all "
            f"select p.row_index from pairs p join {changes} s on s.{INDEX} = p.row_index "
            f"join {stage.target.sql} t on {format_join_condition(key)} and {self.current_condition} "
            f"where p.previous_index is null and {is_equal})"
        )

    def _check_update_policy(self, changes: str, updated_count: int) -> None:
        target = self.context.target
        if target.has_row_security:
            expected_count = target.database.fetch_value(f"select count(*) from {changes} where {IS_STORED}")
            target.check_policy("update", updated_count, expected_count)


def format_difference_condition(stage: Stage, key: list[str]) -> str:
    """Return SQL that is true if `s` and `t` differ. Types outside COMPARABLE_TYPES compare as text."""
    columns = stage.target.columns
    values = (
        quote_identifier(name) + ("" if columns[name].base_type in COMPARABLE_TYPES else "::text")
        for name in stage.columns
        if name not in (*key, stage.data.file_column)
    )
    return f"({' or '.join(f's.{value} is distinct from t.{value}' for value in values) or 'false'})"


def _drop_duplicates(stage: Stage, key: list[str], version: Version | None, changes: str) -> None:
    """Drop identical duplicates of a key and version from `changes`, and refuse conflicting ones.

    Rows that all equal the stored row equal each other, so only the keys in `changes` are examined.
    """
    database, duplicates, key_list = (
        stage.database,
        stage.format_temporary_name("duplicates"),
        format_column_list(key),
    )
    identity, is_duplicate = key_list, format_join_condition(key)
    if version:
        identity += f", {version.format_sort_key('s')}"
        is_duplicate += f" and {version.format_sort_key('s')} = {version.format_sort_key('t')}"
    if not database.execute(
        f"create temp table {duplicates} on commit drop as select * from {stage.sql} where {INDEX} in "
        f"(select min({INDEX}) from {stage.sql} s where ({key_list}) in (select {key_list} from {changes}) "
        f"group by {identity} having count(*) > 1)"
    ).rowcount:
        return
    database.execute(f"analyze {duplicates} ({key_list})")
    if conflict := database.execute(
        f"select t.{INDEX}, s.{INDEX}, concat_ws(', ', {format_column_list(key, 's')}) from {duplicates} t "
        f"join {stage.sql} s on {is_duplicate} where {format_difference_condition(stage, key)} "
        "order by 2 limit 1"
    ).fetchone():
        first_index, second_index, value = conflict
        raise PermanentError(
            f"{stage.data.locate_row(second_index)}: duplicate key ({', '.join(key)}) = ({value}), with "
            f"{f'the same {version.column} and ' if version and version.column else ''}"
            f"other values than at {stage.data.locate_row(first_index)}."
        )
    database.execute(
        f"delete from {changes} s using {duplicates} t where {is_duplicate} and s.{INDEX} > t.{INDEX}"
    )
