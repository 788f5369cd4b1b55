"""Drops repeated header rows, which result from concatenating files or paginating a report."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from podsteps.option_syntax import format_option
from podsteps.schema.arrays import to_numpy, to_string_array
from podsteps.schema.source_values import CELL
from podsteps.sources.files.chunks import Chunk, InvalidInputError
from podsteps.sources.files.formats.header import get_nonblank_cells
from podsteps.sources.files.formats.totals import find_footer
from podsteps.sources.files.options import ReadOptions

BOM = "\ufeff"


def drop_repeated_headers(chunks: Iterator[Chunk], options: ReadOptions) -> Iterator[Chunk]:
    """Drop each row that equals the header. With one column it may be data, so `header_line` decides."""
    previous: list[Chunk] = []
    for chunk in chunks:
        names = [header.path[0] for header in chunk.columns]
        is_data = np.ones(len(chunk.lines), bool)
        for index, cells in _find_header_rows(chunk, names):
            line = int(chunk.lines[index])
            if cells != names:
                raise InvalidInputError(
                    "the header is repeated in another order. Load the parts as separate files.",
                    line,
                )
            if len(get_nonblank_cells(names)) > 1:
                if options.totals != "keep" and (footer := find_footer([*previous, chunk], line)):
                    raise InvalidInputError(
                        "this row may be totals or a footer, and the header is repeated after it. "
                        "Load the parts as separate files, "
                        f"or set {format_option('totals', 'keep')} if it is data.",
                        footer[0].line,
                    )
                is_data[index] = False
            elif options.header_line is None:
                raise InvalidInputError(
                    f"{get_nonblank_cells(names)[0]!r} may be a repeated header or a value. Delete the line, "
                    f"or set {format_option('header_line')} to the header's line number to load it as data.",
                    line,
                )
        if len(lines := chunk.lines[~is_data]):
            others = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
            chunk.notes += (f"skipped a repeated header on line {lines[0]}{others}.",)
        previous = [chunk] if len(chunk.lines) else previous
        yield chunk.filter_rows(is_data)


def _find_header_rows(chunk: Chunk, names: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the index and the cells of each row that contains exactly `names`, in any order."""
    columns = [values for name, values in zip(names, chunk.columns.values(), strict=True) if name]
    if not columns or any(values.type != CELL for values in columns):
        return
    variants = {prefix + name for name in get_nonblank_cells(names) for prefix in ("", BOM)}
    variants |= {f'{BOM}"{name}"' for name in names}  # The parser keeps quotes after a BOM.
    candidates = pc.is_in(columns[0].array, to_string_array(list(variants)))
    if not candidates.true_count:
        return
    rows = zip(
        *(values.array.filter(candidates).to_pylist() for values in chunk.columns.values()), strict=True
    )
    for index, row in zip(np.flatnonzero(to_numpy(candidates, bool)).tolist(), rows, strict=True):
        cells = [_normalize_name("" if cell is None else str(cell)) for cell in row]
        if sorted(cells) == sorted(names):
            yield index, cells


def _normalize_name(cell: str) -> str:
    return (cell[1:].strip('"') if cell.startswith(BOM) else cell).strip()
