"""Columns that a row omits: whether they keep their stored value, or become null or their default."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.arrays import split_buffer
from podsteps.sources.files.batches import Batch
from podsteps.sources.files.dataset import Dataset
from podsteps.warehouse.database import format_column_list, quote_identifier
from podsteps.warehouse.stage import INDEX, Stage, format_join_condition
from podsteps.warehouse.target import Target
from podsteps.warehouse.transfer import STATES
from podsteps.warehouse.versions import Version

# A staged row has one of these characters for each tracked column.
PROVIDED, RESET, KEEP = "-", "r", "k"


class Omissions:
    def __init__(self, target: Target, data: Dataset, merge_key: list[str]) -> None:
        """Track the columns that rows of `data` omit. `merge_key` is empty unless the mode merges by key."""
        self._target = target
        self._data = data
        self._key = merge_key
        self._is_partial = bool(merge_key and target.state.is_partial)

    @cached_property
    def columns(self) -> list[str]:
        """The columns for which an omitted value is not simply null."""
        data, stored = self._data, self._target.columns
        names = [
            name
            for name in data.columns
            if name not in (*self._key, data.file_column) and (self._key or stored[name].default)
        ]
        tracked = {name for name in names if data.is_missing_from_a_table(name)}
        if names := [name for name in names if self._is_partial or stored[name].default]:
            for chunk, locations in data.scan_records():
                omitted = {name for name in names if data.find_omitted(chunk, name).any()}
                if omitted and self._is_partial and not chunk.presence.is_exact:
                    raise PermanentError(
                        f"{data.format_location(int(locations[0]))}, column {min(omitted)}: "
                        "the table was changed "
                        f"after to_table, so {format_option('partial', True)} cannot distinguish a null "
                        "field from an omitted one. Filter and edit the records first, "
                        "and call to_table last."
                    )
                tracked |= omitted
        return sorted(tracked)

    @property
    def needs_defaults(self) -> bool:
        return any(self._target.columns[name].default for name in self.columns)

    def encode_states(self, batch: Batch) -> pa.Array:
        """Return a string for each row of `batch`, with one state character for each of `columns`."""
        chunk = batch.chunk
        states = np.empty((len(chunk.lines), len(self.columns)), np.uint8)
        for index, name in enumerate(self.columns):
            is_automatic = self._target.columns[name].is_automatic
            keeps_value = self._is_partial or not chunk.presence.is_records or is_automatic
            state = KEEP if self._key and keeps_value else RESET
            states[:, index] = np.where(self._data.find_omitted(chunk, name), ord(state), ord(PROVIDED))
        return split_buffer(states.ravel(), np.arange(len(states) + 1) * len(self.columns))

    def fill_values(self, stage: Stage, version: Version | None, current_condition: str) -> None:
        """Fill omitted values from the default, the stored row, then other input rows. The last one wins."""
        stored = self._target.columns
        states = {
            name: f"substr(s.{quote_identifier(STATES)}, {index}, 1)"
            for index, name in enumerate(self.columns, 1)
        }

        def format_update(values: dict[str, str], condition: str) -> str:
            return f"update {stage.sql} s set " + ", ".join(
                f"{quote_identifier(name)} = case when {states[name]} {condition} then {value} "
                f"else s.{quote_identifier(name)} end"
                for name, value in values.items()
            )

        if defaults := {name: f"({stored[name].default})" for name in states if stored[name].default}:
            stage.database.execute(format_update(defaults, f"<> '{PROVIDED}'"))
        if self._key and states:
            update = format_update({name: f"t.{quote_identifier(name)}" for name in states}, f"= '{KEEP}'")
            stage.database.execute(
                f"{update} from {self._target.sql} t "
                f"where {format_join_condition(self._key)} and {current_condition} "
                f"and s.{quote_identifier(STATES)} ~ '{KEEP}'"
            )
            if self._key[0] not in stage.ascending_columns:
                self._fill_from_input(stage, version, states)

    def _fill_from_input(self, stage: Stage, version: Version | None, states: dict[str, str]) -> None:
        """Fill a row's omitted values from the latest input row of its key, up to its own version."""
        key, rank = format_column_list(self._key), quote_identifier("podsteps rank")
        sources = stage.format_temporary_name("sources")
        order = f"order by {version.format_sort_key('s')}" if version else ""
        duplicates = (
            f"select *, rank() over (partition by {key} {order}) as {rank} from {stage.sql} s "
            f"where ({key}) in (select {key} from {stage.sql} group by {key} having count(*) > 1)"
        )
        source_indexes = ", ".join(
            f"(max(array[{rank}, {INDEX}]) filter (where {state} <> '{KEEP}') over w)[2] "
            f"as {quote_identifier(name)}"
            for name, state in states.items()
        )
        if stage.database.execute(
            f"create temp table {sources} on commit drop as select {INDEX}, {source_indexes} "
            f"from ({duplicates}) s window w as (partition by {format_column_list(self._key, 's')} "
            f"order by {rank})"
        ).rowcount:
            for name, state in states.items():
                stage.database.execute(
                    f"update {stage.sql} s set {quote_identifier(name)} = t.{quote_identifier(name)} "
                    f"from {sources} l join {stage.sql} t on t.{INDEX} = l.{quote_identifier(name)} "
                    f"where s.{INDEX} = l.{INDEX} and {state} = '{KEEP}'"
                )
