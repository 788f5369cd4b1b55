"""The objects that a job and its mode share."""

from functools import cached_property

from podsteps.sources.files.dataset import Dataset
from podsteps.task import get_current_task
from podsteps.warehouse.new_files.selection import FileSelection
from podsteps.warehouse.options import Options
from podsteps.warehouse.progress import Progress
from podsteps.warehouse.result import Loaded
from podsteps.warehouse.target import Target


class LoadContext:
    """One attempt to write one table. Its properties are options, resolved to column names."""

    def __init__(
        self,
        options: Options,
        data: Dataset,
        target: Target,
        progress: Progress,
        selection: FileSelection | None,
    ) -> None:
        self.options = options
        self.data = data
        self.target = target
        self.progress = progress
        self.selection = selection  # Set with the option `new_files`.
        self.task = get_current_task()
        self.result = Loaded(str(target.table), notes=list(data.notes))
        self._note_count = len(data.notes)

    def finish_result(self) -> Loaded:
        """Return the result, with the notes on the rows that were read while they were sent."""
        self.data.require_full_inference()
        self.result.notes += self.data.notes[self._note_count :]
        return self.result

    @cached_property
    def partition(self) -> dict[str, str]:
        return {self._resolve_column(name): str(value) for name, value in self.options.partition.items()}

    @cached_property
    def key(self) -> list[str]:
        return list(dict.fromkeys([*self.partition, *map(self._resolve_column, self.options.key)]))

    @cached_property
    def cursor(self) -> str | None:
        cursor = self.options.cursor
        return self._resolve_column(cursor) if cursor and self.data.columns else None

    def _resolve_column(self, name: str) -> str:
        return self.data.resolve_column(name, self.data.columns or self.target.columns)
