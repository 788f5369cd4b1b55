"""Reads the signatures in a `steps.py` without importing it, so that parsing a DAG never imports pandas."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

BUILT_IN_MODULE = "podsteps.warehouse.steps"
BUILT_IN_PATH = Path(__file__).parent / "warehouse" / "steps.py"
# The decorator of a built-in step whose `**options` are the load options.
OPTIONS_DECORATOR = "_expand_options"

type Aliases = dict[str, ast.expr]


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: str = ""
    required: bool = True
    keyword_only: bool = False

    def has_type(self, type_name: str) -> bool:
        """Return True if the annotation uses the podsteps type `type_name`."""
        return bool(re.search(rf"(?<![\w.])(podsteps\.)?{type_name}\b", self.annotation))


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    text: str = ""
    returns: str = ""
    doc: str | None = None
    has_var_keyword: bool = False
    has_unnamed_parameters: bool = False


def read_steps(path: Path) -> dict[str, Signature]:
    """Return the public top-level functions of `path`, and the built-in steps that it imports, by name."""
    return _parse_steps(path.read_bytes(), str(path))


@lru_cache
def _parse_steps(source: bytes, filename: str) -> dict[str, Signature]:
    body = ast.parse(source, filename).body
    aliases = _get_type_aliases(body)
    signatures = {}
    for node in body:  # As in Python, the last binding of a name wins.
        if isinstance(node, ast.FunctionDef):
            signatures[node.name] = _create_signature(node.name, node, aliases)
        elif isinstance(node, ast.ImportFrom) and node.module == BUILT_IN_MODULE:
            signatures |= _resolve_import(node)
    return {name: signature for name, signature in signatures.items() if not name.startswith("_")}


def _resolve_import(statement: ast.ImportFrom) -> dict[str, Signature]:
    """Return the built-in steps that `statement` imports, by their names in the importing file."""
    body = ast.parse(BUILT_IN_PATH.read_bytes()).body
    aliases = _get_type_aliases(body)
    signatures = {}
    for function in (node for node in body if isinstance(node, ast.FunctionDef)):
        if OPTIONS_DECORATOR in map(ast.unparse, function.decorator_list):
            _expand_options(function.args)
        for imported in statement.names:
            if imported.name in ("*", function.name):
                name = imported.asname or function.name
                signatures[name] = _create_signature(name, function, aliases)
    return signatures


def _expand_options(arguments: ast.arguments) -> None:
    """Replace `**options` with a parameter for each load option, so that a DAG rejects a misspelt one."""
    from podsteps.schema.options import get_option_specs
    from podsteps.warehouse.options import Options

    arguments.kwarg = None
    for spec in get_option_specs(Options):
        annotation = ast.parse(str(spec.parameter_type).replace("typing.", ""), mode="eval").body
        arguments.kwonlyargs.append(ast.arg(spec.name, annotation))
        arguments.kw_defaults.append(ast.Constant(None))


def _get_type_aliases(body: list[ast.stmt]) -> Aliases:
    return {node.name.id: node.value for node in body if isinstance(node, ast.TypeAlias)}


def _create_signature(name: str, function: ast.FunctionDef, aliases: Aliases) -> Signature:
    arguments = function.args
    required_count = len(arguments.args) - len(arguments.defaults)
    positional = [
        Parameter(node.arg, _format_annotation(node.annotation, aliases), index < required_count)
        for index, node in enumerate(arguments.args)
    ]
    keyword_only = [
        Parameter(node.arg, _format_annotation(node.annotation, aliases), default is None, keyword_only=True)
        for node, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    ]
    returns = _format_annotation(function.returns, aliases)
    return Signature(
        name=name,
        parameters=(*positional, *keyword_only),
        text=f"{name}({ast.unparse(arguments)})" + (f" -> {returns}" if returns else ""),
        returns=returns,
        doc=ast.get_docstring(function),
        has_var_keyword=arguments.kwarg is not None,
        has_unnamed_parameters=bool(arguments.vararg or arguments.posonlyargs),
    )


def _format_annotation(annotation: ast.expr | None, aliases: Aliases) -> str:
    """Return the source of `annotation` with `aliases` expanded. A recursive alias is expanded once."""

    def expand_alias(identifier: re.Match[str]) -> str:
        remaining = dict(aliases)
        return _format_annotation(remaining.pop(identifier[0], None), remaining) or identifier[0]

    return re.sub(r"(?<![\w.])\w+", expand_alias, ast.unparse(annotation)) if annotation else ""
