"""Deleting rows, and refusing inputs that must not delete any."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.warehouse.catalog import Table
from podsteps.warehouse.foreign_keys import CascadeGuard
from podsteps.warehouse.target import Target

if TYPE_CHECKING:
    from podsteps.sources.files.dataset import Dataset

SHRINK_GUARD_MIN_ROWS = 1_000  # A table of this size or less may lose any number of rows.


def check_input(target: Target, data: Dataset) -> None:
    """Refuse the result of a failed download: an empty file, an error response or a login page."""
    for name in data.empty_files:
        raise create_empty_file_error(target, name)
    check_columns(target, data)


def check_columns(target: Target, data: Dataset) -> None:
    """Refuse a part of `data` that has none of the table's columns."""
    for name, columns in data.list_columns_by_part():
        if target.columns and not columns & target.columns.keys():
            raise PermanentError(
                f"{name} has none of the columns of {target.table}, so it may be an error response. "
                f"Its columns are: {', '.join(sorted(columns)[:5]) or 'none'}. "
                "If the table's columns are meant to change, drop the table first."
            )


def create_empty_file_error(target: Target, name: str) -> PermanentError:
    return PermanentError(
        f"{name} is empty, as after a failed download, so it cannot replace rows of {target.table}. "
        "A file with no rows needs its header, or [] in JSON."
    )


def create_empty_input_error(target: Target, data: Dataset) -> PermanentError:
    return PermanentError(
        f"{data.source} has no rows to load, and {target.table} is not empty. "
        f"To empty the table, pass {format_option('allow_empty', True)}."
    )


def check_shrink(table: Table, row_count: int, lost_count: int, override: str) -> None:
    """Refuse to remove most rows of a large table, as a source that was read in part would.

    Args:
        table: The table that loses the rows.
        row_count: Its rows before the change.
        lost_count: How many of those would be removed.
        override: The formatted option that allows the change.

    Raises:
        PermanentError: `row_count` is over SHRINK_GUARD_MIN_ROWS, and `lost_count` is over half of it.
    """
    if row_count > SHRINK_GUARD_MIN_ROWS and 2 * lost_count > row_count:
        raise PermanentError(
            f"{table} would lose {lost_count:,} of its {row_count:,} rows, so the source may be incomplete. "
            f"Nothing was changed. If those rows were deleted in the source, pass {override}."
        )


def delete_rows(conditions: Mapping[Target, str]) -> dict[Target, int]:
    """Delete each table's rows that meet its condition, and return the counts.

    One statement, because foreign keys are checked at its end. Readers see the rows until the commit.
    """
    targets = list(conditions)
    database = targets[0].database
    visible_counts = {
        target: target.count_rows(conditions[target]) for target in targets if target.has_row_security
    }
    # Only a statement that reads a column is subject to the SELECT policies.
    statements = [
        f"delete from {target.sql} t where {condition}"
        + (" and t.ctid is not null" if target in visible_counts else "")
        for target, condition in conditions.items()
    ]
    guard = CascadeGuard(targets, "delete")
    counts = dict(zip(targets, database.execute_combined(statements), strict=True))
    guard.check_changes(sum(counts.values()))
    for target, visible_count in visible_counts.items():
        target.check_policy("delete", counts[target], visible_count)
    return counts
