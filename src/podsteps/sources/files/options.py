"""The options for reading a file."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec

from podsteps.errors import PermanentError, unknown
from podsteps.option_syntax import format_option
from podsteps.schema.options import ConversionOptions, describe_option, get_option_specs
from podsteps.schema.type_names import normalize_type_name

Character = Annotated[str, msgspec.Meta(min_length=1, max_length=1)]


class ReadOptions(ConversionOptions, kw_only=True):
    types: Annotated[dict[str, str], describe_option("Set a column's type.", metavar="COLUMN=TYPE")] = (
        msgspec.field(default_factory=dict)
    )
    format: Annotated[
        Literal["csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xls", "ods"] | None,
        describe_option("csv, tsv, json, jsonl, parquet, xlsx, xls or ods."),
    ] = None
    encoding: Annotated[
        str | None, describe_option("The encoding of a file that is not UTF-8, such as cp1252.")
    ] = None
    separator: Annotated[Character | None, describe_option("The field delimiter, or 'tab'.")] = None
    quote: Annotated[Literal['"', "'", ""], describe_option("The quote character, or '' for none.")] = '"'
    escape: Annotated[
        Character | None, describe_option("The escape character inside fields, such as a backslash.")
    ] = None
    short_rows: Annotated[
        Literal["pad"] | None, describe_option("Read missing trailing fields as null.", metavar="pad")
    ] = None
    at: Annotated[
        str | None, describe_option("The path of the records in a JSON envelope.", metavar="PATH")
    ] = None
    header_line: Annotated[
        Annotated[int, msgspec.Meta(ge=0)] | None,
        describe_option("The line number of the header, or 0 if there is none."),
    ] = None
    totals: Annotated[
        Literal["drop", "keep"] | None,
        describe_option("What to do with a final row of totals.", metavar="drop|keep"),
    ] = None
    sheet: Annotated[str | None, describe_option("The sheet of a workbook.")] = None

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        """Validate a user's `options` and return them as a struct. A value of None means unset."""
        for name in options.keys() - set(cls.__struct_fields__):
            raise PermanentError(unknown("option", name, cls.__struct_fields__))
        values = {name: value for name, value in options.items() if value is not None}
        for spec in get_option_specs(cls):
            if spec.is_sequence and isinstance(text := values.get(spec.name), str):
                values[spec.name] = (
                    [s.strip() for s in text.split(spec.delimiter)] if spec.delimiter else [text]
                )
        try:
            return msgspec.convert(msgspec.to_builtins(values), cls)
        except (msgspec.ValidationError, TypeError) as error:
            raise PermanentError(_format_validation_error(error)) from None

    def __post_init__(self) -> None:
        self.types = {column: normalize_type_name(name) for column, name in self.types.items()}
        if self.separator and (not self.separator.isascii() or self.separator in f"\r\n\0{self.quote}"):
            raise ValueError(
                f"{format_option('separator', self.separator)} cannot be the separator. "
                "Use an ASCII character other than a line break or the quote character."
            )
        if self.escape == self.quote:  # A doubled quote is always accepted.
            self.escape = None
        if self.escape and (
            not self.escape.isascii() or self.escape in f" \r\n\0{self.separator or ',;|\t'}"
        ):
            raise ValueError(
                f"{format_option('escape', self.escape)} cannot be the escape character. "
                "Use an ASCII character other than a space, a line break or a separator."
            )
        self.null = tuple(marker.strip() for marker in self.null)


def _format_validation_error(error: Exception) -> str:
    """Replace the JSON path that ends msgspec's message with the option's name."""
    if not (match := re.fullmatch(r"(.*) - at (?:`key` in )?`\$\.(\w+)(.*)`", str(error), re.DOTALL)):
        return f"An option is not valid: {error}"
    reason, name, subpath = match.groups()
    location = f" at `{name}{subpath}`" if subpath else ""
    return f"The option {format_option(name)} is not valid{location}: {reason}."
