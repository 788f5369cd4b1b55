"""Locates the keys and values of JSON text with array operations, which create no Python object per value.

msgspec or `json` has validated the text. Arrow's JSON reader cannot do this: it parses fractions as floats,
rejects mixed types, and does not distinguish an omitted field from a null one.
"""

import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from podsteps.schema.arrays import NumpyArray, from_numpy, get_offsets, split_buffer, to_numpy
from podsteps.sources.files.formats.byte_masks import compute_parity, create_mask

# The types of JSON values, as bit flags.
NULL, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT = 0, 1, 2, 4, 8, 16
TYPES_BY_FIRST_BYTE = np.full(256, NUMBER, np.uint8)
TYPES_BY_FIRST_BYTE[list(b'ntf"[{')] = NULL, BOOLEAN, BOOLEAN, STRING, ARRAY, OBJECT


class JsonIndex:
    """The members of all objects in `data`, a sequence of valid JSON objects, at any depth.

    Members are numbered in text order. Containers are numbered by depth and then in text order, so the
    top-level objects come first.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        characters = np.frombuffer(data, np.uint8)
        self._token_offsets = offsets = _find_tokens(data, "[]{}:,")
        tokens = characters.take(offsets)
        is_colon = tokens == ord(":")
        colons, brackets = np.flatnonzero(is_colon), np.flatnonzero(_match_bytes(tokens, b"[]{}"))

        is_opening, self._depths = _compute_depths(tokens.take(brackets))
        self._bracket_offsets = offsets.take(brackets)
        # After each bracket, the innermost open container is the last one that was opened at that depth.
        order = _sort_indexes(self._depths)
        open_containers = np.empty_like(order)
        open_containers[order] = np.cumsum(is_opening.take(order)) - 1
        closing = np.flatnonzero(~is_opening)
        self._container_ends = np.empty_like(closing)
        self._container_ends[open_containers[closing - 1]] = self._bracket_offsets[closing] + 1

        colon_counts = np.add.reduceat(is_colon, brackets, dtype=np.int32)
        self._parents = np.repeat(open_containers, colon_counts)
        self._members_by_parent = _sort_indexes(self._parents)
        self._member_counts = np.bincount(self._parents, minlength=len(closing))
        self._member_ends = np.cumsum(self._member_counts)

        colon_offsets = offsets.take(colons)
        self._keys, self._key_ids = _decode_keys(data, offsets.take(colons - 1) + 1, colon_offsets)
        self.starts, self.ends = _trim_slices(data, colon_offsets + 1, offsets.take(colons + 1))
        self.types = TYPES_BY_FIRST_BYTE.take(characters.take(self.starts))
        nested = np.flatnonzero(self.types >= ARRAY)
        self.containers = np.empty_like(colons)  # Defined for the members whose value is a container.
        self.containers[nested] = open_containers[is_opening & is_colon.take(brackets - 1)]
        self.ends[nested] = self._container_ends[self.containers[nested]]

    def group_members(self, objects: NumpyArray) -> dict[str, tuple[NumpyArray, NumpyArray]]:
        """Map each key of `objects`, in text order, to its members and to their indexes in `objects`."""
        counts = self._member_counts[objects]
        indexes = np.repeat(np.arange(len(objects)), counts)
        shifts = np.repeat(self._member_ends[objects] - np.cumsum(counts), counts)
        members = self._members_by_parent.take(np.arange(len(indexes)) + shifts)
        key_ids = self._key_ids.take(members)
        order = _sort_indexes(key_ids)
        groups = np.split(order, np.flatnonzero(np.diff(key_ids.take(order))) + 1) if len(order) else []
        return {
            self._keys[key_ids[group[0]]]: (members.take(group), indexes.take(group))
            for group in sorted(groups, key=lambda group: group[0])
        }

    def find_irregular_objects(self, max_depth: int) -> list[int]:
        """Return the top-level objects that have a duplicate key, a very long number, or excessive depth."""
        order = self._members_by_parent.take(_sort_indexes(self._key_ids.take(self._members_by_parent)))
        parents, key_ids = self._parents.take(order), self._key_ids.take(order)
        duplicates = parents[1:][(parents[1:] == parents[:-1]) & (key_ids[1:] == key_ids[:-1])]
        offsets = np.concatenate(
            [
                self._container_ends[duplicates] - 1,
                self._bracket_offsets[self._depths > max_depth],
                self._find_long_numbers(),
            ]
        )
        return sorted({*self._bracket_offsets[self._depths == 0].searchsorted(offsets).tolist()})

    def _find_long_numbers(self) -> NumpyArray:
        """Return the offsets of the numbers that may have more digits than `int` accepts."""
        offsets = self._token_offsets
        indexes = np.flatnonzero(np.diff(offsets) > sys.int_info.default_max_str_digits)
        return offsets[[i for i in indexes if self.data.find(b'"', offsets[i], offsets[i + 1]) < 0]] + 1


def find_containers(data: bytes) -> tuple[NumpyArray, int]:
    """Return the start offsets of the complete top-level containers, and the end offset of the last one.

    `data` may be invalid or truncated. An unmatched closing bracket ends the search.
    """
    offsets = _find_tokens(data, "[]{}")
    is_opening, depths = _compute_depths(np.frombuffer(data, np.uint8).take(offsets))
    is_in_range = np.minimum.accumulate(depths) >= 0
    ends = offsets[is_in_range & (depths == 0)] + 1
    return offsets[is_opening & (depths == 1)][: len(ends)], int(ends.max(initial=0))


def _find_tokens(data: bytes, tokens: str) -> NumpyArray:
    """Return the offsets of the bytes in `data` that are among `tokens`, and outside of strings."""
    quotes = create_mask(data, len(data), '"')
    if b"\\" in data:
        backslashes = create_mask(data, len(data), "\\")
        if (backslashes << 1 & quotes).any() or (backslashes[:-1] >> 63 & quotes[1:]).any():
            quotes = create_mask(data.replace(rb"\\", b"  ").replace(rb"\"", b"  "), len(data), '"')
    mask = create_mask(data, len(data), tokens) & ~compute_parity(quotes)
    return np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little").view(bool))


def _compute_depths(brackets: NumpyArray) -> tuple[NumpyArray, NumpyArray]:
    """Return a mask of the opening `brackets`, and the nesting depth after each bracket."""
    is_opening = _match_bytes(brackets, b"[{")
    return is_opening, np.cumsum(is_opening.view(np.int8) * 2 - 1, dtype=np.int32)


def take_slices(data: bytes, starts: NumpyArray, ends: NumpyArray) -> pa.Array:
    """Return the strings `data[start:end]`, which must be in order and must not overlap."""
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, ends
    return split_buffer(data, offsets).view(pa.string()).take(from_numpy(np.arange(1, len(offsets), 2)))


def _match_bytes(characters: NumpyArray, candidates: bytes) -> NumpyArray:
    """Return `np.isin(characters, candidates)`, several times faster."""
    mask: NumpyArray = characters == candidates[0]
    for candidate in candidates[1:]:
        mask |= characters == candidate
    return mask


def _sort_indexes(values: NumpyArray) -> NumpyArray:
    """Return a stable `argsort` of non-negative `values`. NumPy uses radix sort for up to 16 bits."""
    return np.argsort(values.astype(np.min_scalar_type(values.max(initial=0))), kind="stable")


def _trim_slices(data: bytes, starts: NumpyArray, ends: NumpyArray) -> tuple[NumpyArray, NumpyArray]:
    """Move `starts` and `ends` inwards past whitespace. That is usually one space after a colon, or none."""
    characters = np.frombuffer(data, np.uint8)
    starts += characters.take(starts) == ord(" ")
    is_padded = np.minimum(characters.take(starts), characters.take(ends - 1)) <= ord(" ")
    if len(padded := np.flatnonzero(is_padded & (starts < ends))):
        slices = pc.ascii_ltrim_whitespace(take_slices(data, starts[padded], ends[padded]))
        starts[padded] = ends[padded] - np.diff(get_offsets(slices))
        ends[padded] = starts[padded] + np.diff(get_offsets(pc.ascii_rtrim_whitespace(slices)))
    return starts, ends


def _decode_keys(data: bytes, starts: NumpyArray, ends: NumpyArray) -> tuple[list[str], NumpyArray]:
    """Return the distinct keys, and the index among them of each literal `data[start:end]`."""
    literals = take_slices(data, starts, ends).dictionary_encode()
    # Literals that differ in whitespace or escape sequences can be the same key.
    keys = json.loads(f"[{','.join(literals.dictionary.to_pylist())}]")
    key_ids: dict[str, int] = {}
    literal_ids = np.array([key_ids.setdefault(key, len(key_ids)) for key in keys], np.int32)
    return list(key_ids), literal_ids.take(to_numpy(literals.indices, np.int32))
