"""The interface between a job and its mode."""

# ruff: noqa: B027  (An empty method here is an optional hook.)

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from podsteps.warehouse.context import LoadContext
from podsteps.warehouse.stage import Stage
from podsteps.warehouse.target import Target
from podsteps.warehouse.versions import Version


class LoadMode(ABC):
    """The mode-specific part of one attempt to write a table.

    The methods are in the order in which a load calls them. The defaults insert every row and delete none.
    """

    name: ClassVar[str]  # Stored in the ledger's column `mode`.
    is_full_load: ClassVar[bool] = False  # The table has only the input's rows afterwards.
    merges_by_key: ClassVar[bool] = False  # An input row supersedes the stored row with the same key.
    allows_lookback: ClassVar[bool] = True  # The input may overlap the previous one.
    reserved_columns: ClassVar[Mapping[str, str]] = {}  # Those that the mode fills, with their SQL types.
    storage_clause: ClassVar[str] = ""  # Of CREATE TABLE.
    current_condition: ClassVar[str] = "true"  # SQL that is false if the stored row `t` is an old version.

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.needs_stage = False  # `plan_load` sets it to rule out a COPY straight into the table.
        self.needs_digest = False  # `plan_load` sets it to have the rows' digest stored in the ledger.

    @property
    def history_key(self) -> list[str]:
        """The key for which the mode keeps old versions, if it keeps any."""
        return []

    @classmethod
    def check_target(cls, target: Target) -> None:
        """Raise PermanentError if the mode cannot load into `target`. The input has not been read yet."""

    @abstractmethod
    def plan_load(self) -> None:
        """Validate the input against the table, before the table is changed."""

    def prepare_stage(self, stage: Stage) -> None:
        """Filter or validate the staged rows, before the option `checks` is applied."""

    def check_stage(self, stage: Stage) -> None:
        """Validate the staged rows that were not quarantined."""

    def format_delete_condition(self, stage: Stage | None) -> str | None:
        """Return the SQL condition of the stored rows `t` to delete before publishing, or None."""
        return None

    def format_replaced_condition(self, stage: Stage) -> str:
        """Return the SQL condition of the stored rows `t` that the load deletes or supersedes."""
        return self.format_delete_condition(stage) or stage.format_key_condition(self.context.key)

    def publish_rows(self, stage: Stage, version: Version | None) -> None:
        """Write the staged rows to the table, and count them in the result."""
        self.context.result.inserted = stage.insert_rows()

    def format_unique_index(self) -> str | None:
        """Return the statement that makes the key of a new table unique, or None."""
        return None

    def finish_load(self) -> None:
        """Validate or complete the result, before it is written to the ledger."""
