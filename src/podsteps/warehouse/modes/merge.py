"""The mode `merge`, an upsert that does not write unchanged rows."""

from contextlib import nullcontext

from podsteps.warehouse.database import format_column_list
from podsteps.warehouse.foreign_keys import CascadeGuard
from podsteps.warehouse.indexes import can_force_lookups, force_index_lookups
from podsteps.warehouse.modes.keyed import IS_STORED, KeyedMode, format_difference_condition
from podsteps.warehouse.stage import INDEX, Stage, format_join_condition
from podsteps.warehouse.versions import Version, select_superseded_rows


class MergeMode(KeyedMode):
    name = "merge"
    # With free space on its page, an updated row needs no new index entries.
    storage_clause = "with (fillfactor = 90)"

    def format_delete_condition(self, stage: Stage | None) -> str | None:
        return self._missing_condition

    def publish_rows(self, stage: Stage, version: Version | None) -> None:
        key, result = self.context.key, self.context.result
        has_lookups = can_force_lookups(stage, key)
        if has_lookups and 2 * stage.skipped_count > stage.row_count:
            # The stage has little but changes, and no duplicates, so listing the changes would gain nothing.
            self._update_rows(stage, stage.sql, format_difference_condition(stage, key), has_lookups=True)
            if stage.skipped_count + result.updated < stage.row_count:
                is_new = f"not exists (select from {stage.target.sql} t where {format_join_condition(key)})"
                result.inserted = stage.insert_rows(condition=is_new)
            return
        changes = self._create_changes_table(stage, version)
        if version and key[0] not in stage.ascending_columns:
            is_changed = (
                f"({format_column_list(key, 's')}) in (select {format_column_list(key)} from {changes})"
            )
            result.stale += stage.database.fetch_value(
                f"with superseded as ({select_superseded_rows(stage, key, version, is_changed)}), "
                f"deleted as (delete from {changes} where {INDEX} in (table superseded)) "
                "select count(*) from superseded"
            )
        self._update_rows(stage, changes, IS_STORED, has_lookups=has_lookups)
        self._check_update_policy(changes, result.updated)
        result.inserted = stage.insert_rows(changes, f"not {IS_STORED}")

    def _update_rows(self, stage: Stage, source: str, condition: str, *, has_lookups: bool) -> None:
        """Update the stored row `t` of each row `s` of the table `source` that meets `condition`."""
        key, result = self.context.key, self.context.result
        if not (columns := [name for name in stage.columns if name not in key]):
            return
        guard = CascadeGuard([stage.target], "update")
        update = (
            f"update {stage.target.sql} t set ({format_column_list(columns)}) "
            f"= row({format_column_list(columns, 's')}) "
            f"from {source} s where {format_join_condition(key)} and {condition}"
        )
        with force_index_lookups(stage.database) if has_lookups else nullcontext():
            result.updated = stage.apply_statement(lambda row_filter: f"{update} and {row_filter}")
        guard.check_changes(result.updated)

    def format_unique_index(self) -> str:
        return (
            f"alter table {self.context.target.sql} add primary key ({format_column_list(self.context.key)})"
        )
