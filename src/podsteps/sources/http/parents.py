"""One request for each parent record: the placeholders in the request, and the parent's key on each child."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import Any
from urllib.parse import quote
from uuid import UUID

from podsteps.credentials import Secret
from podsteps.errors import NotFoundError, PermanentError
from podsteps.option_syntax import format_option
from podsteps.sources.http.collection import CollectionNotFoundError, CollectionReader
from podsteps.sources.http.request import MISSING, Request, Template, get_child
from podsteps.sources.http.session import Session
from podsteps.sources.http.workers import Job
from podsteps.sources.json_paths import JsonPath, describe_value, parse_path

PLACEHOLDER = re.compile(r"(?P<escape>\\)?\{(?P<name>(?!\d+\})[\w@$\\.-]+)\}")
PARENT_BATCH_ROWS = 1024

log = logging.getLogger(__name__)


class ChildRequests:
    """Creates the job that reads the children of each parent."""

    def __init__(
        self,
        template: Template,
        build_request: Callable[[Template, str], Request],
        reader: CollectionReader,
        parent_fields: Mapping[str, JsonPath] | None,
        skip_missing: bool,
    ) -> None:
        if not (names := _list_placeholders(template)):
            raise PermanentError(
                "`for_each` would repeat one request. Name a field of the parent in it, as in `orders/{id}`."
            )
        if parent_fields is None:
            parent_fields = {"_".join(["parent", *parse_path(name)]): name for name in names}
        self._template, self._build_request, self._reader = template, build_request, reader
        self._names, self._parent_fields, self._skip_missing = set(names), parent_fields, skip_missing

    def create_jobs(self, parents: Any) -> Iterator[Job]:
        for number, parent in enumerate(_iterate_parents(parents), 1):
            if not isinstance(parent, Mapping):
                raise PermanentError(f"Parent {number} is a {type(parent).__name__}, and not a mapping.")
            values = {name: _get_placeholder_value(parent, name, number) for name in self._names}
            request = self._build_request(
                _fill_template(self._template, values, number), f" (parent {number})"
            )
            fields = {name: _get_field(parent, path, number) for name, path in self._parent_fields.items()}
            yield partial(self._read_children, request, fields)

    def _read_children(
        self, request: Request, fields: dict[str, Any], session: Session
    ) -> Iterator[list[Any]]:
        try:
            for records in self._reader.read_pages(session, request):
                yield [_add_fields(record, fields, request) for record in records]
        except CollectionNotFoundError as error:
            if not self._skip_missing:
                hint = f"To skip such a parent, pass {format_option('skip_missing', True)}."
                raise NotFoundError(f"{error} {hint}") from None
            log.warning("%s was not found, and is skipped.", request.display_url)


def _list_placeholders(template: Template) -> list[str]:
    texts: list[str] = []
    _map_strings(template, texts.append)
    return [match["name"] for text in texts for match in PLACEHOLDER.finditer(text) if not match["escape"]]


def _iterate_parents(parents: Any) -> Iterable[Any]:
    if not hasattr(parents, "__arrow_c_stream__"):
        yield from parents
        return
    import pyarrow as pa

    for batch in pa.RecordBatchReader.from_stream(parents):
        for start in range(0, len(batch), PARENT_BATCH_ROWS):
            yield from batch.slice(start, PARENT_BATCH_ROWS).to_pylist()


def _get_field(parent: Mapping[str, Any], path: JsonPath, number: int) -> Any:
    value: Any = dict(parent)
    for key in parse_path(path):
        container, value = value, get_child(value, key)
        if value is MISSING:
            raise PermanentError(
                f"Parent {number} has no {path!r}: {key!r} is not in {describe_value(container)}."
            )
    return value


def _get_placeholder_value(parent: Mapping[str, Any], name: str, number: int) -> Any:
    value = _get_field(parent, name, number)
    # An API would ignore an empty filter, and return the children of every parent.
    if value is None or value == "" or value != value:
        raise PermanentError(f"{name!r} of parent {number} is null or empty. Filter such parents out.")
    # pandas turns a column of integers into floats if it has a null.
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _fill_template(template: Template, values: Mapping[str, Any], number: int) -> Template:
    def format_value(match: re.Match[str]) -> str:
        if match["escape"]:
            return match[0][1:]
        match value := values[match["name"]]:
            case bool():
                return str(value).lower()
            case date() | time():
                return value.isoformat()
            case Decimal():
                return f"{value:f}"
            case str() | int() | float() | UUID():
                return str(value)
        raise PermanentError(
            f"{match['name']!r} of parent {number} is a {type(value).__name__}, and not a scalar."
        )

    def format_segment(match: re.Match[str]) -> str:
        text = format_value(match)
        if {".", ".."} & set(text.split("/")):  # Servers resolve these even when they are escaped.
            raise PermanentError(
                f"{match['name']!r} of parent {number} is {text!r}, which is not valid in a path."
            )
        return quote(text, safe="")

    def fill_text(text: str) -> str:
        return PLACEHOLDER.sub(format_value, text)

    def fill_json(text: str) -> Any:
        match = PLACEHOLDER.fullmatch(text)
        return values[match["name"]] if match and not match["escape"] else fill_text(text)

    return Template(
        PLACEHOLDER.sub(format_segment, template.path),
        _map_strings(template.params, fill_text),
        _map_strings(template.body, fill_json),
    )


def _map_strings(value: Any, function: Callable[[str], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_strings(member, function) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_map_strings(item, function) for item in value]
    return function(value) if isinstance(value, str) and not isinstance(value, Secret) else value


def _add_fields(record: Any, fields: dict[str, Any], request: Request) -> Any:
    if not fields:
        return record
    if not isinstance(record, dict):
        raise PermanentError(
            f"A record of {request.display_url} is {describe_value(record)}, so it cannot hold its parent's "
            f"key. Pass {format_option('parent_fields', {})} to omit the key."
        )
    for name, value in fields.items():
        if record.get(name, value) != value:
            raise PermanentError(
                f"A record of {request.display_url} has a field {name!r} that differs from its parent's key. "
                f"Choose another name, as in {format_option('parent_fields', {'order_id': 'id'})}."
            )
    return fields | record
