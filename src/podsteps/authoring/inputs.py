"""What a step does when an input is an empty fan-out, or was skipped.

Airflow's default trigger rule would skip the step in both cases. Where that can be wrong, the step gets the
rule `none_failed`, and its task decides here, before it launches anything.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from airflow.sdk import Context, literal
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from podsteps.authoring import shell
from podsteps.authoring.upstream import Status, get_referenced_tasks, get_status, is_fan_out
from podsteps.option_syntax import format_option
from podsteps.protocol import find_references
from podsteps.signatures import Signature

# These modes do not delete the rows that are absent from the input, unless `delete_missing` is set.
ADDITIVE_MODES = ("append", "merge", "history")
INCOMPLETE = (Status.SKIPPED, Status.PARTLY_SKIPPED)
# The parameter that takes the rows, for each built-in step that loads.
LOAD_PARAMETERS = {"load": "data", "load_all": "tables"}

TABLE_TYPE = re.compile(r"\b(DataFrame|Table|RecordBatch|RecordBatchReader|Records)\b")
RECORD_STREAM = re.compile(r"\b(Iterator|Iterable|Generator)\[(list\[)?dict\b")
FILE_TYPE = re.compile(r"\bPath\b")
COLLECTION_TYPE = re.compile(r"\b(list|dict)\b")

Arguments = dict[str, Any]


def get_load_parameter(signature: Signature) -> str | None:
    """Return the name of the parameter that takes the rows, or None if the step is not a built-in load."""
    return LOAD_PARAMETERS.get(signature.name) if "warehouse.Loaded" in signature.returns else None


def has_named_outputs(signature: Signature) -> bool:
    """Return True if the step returns a dictionary of tables or files."""
    pattern = r"dict\[str, .*(DataFrame|Table|Reader|Path|Records\b.*)]"
    return bool(re.fullmatch(pattern, _normalize_records(signature.returns)))


def can_run_after_skip(step: Any) -> bool:
    """Return True if `step` may have work to do although Airflow marks one of its inputs as skipped."""
    if any(is_fan_out(task, step) for task in get_referenced_tasks(step.op_kwargs).values()):
        return True
    data = step.op_kwargs.get(get_load_parameter(step.code.signature))
    sources = _flatten(list(data.values()) if isinstance(data, dict) else data)
    return len(sources) > 1 and bool(get_referenced_tasks(sources))


def require_upstream_success(step: Any, context: Context) -> None:
    """Apply the rule `all_success`, except to an argument that is an empty fan-out and to a load's rows."""
    parameter = get_load_parameter(step.code.signature)
    data_tasks = get_referenced_tasks(step.op_kwargs.get(parameter))
    argument_tasks = get_referenced_tasks([v for name, v in step.op_kwargs.items() if name != parameter])
    for task in step.upstream_list:
        if task.task_id in data_tasks and task.task_id not in argument_tasks:
            continue
        status = get_status(task, context)
        if not (status is Status.SUCCEEDED or (status is Status.EMPTY and task.task_id in argument_tasks)):
            raise AirflowSkipException(f"The upstream task {task.task_id!r} did not succeed.")


def drop_skipped_inputs(step: Any, context: Context, render: Callable[[Any], Any]) -> list[str]:
    """Remove the skipped inputs from a load's unrendered arguments, and return their task ids.

    Raise Airflow's exception to skip or to fail if the load must not run.
    """
    arguments: Arguments = step.op_kwargs
    parameter = get_load_parameter(step.code.signature)
    if parameter not in arguments:
        return []
    data = arguments[parameter]
    statuses = {task_id: get_status(task, context) for task_id, task in get_referenced_tasks(data).items()}
    if failed := [task_id for task_id, status in statuses.items() if status is Status.FAILED]:
        raise AirflowFailException(f"The input {failed[0]!r} failed or has not finished. Nothing was loaded.")
    if not (skipped := [task_id for task_id, status in statuses.items() if status in INCOMPLETE]):
        return []

    options = {name: render(arguments.get(name)) for name in ("mode", "delete_missing")}
    per_table = render(arguments.get("per_table")) or {}
    if isinstance(per_table, str):  # A template renders a dictionary as JSON text.
        per_table = json.loads(per_table) or {}
    if isinstance(data, dict):
        selected = {
            table: _select_sources(sources, statuses, options | per_table.get(table, {}))
            for table, sources in data.items()
        }
        tables = {table: sources for table, sources in selected.items() if sources is not None}
        dropped = data.keys() - tables.keys()
        remove_outlets(step, dropped)
        overrides = {table: value for table, value in per_table.items() if table not in dropped}
        arguments = arguments | {parameter: tables, "per_table": literal(overrides)}
    else:
        arguments = arguments | {parameter: _select_sources(data, statuses, options)}
    if arguments[parameter] in (None, {}):
        raise AirflowSkipException("Every input was skipped.")
    step.op_kwargs = arguments
    return skipped


def remove_outlets(step: Any, tables: set[str]) -> None:
    """Keep the running task from announcing the assets of `tables`."""
    step.outlets = [outlet for outlet in step.outlets if getattr(outlet, "name", None) not in tables]


def _select_sources(data: Any, statuses: dict[str, Status], options: Arguments) -> Any:
    """Return what remains of one table's sources, or None. Raise if `options` need a skipped one."""
    # A template renders a boolean as text.
    deletes_missing = str(options["delete_missing"]).lower() not in ("none", "false", "0")
    option = (
        format_option("delete_missing", True) if deletes_missing else format_option("mode", options["mode"])
    )
    for task_id in get_referenced_tasks(data):
        if statuses[task_id] in INCOMPLETE and (deletes_missing or options["mode"] not in ADDITIVE_MODES):
            raise AirflowSkipException(f"The input {task_id!r} was skipped, and {option} needs every row.")
    sources = _flatten(data)
    remaining = [
        source
        for source in sources
        if all(statuses[task_id] is not Status.SKIPPED for task_id in get_referenced_tasks(source))
    ]
    return data if len(remaining) == len(sources) else remaining or None


def flatten_inputs(signature: Signature, arguments: Arguments) -> Arguments:
    """Return `arguments` with one flat list for each table, as `[fan_out, other]` is a nested one."""

    def flatten_list(value: Any) -> Any:
        return _flatten(value) if isinstance(value, list) else value

    flat = dict(arguments)
    for name in arguments.keys() & {*_get_parameters(signature, TABLE_TYPE), get_load_parameter(signature)}:
        flat[name] = flatten_list(arguments[name])
    if get_load_parameter(signature) == "tables" and isinstance(flat.get("tables"), dict):
        flat["tables"] = {table: flatten_list(data) for table, data in flat["tables"].items()}
    return flat


def has_only_empty_inputs(signature: Signature, arguments: Arguments) -> bool:
    """Return True if the step returns tables or files, and its only tables or files are empty fan-outs.

    Their columns are unknown, so the step's code would fail on its first column access.
    """
    if any(find_references(arguments)) or get_load_parameter(signature):
        return False
    if signature is shell.SIGNATURE:
        inputs = arguments.get("inputs")
        return isinstance(inputs, dict) and [] in inputs.values()
    names = _get_parameters(signature, FILE_TYPE)  # There is no empty file to pass, whatever it returns.
    if TABLE_TYPE.search(_normalize_records(signature.returns)) or FILE_TYPE.search(signature.returns):
        names += _get_parameters(signature, TABLE_TYPE)
    return any(arguments.get(name) == [] for name in names)


def _get_parameters(signature: Signature, data_type: re.Pattern[str]) -> list[str]:
    """Return the names of the parameters that take one value of `data_type`, and no collection."""
    annotations = {
        parameter.name: _normalize_records(parameter.annotation) for parameter in signature.parameters
    }
    return [
        name
        for name, text in annotations.items()
        if data_type.search(text) and not COLLECTION_TYPE.search(text)
    ]


def _normalize_records(annotation: str) -> str:
    """Spell a stream of dictionaries as `Records`, since it is one table and no collection."""
    return RECORD_STREAM.sub("Records", annotation)


def _flatten(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _flatten(item)] if isinstance(value, list | tuple) else [value]
