"""Translates the placeholders `%s` and `%(name)s` for drivers that have another syntax."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from podsteps.errors import PermanentError
from podsteps.sources.sql.adapter import Parameters

PLACEHOLDER = re.compile(r"%(?:\((?P<name>[^)]+)\))?(?P<format>.?)")


def replace_placeholders(
    query: str, parameters: Parameters, format_marker: Callable[[int], str]
) -> tuple[str, list[Any]]:
    """Return `query` with `format_marker(index)` for each placeholder, and the value of each index.

    As in psycopg, `%%` is a percent sign, and a query is left unchanged if `parameters` is None.
    """
    if parameters is None:
        return query, []
    names: list[str | None] = []

    def replace_match(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        if match["format"] != "s":
            raise PermanentError(
                f"The query has {match[0]!r}, but its placeholders must be %s or %(name)s. "
                "Write a percent sign as %%."
            )
        names.append(match["name"])
        return format_marker(len(names) - 1)

    return PLACEHOLDER.sub(replace_match, query), _list_values(names, parameters)


def _list_values(names: list[str | None], parameters: Sequence[Any] | Mapping[str, Any]) -> list[Any]:
    if isinstance(parameters, Mapping):
        if not (missing_names := [name for name in names if name not in parameters]):
            return [parameters[str(name)] for name in names]
        problem = f"it lacks {missing_names[0]!r}" if missing_names[0] else "%s needs a list"
    elif any(names):
        problem = "%(name)s needs a dictionary"
    elif not isinstance(parameters, Sequence) or isinstance(parameters, str | bytes):
        problem = "%s needs a list"
    elif len(parameters) != len(names):
        problem = f"it has {len(parameters)} values for {len(names)} placeholders"
    else:
        return list(parameters)
    raise PermanentError(f"`parameters` does not match the query's placeholders: {problem}.")
