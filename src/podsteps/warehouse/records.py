"""Records as complete rows: the columns that they reset, and the detection of records that are patches."""

from collections import defaultdict
from itertools import compress

import numpy as np

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.names import to_snake_case
from podsteps.sources.files.chunks import Chunk
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.presence import Mask
from podsteps.warehouse.database import quote_identifier
from podsteps.warehouse.target import Target

SAMPLE_ROW_COUNT = 10_000


def add_absent_columns(target: Target, data: Dataset) -> None:
    """Add to `data` the stored columns that it lacks, but that a merge may still have to reset."""
    state = target.state
    # A column that the user added is a field only once a record has had it.
    fields = (
        {*state.inferred_types, *state.declared_types, *state.record_columns} if data.has_records else set()
    )
    paths = {header.path for header in data.list_headers()}
    object_paths = {path[:depth] for path in paths for depth in range(1, len(path))}
    for (path, _), name in state.column_names:
        # An object has become a list or a scalar, or the reverse.
        is_reshaped = path in object_paths or any(path[:depth] in paths for depth in range(1, len(path) + 1))
        is_writable = name in target.columns and not target.columns[name].is_automatic
        if is_writable and (name in fields or is_reshaped):
            data.add_column(name)


def refuse_patches(target: Target, data: Dataset) -> None:
    """Refuse a record that lacks more than half of the fields that every earlier record had."""
    if not data.has_records or not target.has_rows():
        return
    expected = target.state.common_fields
    expected = _sample_fields(target) if expected is None else expected
    for chunk, locations in data.scan_records():
        present = _get_top_level_fields(chunk)
        counts = sum((present[name] for name in expected), np.zeros(len(locations), int))
        if (is_patch := 2 * counts < len(expected)).any():
            index = is_patch.argmax()
            absent = [name for name in expected if not np.broadcast_to(present[name], len(locations))[index]]
            raise PermanentError(
                f"{data.format_location(int(locations[index]))}: the record lacks {len(absent)} of the "
                f"{len(expected)} fields that earlier records had ({', '.join(absent[:5])}), so it may be a "
                f"patch. Pass {format_option('partial', True)} to keep the stored values of omitted fields, "
                f"or {format_option('partial', False)} to set them to null. "
                f"The choice is stored for {target.table}."
            )


def store_record_fields(target: Target, data: Dataset, *, is_first_input: bool) -> None:
    """Store the top-level fields that every record has had, and the columns that records have filled."""
    state = target.state
    if is_first_input:
        state.common_fields = None
    elif data.has_records and state.common_fields is None and target.is_fully_readable:
        state.common_fields = _sample_fields(target) or None
    filled = set(state.record_columns)
    for chunk, _ in data.scan_records():
        common = {name for name, mask in _get_top_level_fields(chunk).items() if mask.all()}
        previous = common if state.common_fields is None else state.common_fields
        state.common_fields = sorted(common.intersection(previous))
        filled.update(data.names.names_by_header[header] for header in chunk.columns)
    state.record_columns = sorted(filled & target.columns.keys())


def _get_top_level_fields(chunk: Chunk) -> dict[str, Mask]:
    masks: dict[str, Mask] = defaultdict(lambda: np.False_)
    for path, mask in chunk.presence.fields.items():
        if len(path) == 1:
            masks[to_snake_case(path[0])] = masks[to_snake_case(path[0])] | mask
    return masks


def _sample_fields(target: Target) -> list[str]:
    """Return the fields that most stored rows have a value for. Used if the table state lists none."""
    columns: dict[str, list[str]] = defaultdict(list)
    for header, name in target.state.column_names:
        if name in target.columns:
            columns[to_snake_case(header.path[0])].append(quote_identifier(name))
    conditions = ", ".join(
        f"2 * count(*) filter (where not row({', '.join(names)}) is null) > count(*)"
        for names in columns.values()
    )
    sample = f"select * from {target.sql} limit {SAMPLE_ROW_COUNT}"
    is_common = target.database.fetch_value(f"select array[{conditions}]::boolean[] from ({sample}) s")
    return list(compress(columns, is_common))
