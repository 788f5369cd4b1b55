"""Incremental cursors: a column's highest value, committed with the rows, and read with a lookback."""

from datetime import timedelta
from typing import Any

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.warehouse import ledger
from podsteps.warehouse.catalog import resolve_table
from podsteps.warehouse.cursor_values import Lookback, is_timestamp, is_valid_lookback, subtract_lookback
from podsteps.warehouse.database import open_transaction, quote_identifier, quote_literal
from podsteps.warehouse.modes import get_incremental_mode
from podsteps.warehouse.target import Target
from podsteps.warehouse.versions import Version

# For a timestamp cursor, in the modes that merge by key.
DEFAULT_LOOKBACK = timedelta(hours=1)


def fetch_cursor(table: str, url: str | None, lookback: Lookback | None) -> Any:
    """Return the committed cursor of `table` minus `lookback`, as `read_cursor` documents."""
    if lookback is not None and not is_valid_lookback(lookback):
        raise PermanentError(f"lookback={lookback!r} must be a timedelta or a number, and not negative.")
    with open_transaction(url) as database:
        if not ledger.has_ledger(database):
            return None
        target = Target(database, resolve_table(database, table))
        mode = get_incremental_mode(target)
        if lookback and not mode.allows_lookback:
            raise PermanentError(
                f"{target.table} is loaded by {mode.name}, so lookback={lookback} would replace a whole "
                "partition with its last rows. "
                f"Remove `lookback`, or load the table with {format_option('mode', 'merge')}."
            )
        value = _fetch_committed_value(target)
    if value is None:
        return None
    is_plain_text = isinstance(value, str) and target.state.cursor_order == "native"
    if lookback is None and mode.merges_by_key and not is_plain_text and is_timestamp(value):
        lookback = DEFAULT_LOOKBACK
    if not lookback:
        return value
    if is_plain_text or (start := subtract_lookback(value, lookback)) is None:
        raise PermanentError(
            f"lookback={lookback} cannot be subtracted from the cursor {value!r} of {target.table}. "
            "A date or a timestamp takes a timedelta, and a number takes a number."
        )
    return start


def advance_cursor(target: Target, source: str, version: Version) -> None:
    """Set the table state's cursor to the highest of the committed value and those in the table `source`."""
    column = version.column
    values = (
        f"({_select_highest_value(version, f'select {quote_identifier(column)} from {source}')}) "
        f"union all select {_format_committed_value(target, column)}"
    )
    value = target.database.fetch_value(f"select ({_select_highest_value(version, values)})::text")
    target.state.cursor = None if value is None else (column, value)
    target.state.cursor_order = version.order


def _fetch_committed_value(target: Target) -> Any:
    state = target.state
    if not state.cursor or (column := state.cursor[0]) not in target.columns:
        return None
    value = target.database.fetch_value(f"select {_format_committed_value(target, column)}")
    if value is None or not target.has_row_security:
        return value
    # The committed value may come from rows that only another role can see.
    version = Version(column, state.cursor_order or "native")
    return target.database.fetch_value(
        _select_highest_value(version, f"select {quote_identifier(column)} from {target.sql}")
    )


def _select_highest_value(version: Version, query: str) -> str:
    order = version.format_sort_key("s")
    return (
        f"select {quote_identifier(version.column)} from ({query}) s order by {order} desc nulls last limit 1"
    )


def _format_committed_value(target: Target, column: str) -> str:
    """Return the stored cursor of `column` as SQL. It is null for a table that was emptied."""
    stored_column, value = target.state.cursor or (None, None)
    if stored_column != column or not target.has_rows():
        return "null"
    return f"{quote_literal(value)}::{target.columns[column].type}"
