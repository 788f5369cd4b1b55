"""`podsteps load`. Its flags are derived from the fields of `warehouse.Options`."""

import inspect
import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from podsteps import warehouse
from podsteps.errors import PermanentError
from podsteps.local.warehouse import open_warehouse
from podsteps.option_syntax import get_flag, use_flag_syntax
from podsteps.project import workspace
from podsteps.schema.options import OptionSpec, get_option_specs


def _add_option_flags[Command: Callable[..., None]](command: Command) -> Command:
    """Declare a flag for each load option in place of `**flags`, in the signature that Typer reads."""
    signature = inspect.signature(command)
    file, table, *own_flags, _ = signature.parameters.values()
    parameters = [file, table, *map(_create_flag, get_option_specs(warehouse.Options)), *own_flags]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def _create_flag(spec: OptionSpec) -> inspect.Parameter:
    flag, flag_type = get_flag(spec.name), spec.value_type
    if spec.is_struct or spec.delimiter:
        flag_type = str
    elif spec.is_mapping or spec.is_sequence:
        flag_type = list[str]
    elif flag_type is bool and spec.default is not False:
        flag += f"/--no-{flag.removeprefix('--')}"
    annotation = Annotated[flag_type | None, Option(flag, metavar=spec.metavar, help=spec.help_text)]  # type: ignore[valid-type]
    return inspect.Parameter(spec.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


@_add_option_flags
def load(
    file: Annotated[str, Argument(help="A path, a quoted glob, or a URL, such as s3://... or sftp://...")],
    table: Annotated[str, Argument(help="NAME or SCHEMA.NAME.")],
    *,
    connection: Annotated[
        str | None, Option(metavar="NAME", help="The connection that has the credentials for the URL.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    **flags: Any,
) -> None:
    """Load a file into a table of the warehouse."""
    options = {spec.name: _parse_flag(spec, flags[spec.name]) for spec in get_option_specs(warehouse.Options)}
    settings = workspace.read_settings()
    os.environ.update({name: value for name, value in settings.items() if name.startswith("AWS_")})
    credentials = None
    if connection is not None:
        from podsteps.project.connections import get_connection

        credentials = get_connection(workspace.find_root() or Path.cwd(), settings, connection)
    with use_flag_syntax():
        table_load = warehouse.Load(file, table, connection=credentials, **options)
        with open_warehouse() as url:
            [result] = warehouse.load_all([table_load], url)
    print(json.dumps(asdict(result)) if as_json else result)


def _parse_flag(spec: OptionSpec, value: Any) -> Any:
    """Convert a flag's `value` to the value of the Python option."""
    if spec.name == "separator" and value in ("tab", r"\t"):
        return "\t"
    if value and spec.is_mapping:
        for pair in value:
            if "=" not in pair:
                raise PermanentError(f"{get_flag(spec.name)} takes {spec.metavar}, not {pair!r}.")
        return dict(pair.split("=", 1) for pair in value)
    if value and spec.is_struct:
        try:
            return json.loads(value)
        except ValueError as error:
            raise PermanentError(f"{get_flag(spec.name)} is not valid JSON: {error}") from None
    return value
