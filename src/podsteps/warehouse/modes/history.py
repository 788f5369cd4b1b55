"""The mode `history`, which keeps every version of a key: a type 2 slowly changing dimension."""

from podsteps.warehouse.database import format_column_list, quote_identifier, quote_literal
from podsteps.warehouse.modes.keyed import IS_STORED, KeyedMode
from podsteps.warehouse.stage import INDEX, Stage, format_join_condition
from podsteps.warehouse.target import VALIDITY_COLUMNS
from podsteps.warehouse.versions import Version

VALID_FROM, VALID_TO = quote_identifier("podsteps from"), quote_identifier("podsteps to")


class HistoryMode(KeyedMode):
    name = "history"
    # The default lets the first load COPY straight into its new table. `finish_load` drops it.
    reserved_columns = VALIDITY_COLUMNS | {
        "valid_from": f"{VALIDITY_COLUMNS['valid_from']} default statement_timestamp()"
    }
    current_condition = "t.valid_to is null"

    @property
    def history_key(self) -> list[str]:
        return self.context.key

    def publish_rows(self, stage: Stage, version: Version | None) -> None:
        """Add the new versions. A key's first version counts as inserted, and each later one as updated."""
        target, key, result = stage.target, self.context.key, self.context.result
        changes, same_key = self._create_changes_table(stage, version), format_join_condition(key)
        # Not now(): a load that waited for the table's lock may have begun before the load that held it.
        timestamp = f"{quote_literal(stage.database.fetch_value('select clock_timestamp()'))}::timestamptz"
        if self._missing_condition:
            result.deleted = self._end_missing_keys(timestamp)
        if key[0] in stage.ascending_columns:  # Each key has one version, so none need to be ordered.
            version = None
        versions = _select_versions(changes, key, version, timestamp)
        loaded_columns = {*stage.columns, *VALIDITY_COLUMNS}
        copied_columns = [
            name
            for name, column in target.columns.items()
            if name not in loaded_columns and not column.is_automatic
        ]

        def format_update(row_filter: str) -> str:
            source = f"{versions} join ended t on {same_key} where {row_filter}"
            return (
                f"with ended as (update {target.sql} t set valid_to = {timestamp} from {changes} s "
                f"where {same_key} and {self.current_condition} and {row_filter} "
                f"returning {format_column_list([*key, *copied_columns], 't')}) "
                + _format_insert(stage, copied_columns, source)
            )

        updated_count = stage.apply_statement(format_update)
        self._check_update_policy(changes, updated_count)
        added_count = stage.apply_statement(
            lambda row_filter: _format_insert(stage, [], f"{versions} where not {IS_STORED} and {row_filter}")
        )
        new_keys = f"select distinct {format_column_list(key)} from {changes} where not {IS_STORED}"
        result.inserted = (
            stage.database.fetch_value(f"select count(*) from ({new_keys}) keys") if version else added_count
        )
        result.updated = updated_count + added_count - result.inserted

    def _end_missing_keys(self, timestamp: str) -> int:
        """Set `valid_to` of the current versions whose key the input lacks, and return their count."""
        target, condition = self.context.target, f"{self.current_condition} and {self._missing_condition}"
        visible_count = target.count_rows(condition) if target.has_row_security else 0
        statement = f"update {target.sql} t set valid_to = {timestamp} where {condition}"
        ended_count = target.database.execute(statement).rowcount
        target.check_policy("update", ended_count, visible_count)
        return ended_count

    def format_unique_index(self) -> str:
        table, key = self.context.target.sql, self.context.key
        return f"create unique index on {table} ({format_column_list(key)}) where valid_to is null"

    def finish_load(self) -> None:
        super().finish_load()
        target = self.context.target
        if target.is_new and target.oid:
            target.database.execute(f"alter table {target.sql} alter valid_from drop default")


def _select_versions(changes: str, key: list[str], version: Version | None, timestamp: str) -> str:
    """Return the subquery `s`: the rows of `changes`, each with its validity period from `timestamp` on."""
    if not version:
        return f"(select *, {timestamp} as {VALID_FROM}, null::timestamptz as {VALID_TO} from {changes}) s"
    # Several versions of a key follow each other a microsecond apart.
    end = f"{timestamp} + interval '1 microsecond' * row_number() over w"
    return (
        f"(select *, {end} - interval '1 microsecond' as {VALID_FROM}, "
        f"case when lead({INDEX}) over w is not null then {end} end as {VALID_TO} from {changes} s "
        f"window w as (partition by {format_column_list(key)} order by {version.format_sort_key('s')})) s"
    )


def _format_insert(stage: Stage, copied_columns: list[str], source: str) -> str:
    """Return an INSERT of the versions `s`, which takes `copied_columns` from the previous version `t`."""
    values = [
        format_column_list(stage.columns, "s"),
        *(f"t.{quote_identifier(name)}" for name in copied_columns),
    ]
    return (
        f"insert into {stage.target.sql} "
        f"({format_column_list([*stage.columns, *copied_columns, *VALIDITY_COLUMNS])}) "
        f"overriding system value select {', '.join(values)}, {VALID_FROM}, {VALID_TO} from {source}"
    )
