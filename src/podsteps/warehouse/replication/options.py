"""The options of a replication. Each value can be written as JSON."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import msgspec

from podsteps.errors import PermanentError, unknown
from podsteps.option_syntax import format_option

Deletes = Literal["remove", "mark"]
PATTERN_OPTIONS = ("tables", "exclude", "exclude_columns", "allow_shrink")


class ReplicationOptions(msgspec.Struct, kw_only=True):
    schema: str
    tables: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()
    exclude_columns: tuple[str, ...] = ()
    deletes: Deletes | None = None
    verify: bool = False
    allow_shrink: tuple[str, ...] = ()
    allow_new_source: bool = False

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        """Validate `options`. One that is None has its default."""
        values = {}
        for name, value in options.items():
            if name not in cls.__struct_fields__:
                raise PermanentError(unknown("option", name, cls.__struct_fields__))
            if value is None:
                continue
            try:
                patterns = _split_patterns(value) if name in PATTERN_OPTIONS else value
                values[name] = msgspec.convert(patterns, cls.__annotations__[name])
            except msgspec.ValidationError as error:
                expected = {"deletes": "remove or mark", "allow_shrink": "the names of tables"}.get(name)
                problem = f"It takes {expected}." if expected else f"{error}."
                raise PermanentError(f"{format_option(name)} cannot be {value!r}. {problem}") from None
        return cls(**values)


def _split_patterns(value: Any) -> Any:
    """Accept `a, b*` for a list, and `{"table": ["column"]}` for `["table.column"]`."""
    if isinstance(value, str):
        return [pattern.strip() for pattern in value.split(",") if pattern.strip()]
    if isinstance(value, Mapping):
        columns = {
            table: msgspec.convert(_split_patterns(names), list[str]) for table, names in value.items()
        }
        return [f"{table}.{name}" for table, names in columns.items() for name in names]
    return value
