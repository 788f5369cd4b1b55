"""How a column's values are formatted, as stored between loads."""

from typing import Self

import msgspec

UNKNOWN_DIALECT = "unknown"


class Conventions(msgspec.Struct, omit_defaults=True):
    date_order: str = ""
    decimal_marks: dict[str, str] = {}  # By dialect: a CSV file's separator, or else the type of the values.
    currency: str = ""

    @classmethod
    def decode(cls, stored: str) -> Self:
        """Decode JSON, or the bare date order or decimal mark that version 0.1.0 stored."""
        if stored.startswith("{"):
            return msgspec.json.decode(stored, type=cls)
        # A bare mark does not identify its dialect, so it applies only where it is customary.
        if stored == ",":
            return cls(decimal_marks={";": ",", UNKNOWN_DIALECT: ","})
        return cls(decimal_marks={",": "."}) if stored == "." else cls(date_order=stored)

    def encode(self) -> str:
        return "" if self == Conventions() else msgspec.json.encode(self).decode()
