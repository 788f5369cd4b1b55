"""The syntax of a path into a JSON document, shared by API responses and files."""

import re
from collections.abc import Sequence
from typing import Any

type JsonPath = str | Sequence[str | int]
r"""Keys and list indexes, joined by dots or listed. In a string, `\.` is a dot inside a key."""

SEPARATOR = re.compile(r"(?<!\\)\.")
INDEX = re.compile(r"-?[0-9]{1,18}")
MAX_KEYS_SHOWN = 20


def parse_path(path: JsonPath) -> tuple[str, ...]:
    if isinstance(path, str):
        return tuple(key.replace(r"\.", ".") for key in SEPARATOR.split(path) if key)
    return tuple(map(str, path))


def parse_index(key: str) -> int | None:
    """Return `key` as a list index, or None if it is not one. A negative index counts from the end."""
    return int(key) if INDEX.fullmatch(key) else None


def describe_value(value: Any) -> str:
    """Return the type of `value` and not its text, since a server's error message may quote a credential."""
    if isinstance(value, dict):
        return f"an object with the keys {list(value)[:MAX_KEYS_SHOWN]}"
    return {type(None): "null", str: "text", list: "a list", bool: "a boolean"}.get(type(value), "a number")
