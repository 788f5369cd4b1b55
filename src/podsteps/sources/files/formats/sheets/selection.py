"""Selects the sheet to load."""

import re
from collections.abc import Iterable

from podsteps.errors import unknown
from podsteps.option_syntax import format_option
from podsteps.sources.files.chunks import InvalidInputError
from podsteps.sources.files.formats.sheets.sheet import Sheet, SheetEntry

DOCUMENTATION_NAME = re.compile(
    r"notes?|read ?me|about|info(rmation)?|cover|instructions?|help|contents|meta(data)?", re.IGNORECASE
)


def select_sheet(entries: list[SheetEntry], name: str | None) -> tuple[Sheet | None, tuple[str, ...]]:
    """Return the sheet called `name`, or else the only visible one with data, and notes for the user."""
    readers = {entry.name: entry.read for entry in entries}
    if name is not None:
        if name not in readers:
            raise InvalidInputError(unknown("sheet", name, readers))
        return readers[name](), ()
    candidates, skipped = {}, [entry.name for entry in entries if not entry.is_visible]
    for entry in entries:
        if entry.is_visible and (column_count := _count_columns(sheet := entry.read())):
            # One column may be a table too, so only the name marks it as documentation.
            if column_count == 1 and _is_documentation(entry.name) and len(entries) > 1:
                skipped.append(entry.name)
            else:
                candidates[entry.name] = sheet
    hint = f"Select one with {format_option('sheet')}."
    if len(candidates) > 1:
        raise InvalidInputError(f"several sheets contain data: {_format_names(candidates)}. {hint}")
    if not candidates and not any(_count_columns(readers[other]()) for other in skipped):
        return None, ()
    # If the data sheet is empty or hidden, a documentation sheet is the only candidate.
    if not candidates or (len(entries) > 1 and all(map(_is_documentation, candidates))):
        raise InvalidInputError(f"the sheet to load is ambiguous: {_format_names(readers)}. {hint}")
    [(name, sheet)] = candidates.items()
    return sheet, (f"read the sheet {name!r}, and skipped {_format_names(skipped)}.",) if skipped else ()


def _count_columns(sheet: Sheet) -> int:
    formula_columns = [sheet.uncalculated_cell[1]] if sheet.uncalculated_cell else []
    return len({*sheet.find_used_columns(), *formula_columns})


def _is_documentation(name: str) -> bool:
    return bool(DOCUMENTATION_NAME.fullmatch(name.strip()))


def _format_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
