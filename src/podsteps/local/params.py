"""Parses `--param KEY=VALUE` according to a DAG's declared params."""

import json
from contextlib import suppress
from typing import Any

from airflow.sdk import DAG, Param
from airflow.sdk.exceptions import ParamValidationError

from podsteps.errors import PermanentError, unknown

JSON_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def parse_params(dag: DAG, assignments: list[str]) -> dict[str, Any]:
    """Return the validated values of `assignments`, each of which is KEY=VALUE."""
    declared = {name: dag.params.get_param(name) for name in dag.params}
    values = {}
    for assignment in assignments:
        name, separator, text = assignment.partition("=")
        if not separator:
            raise PermanentError(f"--param takes KEY=VALUE, not {assignment!r}.")
        if name not in declared:
            raise PermanentError(f"{dag.dag_id}: {unknown('parameter', name, declared)}")
        values[name] = _parse_value(name, declared[name], text)
    for name in declared.keys() - values.keys():
        if _get_validation_error(declared[name].schema, declared[name].value):
            raise PermanentError(f"{dag.dag_id} needs --param {name}=VALUE.")
    return values


def _parse_value(name: str, param: Param, text: str) -> Any:
    """Return `text` if it is valid, or else its JSON value. Without a schema, use the default's type."""
    schema = param.schema or {"type": JSON_TYPES.get(type(param.value), "string")}
    value: Any = text
    if _get_validation_error(schema, text):
        with suppress(ValueError):
            value = json.loads({"True": "true", "False": "false"}.get(text, text))
    if error := _get_validation_error(schema, value):
        raise PermanentError(f"--param {name}: {error}.")
    return value


def _get_validation_error(schema: dict[str, Any], value: Any) -> str | None:
    try:
        Param(schema=schema).resolve(value)
    except ParamValidationError as error:
        return str(error).splitlines()[0]
    return None
