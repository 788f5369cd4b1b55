"""The cursor column as a row's version: how two values compare, and which rows are stale."""

from dataclasses import dataclass

from podsteps.sources.files.batches import LINE_BITS
from podsteps.warehouse.cursor_values import ISO_TIMESTAMP, NUMBER, CursorOrder
from podsteps.warehouse.database import format_column_list, quote_identifier, quote_literal
from podsteps.warehouse.stage import INDEX, Stage, format_join_condition
from podsteps.warehouse.target import Target
from podsteps.warehouse.transfer import LOCATION


@dataclass(frozen=True)
class Version:
    column: str
    order: CursorOrder

    def format_sort_key(self, alias: str) -> str:
        """Return SQL by which the versions of the rows of `alias` compare."""
        value = f"{alias}.{quote_identifier(self.column)}"
        if self.order == "native":
            return value
        if self.order == "number":
            return f"{value}::numeric"
        # The fraction is added separately, since a timestamp would round nanoseconds. No offset means UTC.
        integral = f"regexp_replace({value}, '[.,][0-9]+', '')"
        return (
            f"(case when {value} ~ ':.*[-+ZzC]' then extract(epoch from {integral}::timestamptz) "
            f"else extract(epoch from {integral}::timestamp) end "
            f"+ concat('0.', substring({value} from '[.,]([0-9]+)'))::numeric)"
        )


@dataclass(frozen=True)
class FileVersion(Version):
    """Orders staged rows by the cursor, if `column` is not empty, and then by the order of their files."""

    def format_sort_key(self, alias: str) -> str:
        file_index = f"({alias}.{quote_identifier(LOCATION)} >> {LINE_BITS})"
        return f"row({super().format_sort_key(alias)}, {file_index})" if self.column else file_index


def add_file_order(version: Version | None) -> FileVersion:
    """Return a version in which a later file supersedes an earlier one, unless `version` orders them."""
    return FileVersion(version.column, version.order) if version else FileVersion("", "native")


def infer_version(target: Target, source: str, column: str, *, is_full_load: bool) -> Version:
    """Return how `column` compares: text as numbers or timestamps if all stored and new values are.

    `source` is the table that has the input's rows.
    """
    state = target.state
    if not target.columns[column].is_text:
        return Version(column, "native")
    sources = [f"select {quote_identifier(column)} from {source}"]
    candidates: dict[CursorOrder, str] = {"number": NUMBER, "timestamp": ISO_TIMESTAMP}
    if state.cursor and state.cursor[0] == column and target.has_rows():
        sources.append(f"select {quote_literal(state.cursor[1])}")
        known_order = state.cursor_order
    else:
        known_order = None
    if known_order:
        candidates = {order: pattern for order, pattern in candidates.items() if order == known_order}
    elif not is_full_load:
        sources.append(f"select {quote_identifier(column)} from {target.sql}")
    values = f"({' union all '.join(sources)}) v (value)"
    for order, pattern in candidates.items():
        if not target.database.fetch_value(
            f"select exists (select from {values} where value !~ {quote_literal(pattern)})"
        ):
            return Version(column, order)
    return Version(column, "native")


def drop_stale_rows(stage: Stage, key: list[str], version: Version, current_condition: str) -> int:
    """Remove the staged rows whose key has a higher version in the table, and return their count."""
    return stage.database.execute(
        f"delete from {stage.sql} s using {stage.target.sql} t where {format_join_condition(key)} "
        f"and {current_condition} and {version.format_sort_key('t')} > {version.format_sort_key('s')}"
    ).rowcount


def select_superseded_rows(stage: Stage, key: list[str], version: Version, condition: str) -> str:
    """Return a query for the staged rows that meet `condition`, and whose key has a higher such row."""
    partition, sort_key = format_column_list(key, "s"), version.format_sort_key("s")
    rank = f"rank() over (partition by {partition} order by {sort_key} desc)"
    ranked = f"select s.{INDEX}, {rank} from {stage.sql} s where {condition}"
    return f"select {INDEX} from ({ranked}) r where rank > 1"
