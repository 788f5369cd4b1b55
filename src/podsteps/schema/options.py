"""The options that control how text is converted to typed values, and how any option is declared.

The fields of `ConversionOptions` and its subclasses are the only list of options. The flags of
`podsteps load` and the parameters of the built-in step `load` are derived from them by `get_option_specs`.
"""

from annotationlib import get_annotations
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Meta


def describe_option(help_text: str, *, metavar: str | None = None, delimiter: str | None = None) -> Meta:
    """Return the metadata that follows an option's type in `Annotated`.

    `metavar` stands for the value in `--help`. `delimiter` splits a string into the items of a tuple.
    """
    return Meta(description=help_text, extra={"metavar": metavar, "delimiter": delimiter})


class ConversionOptions(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    null: Annotated[
        tuple[str, ...], describe_option("Read this text as null. Repeatable.", metavar="TEXT")
    ] = ()
    decimal: Annotated[
        Literal[".", ","] | None, describe_option("The decimal separator, if it is ambiguous.", metavar=".|,")
    ] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        describe_option("The order of day and month, if it is ambiguous.", metavar="dmy|mdy"),
    ] = None
    first_year: Annotated[
        Annotated[int, Meta(ge=1, le=9900)] | None,
        describe_option("The earliest year that a two-digit year can mean."),
    ] = None
    time_zone: Annotated[
        str | None, describe_option("The time zone of timestamps that need a UTC offset and have none.")
    ] = None


class OptionSpec(msgspec.Struct, frozen=True):
    """What the interfaces need to know about one option."""

    name: str
    # Without None and constraints: bool, int, float, str, tuple[str, ...], dict[str, ...] or a Struct.
    value_type: Any
    default: Any
    help_text: str
    metavar: str | None
    delimiter: str | None

    @property
    def is_sequence(self) -> bool:
        return get_origin(self.value_type) is tuple

    @property
    def is_mapping(self) -> bool:
        return get_origin(self.value_type) is dict

    @property
    def is_struct(self) -> bool:
        return isinstance(self.value_type, type) and issubclass(self.value_type, msgspec.Struct)

    @property
    def parameter_type(self) -> Any:
        """The annotation of the option as a step's parameter, which receives JSON. None means unset."""
        if self.is_sequence:
            return list[str] | str | None
        return (dict[str, Any] if self.is_struct else self.value_type) | None


@cache
def get_option_specs(struct: type[ConversionOptions]) -> tuple[OptionSpec, ...]:
    """Return the options of `struct`: first its own, then those of each base class."""
    fields = {field.name: field for field in msgspec.structs.fields(struct)}
    names = dict.fromkeys(name for base in struct.__mro__ for name in get_annotations(base) if name in fields)
    return tuple(_create_spec(fields[name]) for name in names)


def _create_spec(field: msgspec.structs.FieldInfo) -> OptionSpec:
    meta = getattr(field.type, "__metadata__", [None])[-1]
    if not (meta and meta.description):
        raise TypeError(f"Option {field.name!r} has no help text. Annotate it with describe_option().")
    return OptionSpec(field.name, _get_base_type(field.type), field.default, meta.description, **meta.extra)


def _get_base_type(annotation: Any) -> Any:
    """Return `annotation` without None and constraints, which are checked when the struct is created."""
    origin = get_origin(annotation)
    if origin is Literal:
        return type(get_args(annotation)[0])
    if origin in (Annotated, Union):
        return _get_base_type(next(member for member in get_args(annotation) if member is not NoneType))
    return annotation
