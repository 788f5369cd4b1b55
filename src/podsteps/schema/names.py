"""Column names: snake_case, short enough for PostgreSQL, and the same on every load."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import count

from podsteps.schema.source_values import Header

MAX_NAME_BYTES = 63
SYSTEM_COLUMNS = frozenset({"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"})
# Matched against a name's character classes: A is a capital, a is any other letter and 0 is a digit.
WORD = re.compile(r"A+(?=Aaa)|A+[a0]*|[a0]+")


@lru_cache(maxsize=4096)
def to_snake_case(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)
    classes = "".join(map(_classify_character, name))
    return "_".join(name[word.start() : word.end()].lower() for word in WORD.finditer(classes))


def _classify_character(character: str) -> str:
    category = unicodedata.category(character)
    return "A" if category == "Lu" else "a" if category[0] in "LM" else "0" if category[0] == "N" else " "


def get_full_name(header: Header) -> str:
    return to_snake_case(" ".join(header.path)) or "unnamed"


def truncate_name(name: str, suffix: str = "") -> str:
    return name.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix


class ColumnNamer:
    """Assigns a column name to each header, consistent with earlier loads and the table's columns."""

    def __init__(
        self,
        remembered: Mapping[Header, str] | None = None,
        existing: Iterable[str] = (),
        reserved: Iterable[str] = (),
    ) -> None:
        self.names_by_header = dict(remembered or {})
        self._reserved = SYSTEM_COLUMNS.union(reserved)
        self._existing = set(existing)
        # A table that a user created may spell its columns "LikeThis".
        self._existing_by_snake_case = {to_snake_case(name): name for name in sorted(self._existing)}
        self._full_names = {name: get_full_name(header) for header, name in self.names_by_header.items()}

    def assign_names(self, headers: Iterable[Header], assigned: dict[Header, str]) -> None:
        """Add `headers` to `assigned`, which maps the headers of one file to their columns."""
        new_headers = [header for header in headers if header not in assigned]
        used_names = set(assigned.values())

        def assign_first_available(header: Header, candidates: Iterable[str]) -> None:
            for name in () if header in assigned else candidates:
                if name not in used_names and name not in self._reserved:
                    assigned[header] = self.names_by_header[header] = name
                    self._full_names[name] = get_full_name(header)
                    used_names.add(name)
                    return

        for header in filter(self.names_by_header.__contains__, new_headers):
            assign_first_available(header, [self.names_by_header[header]])
        # A header that is already in snake_case has priority for its name, regardless of its position.
        for header in sorted(new_headers, key=lambda header: header.path != (get_full_name(header),)):
            assign_first_available(header, self._generate_plain_name(header))
        for header in new_headers:
            assign_first_available(header, self._generate_suffixed_names(header))

    def _generate_plain_name(self, header: Header) -> Iterator[str]:
        full_name, source_name = get_full_name(header), "_".join(header.path)
        name = truncate_name(full_name)
        if name not in self._existing or (
            source_name in self._existing and source_name not in self._full_names
        ):
            name = (
                source_name if source_name in self._existing else self._existing_by_snake_case.get(name, name)
            )
        if self._full_names.get(name, full_name) == full_name:
            yield name

    def _generate_suffixed_names(self, header: Header) -> Iterator[str]:
        full_name = get_full_name(header)
        for number in count(2):
            name = truncate_name(full_name, f"_{number}")
            if self._full_names.get(name, None if name in self._existing else full_name) == full_name:
                yield name
