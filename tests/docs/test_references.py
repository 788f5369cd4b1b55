"""Every command, flag, import and link in the documentation exists."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer

from podsteps.cli.main import app

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")))
parametrize_pages = pytest.mark.parametrize("page", PAGES)


@parametrize_pages
def test_commands_and_their_options_exist(read_examples, page):
    makefiles = "\n".join(path.read_text() for path in (ROOT / "Makefile", *ROOT.glob("scripts/*.mk")))
    commands = typer.main.get_command(app).commands
    for example in read_examples(page):
        match example:
            case "sh", ["make", *arguments]:
                targets = {argument for argument in arguments if re.fullmatch(r"[a-z][a-z-]+", argument)}
                assert targets <= set(re.findall(r"^([a-z-]+):", makefiles, re.MULTILINE))
            case "sh", ["podsteps", name, *arguments] if not name.startswith("-"):
                parameters = commands[name].make_context(name, [], resilient_parsing=True).command.params
                flags = {"--help", *(flag for parameter in parameters for flag in parameter.opts)}
                assert {
                    argument.partition("=")[0] for argument in arguments if argument.startswith("--")
                } <= flags


@parametrize_pages
def test_python_examples_import_names_that_exist(read_examples, page):
    blocks = (text for language, text in read_examples(page) if language == "python")
    for node in (node for block in blocks for node in ast.walk(ast.parse(block))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("podsteps"):
            for name in (alias.name for alias in node.names):
                assert hasattr(import_module(node.module), name) or import_module(f"{node.module}.{name}")


@parametrize_pages
def test_link_targets_exist(page):
    for name, anchor in re.findall(r"]\((?!http)([^)#\s]*)#?([^)\s]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_catalogue_lists_every_dag():
    dag_ids = re.findall(
        r"^\| `([\w-]+)` \|.*\|.*\|.*\|$", (ROOT / "docs/catalogue.md").read_text(), re.MULTILINE
    )
    assert sorted(dag_ids) == sorted(path.stem for path in ROOT.glob("dags/*.py"))
