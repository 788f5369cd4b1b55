"""Detects the footer of a table: a row of totals, and the remarks under it."""

import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from podsteps.option_syntax import format_option
from podsteps.sources.files.chunks import Chunk, InvalidInputError
from podsteps.sources.files.formats.header import DATE, NUMERIC, get_nonblank_cells

TOTAL = re.compile(r"(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
TAIL_ROWS = 20


class _Row(NamedTuple):
    line: int
    cells: list[str]


def filter_footer(chunks: Iterator[Chunk], totals: str | None) -> Iterator[Chunk]:
    """Apply the option `totals` to a footer: "drop" it, "keep" it, or by default raise an error.

    A row of totals that is loaded as data doubles every sum.
    """
    if totals == "keep":
        yield from chunks
        return
    pending: deque[Chunk] = deque()
    row_count = 0
    for chunk in chunks:
        pending.append(chunk)
        row_count += len(chunk.lines)
        while row_count - len(pending[0].lines) >= TAIL_ROWS:
            row_count -= len(pending[0].lines)
            yield pending.popleft()
    footer = find_footer(pending)
    if not footer:
        yield from pending
        return
    line, label = footer[0].line, get_nonblank_cells(footer[0].cells)[0]
    if not totals:
        raise InvalidInputError(
            f"the last row{'s, from' if footer[1:] else ','} {label!r}, may be totals or a footer "
            f"and not data. Set {format_option('totals', 'drop')} or {format_option('totals', 'keep')}.",
            line,
        )
    pending[-1].notes += (f"dropped the footer from line {line} on, which starts with {label!r}.",)
    yield from (chunk.filter_rows(chunk.lines < line) for chunk in pending)


def _get_last_rows(chunk: Chunk, row_count: int) -> Iterator[_Row]:
    tail = slice(max(row_count - TAIL_ROWS, 0), row_count)
    columns = (values.array[tail].to_pylist() for values in chunk.columns.values())
    for line, *cells in zip(chunk.lines[tail].tolist(), *columns, strict=True):
        yield _Row(line, ["" if cell is None else str(cell).strip() for cell in cells])


def find_footer(chunks: Iterable[Chunk], end_line: int = sys.maxsize) -> list[_Row]:
    """Return the footer rows of the table that ends before `end_line`."""
    tails = (_get_last_rows(chunk, int(chunk.lines.searchsorted(end_line))) for chunk in chunks)
    rows = list(chain.from_iterable(tails))[-TAIL_ROWS:]
    start = len(rows)
    while start and (_is_total(rows[start - 1]) or _is_remark(rows[start - 1])):
        start -= 1
    # Without totals, only a sentence under a numeric first column is unambiguously a footer.
    is_numeric = start > 0 and all(NUMERIC.fullmatch(row.cells[0]) for row in rows[:start])
    for index in range(start, len(rows)):
        first, *others = rows[index].cells
        is_sentence = " " in first and first[0].isalpha() and bool(others) and not any(others)
        if _is_total(rows[index]) or (is_numeric and is_sentence):
            return rows[index:]
    return []


def _is_total(row: _Row) -> bool:
    label, *others = get_nonblank_cells(row.cells) or [""]
    return bool(TOTAL.fullmatch(label)) and any(character.isdigit() for character in "".join(others))


def _is_remark(row: _Row) -> bool:
    """Return True for a single text, or a label with a text or a date."""
    cells = get_nonblank_cells(row.cells)
    return len(cells) <= 2 and all(DATE.fullmatch(cell) or not NUMERIC.fullmatch(cell) for cell in cells)
