"""The output types of the format readers, and the size limits that they share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from podsteps.option_syntax import format_option
from podsteps.schema.arrays import NumpyArray, from_numpy
from podsteps.schema.source_values import Header, Values
from podsteps.sources.files.presence import Mask, Presence

MAX_COLUMNS = 1600  # PostgreSQL's own limit.
MAX_DEPTH = 100
MAX_FIELD_BYTES = 32 << 20
CHUNK_BYTES = 4 << 20
CHUNK_CELLS = 700_000  # However short a cell is, it takes about 40 bytes while it is converted and encoded.
SIZE_LIMIT_MESSAGE = f"longer than {MAX_FIELD_BYTES >> 20} MiB, which is the limit"

# Returns True if a nested value stays one JSON column instead of being flattened.
JsonColumnPredicate = Callable[[Header], bool]


@dataclass
class Chunk:
    """Consecutive rows of one part, before type conversion. `lines` has the line number of each row."""

    columns: dict[Header, Values]
    lines: NumpyArray
    separator: str = ""  # The CSV separator. Files that share one are assumed to share a decimal mark.
    all_quoted: bool = False  # If every field is quoted, "" is the only way to write a null number.
    notes: tuple[str, ...] = ()  # Messages for the user, without the file name.
    presence: Presence = field(default_factory=Presence)
    # For a column of mixed JSON types: the values to load, by header and target type.
    alternatives: dict[tuple[Header, str], Values] = field(default_factory=dict)

    def find_omitted(self, header: Header) -> Mask:
        """Return a mask of the rows that have neither a value nor a null for `header`."""
        if self.presence.is_records:
            return self.presence.find_omitted(header.path)
        if header in self.columns or header.repeat:
            return np.bool_(header not in self.columns)
        paths = [*self.presence.objects, *(other.path for other in self.columns)]
        return replace(self.presence, fields=dict.fromkeys(paths, np.True_)).find_omitted(header.path)

    def filter_rows(self, mask: NumpyArray) -> Chunk:
        if mask.all():
            return self
        selected = from_numpy(mask)
        columns = {
            header: values._replace(array=values.array.filter(selected))
            for header, values in self.columns.items()
        }
        return replace(self, columns=columns, lines=self.lines[mask])


@dataclass
class Part:
    """One file or table of the input."""

    name: str
    read_chunks: Callable[[], Iterator[Chunk]]
    unit: str = "line"
    # True if the first chunk determines every column's type, and `chunks` can be called repeatedly.
    is_rereadable: bool = False
    # Of a rereadable part: like `read_chunks`, for the columns whose paths start with one name.
    read_field: Callable[[str], Iterator[Chunk]] | None = None


class InvalidInputError(Exception):
    """A file's content is invalid. `Dataset` adds the file name and raises it as a `PermanentError`."""

    def __init__(self, reason: str, line: int | None = None) -> None:
        super().__init__(reason)
        self.line = line


class EmptyFileError(InvalidInputError):
    """The file contains at most a byte order mark and whitespace. `Dataset` records its name."""

    def __init__(self) -> None:
        super().__init__("the file is empty.")


def create_headers(names: Iterable[str], parent: tuple[str, ...] = ()) -> list[Header]:
    name_counts: Counter[str] = Counter()
    headers = []
    for name in names:
        headers.append(Header((*parent, name), name_counts[name]))
        name_counts[name] += 1
    check_column_count(len(headers))
    return headers


def check_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InvalidInputError(
            f"there are more than {MAX_COLUMNS:,} columns, which is the limit. "
            f"To keep a nested object in one column, set {format_option('types', {'COLUMN': 'jsonb'})}."
        )


def create_depth_error(line: int | None = None) -> InvalidInputError:
    return InvalidInputError(
        f"values are nested more than {MAX_DEPTH} levels deep, which is the limit.", line
    )
