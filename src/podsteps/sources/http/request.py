"""One request, before the credentials are added to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import httpx
import msgspec

from podsteps.credentials import Secret, find_named_secrets
from podsteps.errors import PermanentError
from podsteps.sources.json_paths import JsonPath, describe_value, parse_index, parse_path

MISSING: Any = object()


class Template(NamedTuple):
    """The parts of a request that may have placeholders, such as `{id}`."""

    path: str
    params: Mapping[str, Any] | None
    body: Any


@dataclass(frozen=True)
class Request:
    """A GET request, or a POST request if it has a body."""

    url: httpx.URL = field(repr=False)
    display_url: str  # Shown in messages instead of `url`.
    body: Any = field(default=None, repr=False)  # A JSON value, or the bytes of a form.
    secrets: tuple[str, ...] = field(default=(), repr=False)  # Those in `url`, and in a form.
    is_idempotent: bool = True
    paging_root: tuple[str, ...] = ()  # The path of the object in `body` that holds the paging parameters.

    def encode_body(self) -> tuple[bytes | None, dict[str, str]]:
        """Return the content to send, and the headers that describe it."""
        if self.body is None:
            return None, {}
        if isinstance(self.body, bytes):
            return self.body, {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            return _encoder.encode(self.body), {"Content-Type": "application/json"}
        except TypeError as error:
            raise PermanentError(f"The body for {self.display_url} is not JSON: {error}.") from None

    def get_body_value(self, path: JsonPath) -> Any:
        """Return the paging parameter at `path` in the body, or MISSING."""
        value = self.body
        for key in (*self.paging_root, *parse_path(path)):
            value = get_child(value, key)
        return value

    def with_body_value(self, path: JsonPath, value: Any) -> Self:
        """Return a copy with the paging parameter at `path` set. Missing objects on the path are created."""

        def set_value(parent: Any, keys: tuple[str, ...]) -> Any:
            if not keys:
                return value
            child = get_child(parent, keys[0])
            if isinstance(parent, list) and child is not MISSING:
                items = list(parent)
                items[int(keys[0])] = set_value(child, keys[1:])
                return items
            members = {} if parent is MISSING or parent is None else parent
            if not isinstance(members, dict):
                raise PermanentError(
                    f"The paging parameter {path!r} cannot be set in the body for {self.display_url}: "
                    f"{keys[0]!r} is not in {describe_value(parent)}."
                )
            return members | {keys[0]: set_value(child, keys[1:])}

        return replace(self, body=set_value(self.body, (*self.paging_root, *parse_path(path))))


def get_child(value: Any, key: str) -> Any:
    """Return the member or list item of `value` that `key` names, or MISSING."""
    if isinstance(value, dict):
        return value.get(key, MISSING)
    index = parse_index(key)
    if isinstance(value, list) and index is not None and -len(value) <= index < len(value):
        return value[index]
    return MISSING


def find_secrets(value: Any) -> Iterator[str]:
    """Yield each `Secret` in a JSON value, and each string whose key indicates a credential."""
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, Mapping):
        yield from find_named_secrets({str(key): member for key, member in value.items()})
        yield from find_secrets(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_secrets(item)


def _encode_object(value: Any) -> Any:
    if isinstance(value, str):  # msgspec rejects a subclass, such as `Secret`.
        return str(value)
    raise TypeError(f"it contains a value of the type {type(value).__name__}")


_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=_encode_object)
