"""Detects the header of a CSV file or a sheet.

Rows above the header are skipped only if they cannot belong to its table. Otherwise the first row is the
header, and `check_header` rejects it if another interpretation is plausible.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from textwrap import shorten

from podsteps.option_syntax import format_option
from podsteps.schema.values.nulls import NULL_MARKERS
from podsteps.sources.files.chunks import InvalidInputError

MAX_TITLE_ROWS = 20
MAX_EXCERPT_LENGTH = 80
# A number, an amount, a date or a time.
NUMERIC = re.compile(r"[-+−]?[$€£¥]?\.?[0-9][0-9 .,:/+TZ\u00a0\u202f-]*[$€£¥]?")
YEAR = re.compile(r"(19|20)[0-9]{2}")
DATE = re.compile(r"[0-9]{4}-[0-9]{2}.*|[0-9]{1,2}[./-][0-9]{1,2}[./-][0-9]+")
Row = Sequence[str]


def get_nonblank_cells(row: Row) -> list[str]:
    return list(filter(str.strip, row))


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def find_header(rows: Sequence[Row], lines: Sequence[int], header_line: int | None) -> tuple[int, Row]:
    """Return the index of the header in `rows`, or -1 if there is none, and the column names."""
    nonblank = [index for index, row in enumerate(rows) if not is_blank(row)]
    if not nonblank:
        return -1, []
    if header_line == 0:
        return -1, [f"column_{number}" for number, _ in enumerate(rows[nonblank[0]], 1)]
    if header_line is None:
        positions = range(1, min(len(nonblank), MAX_TITLE_ROWS))
        index = nonblank[next((p for p in positions if _is_header_under_title(rows, nonblank, p)), 0)]
    elif header_line not in lines or (index := lines.index(header_line)) not in nonblank:
        raise InvalidInputError(
            f"{format_option('header_line', header_line)} is invalid: no non-blank row starts on that line."
        )
    return index, rows[index]


def describe_skipped_lines(rows: Sequence[Row], lines: Sequence[int], header_index: int) -> tuple[str, ...]:
    """Return a note on the rows above `header_index` that are not blank, if there are any."""
    skipped = [index for index in range(header_index) if not is_blank(rows[index])]
    if not skipped:
        return ()
    first, last = lines[skipped[0]], lines[skipped[-1] + 1] - 1
    span = f"line {first}" if first == last else f"lines {first} to {last}"
    excerpt = shorten(
        " ".join(cell for index in skipped for cell in get_nonblank_cells(rows[index])), MAX_EXCERPT_LENGTH
    )
    return (f"skipped {span} above the header on line {lines[header_index]}: {excerpt!r}.",)


def check_header(rows: Sequence[Row], lines: Sequence[int], null_markers: Collection[str] = ()) -> None:
    """Raise if `rows[0]` is ambiguous as the header: it may be data, a title or one of two header rows."""
    if null_markers:
        rows = [[NULL_MARKERS[0] if cell.strip() in null_markers else cell for cell in row] for row in rows]
    nonblank = [index for index, row in enumerate(rows) if not is_blank(row)]
    body: list[Row] = [rows[index] for index in nonblank[1:]]
    if _is_data(rows[0], body):
        raise InvalidInputError(
            f"this line looks like data, not like a header. Set {format_option('header_line', lines[0])} "
            f"if it has the column names, or {format_option('header_line', 0)} if there is no header.",
            lines[0],
        )
    for position, index in enumerate(nonblank[1:MAX_TITLE_ROWS], 1):
        if _can_be_header(
            rows[index], rows[0], body[position:], position == 1, _is_after_gap(nonblank, position)
        ):
            raise InvalidInputError(
                "this line and a later one both look like a header. "
                f"Set {format_option('header_line', lines[0])} or {lines[index]}.",
                lines[0],
            )
    if len(body) > 1 and _is_subheader(body[0], body[1:]):
        raise InvalidInputError(
            "this line looks like units or a second header row, not like data. "
            f"Delete it, or set {format_option('header_line', lines[0])} if it is data.",
            lines[nonblank[1]],
        )


def _is_header_under_title(rows: Sequence[Row], nonblank: list[int], position: int) -> bool:
    """Return True if row `nonblank[position]` is a header, and the rows above it are titles."""
    row, has_gap = rows[nonblank[position]], _is_after_gap(nonblank, position)
    first_row = rows[nonblank[0]]
    # Only a gap separates a row of several cells from the table, unless that row is a sentence.
    if not has_gap and len(get_nonblank_cells(first_row)) > 1 and not _is_sentence(first_row):
        return False
    above = [rows[index] for index in nonblank[:position]]
    below = [rows[index] for index in nonblank[position + 1 :][:MAX_TITLE_ROWS]]
    name_count = len(get_nonblank_cells(row))
    if name_count < 2 or 2 * sum(len(get_nonblank_cells(later)) > 1 for later in below) < len(below):
        return False
    # pandas writes no name over an index column, so its header can be one indented cell.
    if row[0].strip() and not first_row[0].strip() and not (has_gap and name_count > 2):
        return False
    is_typed = _has_only_names(row, below) and _has_numeric_column(row, below)
    if split_rows := [title for title in above if len(get_nonblank_cells(title)) > 1]:
        if len(split_rows) == 1 and _is_sentence(split_rows[0]) and not _is_sentence(row):
            return is_typed and (has_gap or len(row) != len(split_rows[0]))
        is_narrower = all(len(get_nonblank_cells(title)) < name_count for title in split_rows)
        return is_typed and has_gap and is_narrower and _is_property(split_rows[0])
    titles = [get_nonblank_cells(title)[0].strip() for title in above]
    if is_typed:
        # Several single words are more likely a table of one column.
        return sum(" " not in title for title in titles) <= 2
    # The types do not distinguish a header from data here, so use the layout.
    if all(title.startswith("# ") for title in titles) and len(first_row) == 1:
        return not _is_sentence(row)
    if len(titles) > 1 or NUMERIC.fullmatch(titles[0]) or _is_sentence(row):
        return False
    return has_gap or (len(first_row) == 1 and name_count > 2 and bool(below))


def _can_be_header(row: Row, header: Row, below: list[Row], is_next: bool, has_gap: bool) -> bool:
    """Return True if `row` is as plausible a header as `header`, which precedes it."""
    # Every case below needs a gap, a sentence or an unnamed column.
    if not below or not (has_gap or _is_sentence(header) or not all(map(str.strip, header[1:]))):
        return False
    has_only_names = _has_only_names(row, below)
    is_typed = has_only_names and _has_numeric_column(row, below)
    # A title, or the names of column groups, leaves columns unnamed that the real header names.
    unnamed_count = sum(
        bool(cell.strip()) and not name.strip() for name, cell in zip(header[1:], row[1:], strict=False)
    )
    if unnamed_count and len(get_nonblank_cells(header)) == 1:
        return has_only_names or unnamed_count > 1
    if unnamed_count:
        return has_only_names and (has_gap or (is_next and is_typed))
    follows_sentence = _is_sentence(header) and not _is_sentence(row)
    return (
        has_only_names
        and len(get_nonblank_cells(row)) == len(header)
        and has_gap + is_typed + follows_sentence >= 2
    )


def _is_data(header: Row, body: list[Row]) -> bool:
    """Return True if `header` has numbers, all in numeric columns. Years, dates and 1, 2, 3 are names."""
    numeric_cells = _find_numeric_cells(header)
    if _has_only_periods(numeric_cells, body) or not all(
        _is_column_of(NUMERIC, _get_column(body, i)) for i in numeric_cells
    ):
        return False
    sequences = ([str(start + step) for step in range(len(numeric_cells))] for start in (0, 1))
    return len(numeric_cells) == 1 or list(numeric_cells.values()) not in sequences


def _is_subheader(row: Row, below: list[Row]) -> bool:
    """Return True if `row` contains units, or the question texts or response labels of a survey export."""
    labels = {index: cell.strip() for index, cell in enumerate(row) if cell.strip()}
    if len(row) < 2 or _find_numeric_cells(row) or not _has_only_names(row, below):
        return False
    numeric_indexes = {
        index for index in range(len(row)) if _is_column_of(NUMERIC, _get_column(below, index))
    }
    if (
        labels.keys() <= numeric_indexes
        or len({labels[index] for index in numeric_indexes & labels.keys()}) > 1
    ):
        return True
    are_generic = len(set(labels.values())) < len(labels) or any(
        "Response" in label for label in labels.values()
    )
    has_recurring_label = any(label in _get_column(below, index) for index, label in labels.items())
    return 0 in numeric_indexes - labels.keys() and are_generic and not has_recurring_label


def _is_after_gap(nonblank: list[int], position: int) -> bool:
    """Return True if blank rows precede the row, beyond those of a double-spaced file."""
    spacing = nonblank[position] - nonblank[position - 1]
    later_spacings = (second - first for first, second in pairwise(nonblank[position:]))
    return spacing > 1 and spacing > min(later_spacings, default=1)


def _is_sentence(row: Row) -> bool:
    """Return True if `row` looks like a sentence that was split at its commas."""
    others = get_nonblank_cells(row)[1:]
    return bool(others) and all(cell.startswith(" ") for cell in others)


def _is_property(row: Row) -> bool:
    """Return True for a label and its value, such as `Account:,1234` or `Exported,2024-03-01`."""
    label, value, *others = (cell.strip() for cell in get_nonblank_cells(row))
    return not others and (label.endswith(":") or bool(DATE.fullmatch(value)))


def _has_only_names(row: Row, below: Sequence[Row]) -> bool:
    return _has_only_periods(_find_numeric_cells(row), below) and not any(
        cell.strip() in NULL_MARKERS for cell in row
    )


def _has_only_periods(numeric_cells: dict[int, str], below: Sequence[Row]) -> bool:
    """Return True if each of `numeric_cells` is a year or a date above a column of other values."""
    return all(
        any(
            pattern.fullmatch(cell) and not _is_column_of(pattern, _get_column(below, index))
            for pattern in (YEAR, DATE)
        )
        for index, cell in numeric_cells.items()
    )


def _has_numeric_column(row: Row, below: Sequence[Row]) -> bool:
    """Return True if a non-blank cell of `row` is above mostly numbers or dates."""
    columns = (_get_column(below, index) for index, cell in enumerate(row) if cell.strip())
    return any(2 * sum(bool(NUMERIC.fullmatch(cell)) for cell in cells) > len(cells) for cells in columns)


def _find_numeric_cells(row: Row) -> dict[int, str]:
    return {index: cell.strip() for index, cell in enumerate(row) if NUMERIC.fullmatch(cell.strip())}


def _get_column(rows: Sequence[Row], index: int) -> list[str]:
    cells = (row[index].strip() for row in rows if index < len(row))
    return [cell for cell in cells if cell and cell not in NULL_MARKERS]


def _is_column_of(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return bool(cells) and all(map(pattern.fullmatch, cells))
