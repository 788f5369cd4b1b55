"""The assets of a step: those that its call declares, and those that its result then announces."""

import re
from typing import Any, TypeGuard

from airflow.sdk import Asset, AssetAlias, Context

from podsteps.authoring.inputs import Arguments, get_load_parameter, remove_outlets
from podsteps.signatures import Signature


def list_outlets(signature: Signature, arguments: Arguments) -> list[Asset | AssetAlias]:
    """Return an asset for each `TableName` argument, and for a replication the alias `SCHEMA.*`."""
    values = (arguments.get(p.name) for p in signature.parameters if p.has_type("TableName"))
    names = (name for value in values for name in (value if isinstance(value, dict | list) else [value]))
    outlets: list[Asset | AssetAlias] = [Asset(name) for name in names if _is_literal(name)]
    if is_replication(signature):
        # The tables are known only at run time, and only an alias can announce an undeclared asset.
        schema = arguments.get("schema")
        outlets.append(AssetAlias(f"{schema if _is_literal(schema) else '*'}.*"))
    return outlets


def is_replication(signature: Signature) -> bool:
    return bool(re.fullmatch(r"(\w+\.)*Replicated", signature.returns))


def announce_tables(step: Any, context: Context, result: Any) -> None:
    """Make the task's asset events match its `result`. Airflow reads both after `execute` has returned."""
    if is_replication(step.code.signature):
        *_, alias = (outlet for outlet in step.outlets if isinstance(outlet, AssetAlias))  # After the DAG's.
        for table in result["tables"]:
            context["outlet_events"][alias].add(Asset(table["table"]))
    else:
        _remove_unchanged_tables(step, result, is_retry=context["ti"].try_number > 1)


def _remove_unchanged_tables(step: Any, result: Any, *, is_retry: bool) -> None:
    loads = result if isinstance(result, list) else [result]
    # An earlier try may have committed the files, and died before it could announce them.
    is_unchanged = [
        isinstance(load, dict) and load.get("has_no_new_files") and not (is_retry and load.get("repeated"))
        for load in loads
    ]
    tables = step.op_kwargs.get("tables")
    if loads and all(is_unchanged):
        step.outlets = []
    elif get_load_parameter(step.code.signature) == "tables" and isinstance(tables, dict):
        # By position, because a result has the resolved name, such as `public.orders` for `Orders`.
        remove_outlets(step, {name for name, flag in zip(tables, is_unchanged, strict=True) if flag})


def _is_literal(name: Any) -> TypeGuard[str]:
    return isinstance(name, str) and "{{" not in name
