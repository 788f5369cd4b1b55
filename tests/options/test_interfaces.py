"""The Python API, the command and the built-in step have the same options, derived from one struct."""

import inspect
import runpy
import subprocess
import sys
from contextlib import nullcontext
from typing import Annotated, get_type_hints

import pytest
import typer
from typer.testing import CliRunner

from podsteps import Connection, PermanentError, signatures, warehouse
from podsteps.option_syntax import use_flag_syntax
from podsteps.runtime.values import decode_argument
from podsteps.schema.options import describe_option, get_option_specs
from podsteps.warehouse.options import Options

# For each option: its flags, the string that a DAG's template would render, and the Python value.
EXAMPLES = {
    "mode": (["--mode=append"], "append", "append"),
    "key": (["--key=a, b"], "a,b", ["a", "b"]),
    "partition": (["--partition=day=a=b"], '{"day": "a=b"}', {"day": "a=b"}),
    "delete_missing": (["--delete-missing"], "true", True),
    "new_files": (["--new-files"], "true", True),
    "changed_files": (["--changed-files=replace"], "replace", "replace"),
    "allow_empty": (["--allow-empty"], "true", True),
    "allow_shrink": (["--allow-shrink"], "True", True),
    "append_again": (["--append-again"], "true", True),
    "partial": (["--no-partial"], "false", False),
    "cursor": (["--cursor=version"], "version", "version"),
    "checks": (['--checks={"unique": ["a"]}'], '{"unique": ["a"]}', {"unique": ["a"]}),
    "quarantine": (["--quarantine=0.5"], "0.5", 0.5),
    "types": (["--type=a=text", "--type=b=int"], '{"a": "text", "b": "int"}', {"a": "text", "b": "integer"}),
    "format": (["--format=tsv"], "tsv", "tsv"),
    "encoding": (["--encoding=cp1252"], "cp1252", "cp1252"),
    "separator": (["--separator=tab"], "\t", "\t"),
    "quote": (["--quote="], "", ""),
    "escape": (["--escape=\\"], "\\", "\\"),
    "short_rows": (["--short-rows=pad"], "pad", "pad"),
    "at": (["--at=data.items"], "data.items", "data.items"),
    "header_line": (["--header-line=0"], "0", 0),
    "totals": (["--totals=drop"], "drop", "drop"),
    "sheet": (["--sheet=2024"], "2024", "2024"),
    "null": (["--null=a,b"], "a,b", ["a,b"]),
    "decimal": (["--decimal=,"], ",", ","),
    "date_order": (["--date-order=dmy"], "dmy", "dmy"),
    "first_year": (["--first-year=1950"], "1950", 1950),
    "time_zone": (["--time-zone=Europe/Oslo"], "Europe/Oslo", "Europe/Oslo"),
}
# The options without which an example is invalid, as flags and as Python values.
PREREQUISITES = {
    "key": (["--mode=merge"], {"mode": "merge"}),
    "partition": (["--mode=partition"], {"mode": "partition"}),
    "delete_missing": (["--mode=merge", "--key=a"], {"mode": "merge", "key": "a"}),
    "new_files": (["--mode=append"], {"mode": "append"}),
    "changed_files": (["--mode=append", "--new-files"], {"mode": "append", "new_files": True}),
    "append_again": (["--mode=append"], {"mode": "append"}),
    "quarantine": (['--checks={"sql": ["a > 0"]}'], {"checks": {"sql": ["a > 0"]}}),
}


class Interfaces:
    """Builds the command and the step from the current `Options`, and captures what they would load."""

    def __init__(self, monkeypatch, directory):
        monkeypatch.setattr("podsteps.local.warehouse.open_warehouse", nullcontext)
        monkeypatch.setattr(warehouse, "load_all", self.capture_options)
        self.app = typer.Typer(add_completion=False)
        self.app.command()(runpy.run_path(f"{signatures.BUILT_IN_PATH.parents[1]}/cli/load.py")["load"])
        self.step = runpy.run_path(str(signatures.BUILT_IN_PATH))["load"]
        (path := directory / "steps.py").write_text("from podsteps.warehouse.steps import *")
        self.dag_signature = signatures.read_steps(path)["load"]

    def capture_options(self, loads, url):
        self.options = loads[0].options
        return [warehouse.Loaded("t")]

    def run_command(self, *flags):
        result = CliRunner().invoke(self.app, ["a.csv", "t", *flags], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return self.options

    def run_step(self, **arguments):
        hints = get_type_hints(self.step)
        options = {name: decode_argument(value, hints[name], store=None) for name, value in arguments.items()}
        self.step("a.csv", "t", Connection("postgres", "postgresql://"), **options)
        return self.options


@pytest.fixture
def interfaces(monkeypatch, tmp_path):
    return Interfaces(monkeypatch, tmp_path)


def test_the_interfaces_list_the_same_options(interfaces):
    flags = [parameter.name for parameter in typer.main.get_command(interfaces.app).params]
    runtime = [p for p in inspect.signature(interfaces.step).parameters.values() if p.kind is p.KEYWORD_ONLY]
    dag = [parameter for parameter in interfaces.dag_signature.parameters if parameter.keyword_only]
    names = [parameter.name for parameter in dag]
    assert sorted(names) == sorted(["connection", *Options.__struct_fields__])
    assert flags == ["file", "table", *names[1:], "connection", "as_json"]
    assert {parameter.name: parameter.default for parameter in runtime} == dict.fromkeys(names)
    assert not any(parameter.required for parameter in dag)
    assert not interfaces.dag_signature.has_var_keyword


def test_the_interfaces_have_the_same_defaults(interfaces):
    assert interfaces.run_command() == interfaces.run_step() == Options()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_option_has_the_same_value_in_each_interface(interfaces, name):
    flags, rendered, value = EXAMPLES[name]
    other_flags, other_options = PREREQUISITES.get(name, ([], {}))
    expected = warehouse.Load("a.csv", "t", **{name: value}, **other_options).options
    assert getattr(expected, name) != getattr(Options(), name)
    assert interfaces.run_command(*flags, *other_flags) == expected
    assert interfaces.run_step(**{name: value}, **other_options) == expected
    assert interfaces.run_step(**{name: rendered}, **other_options) == expected


def test_a_new_field_reaches_every_interface(monkeypatch, tmp_path):
    class ExtendedOptions(Options, kw_only=True):
        batch_size: Annotated[int | None, describe_option("Rows per batch.", metavar="ROWS")] = None
        skip: Annotated[tuple[str, ...], describe_option("Skip this column.")] = ()

    for target in ("podsteps.warehouse.options.Options", "podsteps.warehouse.Options"):
        monkeypatch.setattr(target, ExtendedOptions)
    monkeypatch.setattr(inspect.getmodule(warehouse.Load), "Options", ExtendedOptions)
    interfaces = Interfaces(monkeypatch, tmp_path)
    expected = ExtendedOptions(batch_size=5, skip=("a", "b"))
    assert interfaces.run_command("--batch-size=5", "--skip=a", "--skip=b") == expected
    assert interfaces.run_step(batch_size="5", skip=["a", "b"]) == expected
    assert interfaces.run_step(skip="a").skip == ("a",)
    assert "batch_size: int | None=None" in interfaces.dag_signature.text
    assert "Rows per batch." in CliRunner().invoke(interfaces.app, ["--help"]).output


def test_a_field_needs_help_text():
    class UndocumentedOptions(Options, kw_only=True):
        batch_size: int = 1

    with pytest.raises(TypeError, match="'batch_size' has no help text"):
        get_option_specs(UndocumentedOptions)


@pytest.mark.parametrize(
    ("options", "python", "flag"),
    [
        ({"first_year": 0}, "`first_year` is not valid: Expected `int` >= 1", "--first-year is not valid"),
        ({"checks": {"unique": [1]}}, "`checks` is not valid at `checks.unique[0]`", "--checks is not valid"),
        ({"separator": "§"}, 'separator="§" cannot be', "--separator '§' cannot be"),
        ({"mode": "merge"}, 'mode="merge" needs `key`', "--mode merge needs --key"),
        (
            {"partial": True},
            '`partial` needs mode="merge" or "history"',
            "--partial needs --mode merge or history",
        ),
        ({"escape": ","}, 'escape="," cannot be', "--escape , cannot be"),
        ({"quarantine": 0.5}, "quarantine=0.5 needs a check", "--quarantine 0.5 needs a check"),
    ],
)
def test_an_error_names_the_option_in_the_syntax_of_the_caller(options, python, flag):
    for syntax, expected in ((nullcontext(), python), (use_flag_syntax(), flag)):
        with syntax, pytest.raises(PermanentError) as error:
            Options.from_mapping(options)
        assert expected in str(error.value)


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--type=id", "--type takes COLUMN=TYPE, not 'id'"), ("--checks={", "--checks is not valid JSON")],
)
def test_a_malformed_flag_is_rejected(interfaces, flag, message):
    with pytest.raises(PermanentError, match=message):
        interfaces.run_command(flag)


@pytest.mark.parametrize("arguments", [["--help"], ["load", "--help"]])
def test_help_imports_no_data_library(arguments):
    code = f"""
import sys
from podsteps.cli.main import app
app({arguments}, standalone_mode=False)
assert not {{"numpy", "psycopg", "pyarrow"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_other_commands_do_not_import_the_options():
    code = "import sys, podsteps.cli.main; sys.exit('podsteps.warehouse.options' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
