"""The options of a load. Each value can be written as JSON.

A field that is added here, or to a base class, becomes a keyword argument of `warehouse.load`, a flag of
`podsteps load` and a parameter of the built-in step `load`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

import msgspec

from podsteps.errors import PermanentError, unknown
from podsteps.option_syntax import format_option, format_value
from podsteps.schema.options import describe_option
from podsteps.sources.files.options import ReadOptions

Mode = Literal["replace", "append", "merge", "partition", "history"]
Value = str | int | float | bool
KEYED_MODES = ("merge", "partition", "history")
# The options that are valid only in some modes.
OPTION_MODES = {
    "partition": ("partition",),
    "key": KEYED_MODES,
    "append_again": ("append",),
    "partial": ("merge", "history"),
    "delete_missing": ("merge", "history"),
    "new_files": ("append", "merge", "history"),
    "changed_files": ("append",),
}


class Checks(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    not_null: list[str] = []
    unique: list[str | Annotated[list[str], msgspec.Meta(min_length=1)]] = []
    range: dict[str, tuple[Value | None, Value | None]] = {}
    allowed: dict[str, Annotated[list[Value], msgspec.Meta(min_length=1)]] = {}
    rows: tuple[int | None, int | None] = (None, None)
    sql: list[str] = []

    @property
    def has_row_checks(self) -> bool:
        """Whether any check applies to single rows. `rows` applies to the input as a whole."""
        return bool(self.not_null or self.unique or self.range or self.allowed or self.sql)


class Options(ReadOptions, kw_only=True):
    mode: Annotated[Mode | None, describe_option("replace, append, merge, partition or history.")] = None
    key: Annotated[
        tuple[str, ...],
        describe_option("The key columns of merge, partition and history.", metavar="A,B", delimiter=","),
    ] = ()
    partition: Annotated[
        dict[str, Value], describe_option("Replace only this partition.", metavar="COLUMN=VALUE")
    ] = msgspec.field(default_factory=dict)
    delete_missing: Annotated[
        bool, describe_option("In merge, delete the keys that the input lacks. In history, end them.")
    ] = False
    new_files: Annotated[
        bool, describe_option("Load only the files that the table has not had. Adds the column _source_file.")
    ] = False
    changed_files: Annotated[
        Literal["replace", "append"] | None,
        describe_option("Whether a file that changed replaces its earlier rows.", metavar="replace|append"),
    ] = None
    allow_empty: Annotated[bool, describe_option("Allow an empty input to remove existing rows.")] = False
    allow_shrink: Annotated[
        bool, describe_option("Allow a date partition, or a table with --delete-missing, to lose most rows.")
    ] = False
    append_again: Annotated[
        bool, describe_option("Append rows that an earlier load may already have appended.")
    ] = False
    partial: Annotated[
        bool | None, describe_option("Keep the fields that a JSON record omits, or set them to null.")
    ] = None
    cursor: Annotated[
        str | None, describe_option("The column that holds a row's version.", metavar="COLUMN")
    ] = None
    checks: Annotated[
        Checks, describe_option("""Data checks, such as '{"not_null": ["id"]}'.""", metavar="JSON")
    ] = msgspec.field(default_factory=Checks)
    quarantine: Annotated[
        Annotated[float, msgspec.Meta(ge=0, le=1)] | None,
        describe_option(
            "Quarantine rows that fail a check, up to this fraction, such as 0.01.", metavar="SHARE"
        ),
    ] = None

    @classmethod
    def from_mapping(cls, options: Mapping[str, Any]) -> Self:
        if (mode := options.get("mode")) not in (None, *get_args(Mode)):
            raise PermanentError(unknown("mode", str(mode), get_args(Mode)))
        return super().from_mapping(options)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, modes in OPTION_MODES.items():
            if getattr(self, name) and self.mode not in modes:
                first_mode, *other_modes = modes
                choices = " or ".join([format_option("mode", first_mode), *map(format_value, other_modes)])
                raise ValueError(f"{format_option(name)} needs {choices}.")
        if self.mode in KEYED_MODES and not (self.key or self.partition):
            raise ValueError(f"{format_option('mode', self.mode)} needs {format_option('key')}.")
        for name in ("cursor", "new_files"):
            if self.delete_missing and getattr(self, name):
                raise ValueError(
                    f"{format_option('delete_missing')} needs every row of the source, "
                    f"so it cannot be combined with {format_option(name)}."
                )
        if self.changed_files and not self.new_files:
            raise ValueError(f"{format_option('changed_files')} needs {format_option('new_files', True)}.")
        if self.new_files and self.cursor and self.mode == "append":
            raise ValueError(
                f"With {format_option('mode', 'append')}, {format_option('new_files')} and "
                f"{format_option('cursor')} each decide which rows are new. Pass only one of them."
            )
        if self.quarantine is not None and not self.checks.has_row_checks:
            raise ValueError(
                f"{format_option('quarantine', self.quarantine)} needs a check that a row can fail. "
                f"Add one to {format_option('checks')}."
            )
