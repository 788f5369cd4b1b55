"""Command classes that keep Typer's start-up cost out of a load."""

import inspect
from typing import Any, get_args

import typer
from typer.core import TyperCommand

# The parser returns these types, so there is nothing to convert.
PARSED_TYPES = (str, str | None, bool, bool | None, list[str] | None)


class TextCommand(TyperCommand):
    """Skips Typer's conversion if every argument is text or a switch, because it imports pydantic (55 ms).

    A parameter of such a type must have no constraint, callback or environment variable.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, extra_args, _ = self.make_parser(ctx).parse_args(list(args))
        provided = {name: value for name, value in values.items() if value is not None}
        required_names = {parameter.name for parameter in self.params if parameter.required}
        # Typer handles numbers, --help, completion and every usage error.
        if extra_args or ctx.resilient_parsing or not required_names <= set(provided) <= self._text_names:
            return super().parse_args(ctx, args)
        ctx.params = {parameter.name: parameter.default for parameter in self.params} | provided
        return []

    @property
    def _text_names(self) -> set[str]:
        assert self.callback
        parameters = inspect.signature(self.callback).parameters
        return {name for name, item in parameters.items() if get_args(item.annotation)[0] in PARSED_TYPES}


class LazyLoadCommand(TyperCommand):
    """Builds `podsteps load` only when it is invoked, because deriving its flags imports msgspec."""

    def make_context(self, *args: Any, **kwargs: Any) -> Any:
        from podsteps.cli.load import load

        load_app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
        load_app.command(cls=TextCommand)(load)
        return typer.main.get_command(load_app).make_context(*args, **kwargs)
