"""Reading a load's input with the column names and value formats of the table's earlier loads."""

from os import PathLike

from podsteps.schema.names import ColumnNamer
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.discovery import File, find_files
from podsteps.sources.files.formats import list_inputs
from podsteps.sources.files.sampling import SampledDataset, can_sample
from podsteps.warehouse import records
from podsteps.warehouse.modes import MODES
from podsteps.warehouse.new_files.selection import FileSelection
from podsteps.warehouse.progress import Progress
from podsteps.warehouse.request import Load
from podsteps.warehouse.table_state import SOURCE_FILE
from podsteps.warehouse.target import Target


def open_input(load: Load, target: Target, selection: FileSelection | None, *, may_sample: bool) -> Dataset:
    mode, state = MODES[load.options.mode], target.state
    mode.check_target(target)
    # Hidden from the namer, which would otherwise match the header `source_file` to it.
    hidden = {SOURCE_FILE} if selection or state.tracks_files else set()
    namer = ColumnNamer(
        dict(state.column_names), target.columns.keys() - hidden, {*mode.reserved_columns, *hidden}
    )
    # A column that is jsonb only because it has held a list does not stop objects from being flattened.
    json_columns = [
        name
        for name, column in target.columns.items()
        if column.base_type in ("json", "jsonb") and state.inferred_types.get(name) != "jsonb"
    ]
    arguments = (load.data, load.options, namer, json_columns)
    if selection:
        return Dataset(*arguments, files=selection.iter_files())
    sources = list_inputs(load.data)
    if not (may_sample and all(isinstance(source, str | PathLike) for source in sources)):
        return Dataset(*arguments, connection=load.connection)

    def list_files() -> list[File]:
        return [file for source in sources for file in find_files(source, load.connection)]

    if can_sample(files := list_files(), load.options):
        return SampledDataset(*arguments, files=files, find_files=list_files)
    return Dataset(*arguments, files=files)


def read_input(load: Load, data: Dataset, target: Target, progress: Progress) -> None:
    """Infer the schema of `data`, and apply the stored value formats to its columns."""
    mode, state = MODES[load.options.mode], target.state
    progress.table = str(target.table)
    progress.begin_activity("reading")
    data.infer_schema(progress.add_rows)
    if mode.merges_by_key and data.columns:
        records.add_absent_columns(target, data)
    for name, column in data.columns.items():
        column.encoded_conventions = state.value_formats.get(name, "")
        if mode.is_full_load:  # No row in the stored currency remains.
            column.conventions.currency = ""
        column.first_year = column.first_year or state.first_years.get(name)


def store_input_formats(data: Dataset, target: Target) -> None:
    """Add the column names and value formats of `data` to the table state, for the next load."""
    state = target.state
    state.column_names = [
        (header, name) for header, name in data.names.names_by_header.items() if name in target.columns
    ]
    for name, column in data.columns.items():
        if column.encoded_conventions:
            state.value_formats[name] = column.encoded_conventions
        if column.first_year:
            state.first_years[name] = column.first_year
