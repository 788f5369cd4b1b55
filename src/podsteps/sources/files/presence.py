"""Records which fields each row of a chunk has, to distinguish an omitted field from a null one."""

from dataclasses import dataclass, field

import numpy as np

from podsteps.schema.arrays import NumpyArray

type FieldPath = tuple[str, ...]
# A scalar applies to every row.
type Mask = NumpyArray | np.bool_


@dataclass
class Presence:
    is_records: bool = False  # Each row is a complete record, and not a subset of columns.
    is_exact: bool = True  # False if a null field may have been recorded as omitted.
    fields: dict[FieldPath, Mask] = field(default_factory=dict)  # The rows that have the field.
    objects: dict[FieldPath, Mask] = field(
        default_factory=dict
    )  # The rows in which it is a flattened object.

    def find_omitted(self, path: FieldPath) -> Mask:
        """Return a mask of the rows that omit `path`. Members of a non-object value are null, not omitted."""
        omitted: Mask = np.False_
        is_in_object: Mask = np.True_
        for depth in range(1, len(path) + 1):
            omitted = omitted | (is_in_object & ~self.fields.get(path[:depth], np.False_))
            is_in_object = self.objects.get(path[:depth], np.False_)
        return omitted
