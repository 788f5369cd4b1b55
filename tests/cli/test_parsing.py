"""`TextCommand` must be indistinguishable from Typer's own command class."""

import os
import subprocess
import sys

import pytest
import typer
from typer.core import TyperCommand
from typer.testing import CliRunner

from podsteps.cli.load import load
from podsteps.cli.parsing import TextCommand
from podsteps.cli.replicate import replicate

REQUIRED_ARGUMENTS = {load: ["a.csv", "t"], replicate: ["shop", "--schema=raw"]}
parametrize_commands = pytest.mark.parametrize("function", REQUIRED_ARGUMENTS)


def create_app(function, command_class):
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(cls=command_class)(function)
    return app


def parse_arguments(command, arguments):
    """Return the parameters' values, or the message of the usage error."""
    try:
        return command.make_context("command", list(arguments)).params
    except Exception as error:
        return error.format_message()


@parametrize_commands
def test_every_flag_has_the_value_that_typer_gives_it(function):
    text_command, typer_command = (
        typer.main.get_command(create_app(function, cls)) for cls in (TextCommand, TyperCommand)
    )
    cases = [[]]
    for option in (item for item in typer_command.params if item.param_type_name == "option"):
        for flag in (*option.opts, *option.secondary_opts):
            values = ("", " 1 ", "0", "é=\udcff")
            cases += [[flag], [f"{flag}=1", f"{flag}=0"], *([flag, value] for value in values)]
    for flags in cases:
        arguments = [*REQUIRED_ARGUMENTS[function], *flags]
        assert parse_arguments(text_command, arguments) == parse_arguments(typer_command, arguments)


@parametrize_commands
@pytest.mark.parametrize("arguments", [[], ["a"], ["a", "b", "c"], ["a", "b", "--help"], ["a", "--jsno"]])
def test_help_and_usage_errors_are_typers(function, arguments):
    actual, expected = (
        CliRunner().invoke(create_app(function, cls), arguments) for cls in (TextCommand, TyperCommand)
    )
    assert (actual.exit_code, actual.output) == (expected.exit_code, expected.output)
    assert actual.output.startswith("Usage:")


@pytest.mark.parametrize(
    "arguments",
    [["load", "a.csv", "t", "--mode=merge", "--key=id"], ["replicate", "sqlite://", "--schema=s"]],
)
def test_text_arguments_do_not_import_pydantic(arguments, tmp_path):
    code = f"""
import sys, pytest
from podsteps import PermanentError
from podsteps.cli.main import app
with pytest.raises(PermanentError, match="not a valid PostgreSQL URL"):
    app({arguments})
assert "pydantic" not in sys.modules
"""
    environment = os.environ | {"PODSTEPS_WAREHOUSE_URL": "not a URL"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
