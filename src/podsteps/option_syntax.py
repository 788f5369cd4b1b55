"""Formats an option for a message in the caller's syntax: a Python argument, or a flag of `podsteps load`."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

IRREGULAR_FLAGS = {"types": "--type"}

# Not a ContextVar: the threads that convert values raise these messages too.
_is_command_line = False


@contextmanager
def use_flag_syntax() -> Iterator[None]:
    """Make `format_option` return flags within the block."""
    global _is_command_line
    previous, _is_command_line = _is_command_line, True
    try:
        yield
    finally:
        _is_command_line = previous


def get_flag(name: str) -> str:
    """Return the flag of the Python parameter `name`."""
    return IRREGULAR_FLAGS.get(name, f"--{name.replace('_', '-')}")


def format_option(name: str, value: Any = None) -> str:
    """Return the option `name`, with `value` unless that is None.

    `format_option("types", {"zip": "text"})` is `types={"zip": "text"}`, or `--type zip=text` in the command.
    """
    if _is_command_line:
        return _format_flag(name, value)
    if value is None:
        return f"`{name}`"
    return f"{name}={format_value(value)}"


def format_value(value: Any) -> str:
    """Return an option's `value` as a Python literal, or as a shell word in the command."""
    if _is_command_line:
        return shlex.quote(str(value))
    return str(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _format_flag(name: str, value: Any) -> str:
    flag = get_flag(name)
    match value:
        case None | True:
            return flag
        case False:
            return f"--no-{flag.removeprefix('--')}"
        case Mapping() if name == "checks":
            arguments = [json.dumps(value, ensure_ascii=False)]
        case Mapping():
            arguments = [f"{key}={item}" for key, item in value.items()]
        case [*items]:
            arguments = [",".join(items)] if name == "key" else items
        case _:
            arguments = [value]
    return " ".join(f"{flag} {format_value(argument)}" for argument in arguments)
