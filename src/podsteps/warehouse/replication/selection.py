"""Which tables and columns are replicated, and under which names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from podsteps.errors import NotFoundError, PermanentError, unknown
from podsteps.option_syntax import format_option
from podsteps.schema.names import ColumnNamer, to_snake_case, truncate_name
from podsteps.schema.source_values import Header
from podsteps.sources.sql.adapter import SourceTable, TableDefinition
from podsteps.warehouse.replication.options import ReplicationOptions


def get_copy_name(table: SourceTable) -> str:
    return truncate_name(to_snake_case(str(table)) or "unnamed")


def matches_table(pattern: str, table: SourceTable) -> bool:
    if pattern.startswith('"'):
        return pattern == f'"{table}"'
    names = [table.name, get_copy_name(table)]
    if table.schema and "." in pattern:
        names.append(f"{table.schema}.{table.name}")
    return _matches_name(pattern, names)


def _matches_name(pattern: str, names: Iterable[str]) -> bool:
    pattern = pattern.lower()
    return any(name == pattern or fnmatchcase(name, pattern) for name in map(str.lower, names))


def is_selected(table: SourceTable, options: ReplicationOptions) -> bool:
    """A view is selected only by its name, since it repeats the rows of tables."""
    patterns = [pattern for pattern in options.tables if not (table.is_view and {*pattern} & {*"*?"})]
    return any(matches_table(pattern, table) for pattern in patterns) and not any(
        matches_table(pattern, table) for pattern in options.exclude
    )


def select_tables(
    tables: Sequence[SourceTable],
    copied: Sequence[SourceTable],
    options: ReplicationOptions,
    source_name: str,
) -> dict[str, SourceTable]:
    """Return the selected `tables` by their copies' names. `copied` are those of earlier runs."""
    if not tables:
        raise NotFoundError(f"There is no table in {source_name}, or none that its user may read.")
    for pattern in options.tables:
        if not any(matches_table(pattern, table) for table in (*tables, *copied)):
            raise NotFoundError(f"{format_option('tables')}: {unknown('table', pattern, map(str, tables))}")
    selected: dict[str, SourceTable] = {}
    for table in tables:
        if (
            is_selected(table, options)
            and (other := selected.setdefault(get_copy_name(table), table)) != table
        ):
            raise PermanentError(
                f"The tables {other} and {table} would both be copied to {get_copy_name(table)}. "
                f"Pass {format_option('exclude', [f'"{table}"'])}, and replicate that into another schema."
            )
    if not selected and not any(is_selected(table, options) for table in copied):
        raise PermanentError(f"{format_option('tables')} and {format_option('exclude')} select no table.")
    return dict(sorted(selected.items()))


def is_column_excluded(patterns: Iterable[str], table: SourceTable, column: str) -> bool:
    for pattern in patterns:
        table_pattern, _, column_pattern = pattern.rpartition(".")
        if _matches_name(pattern, [column]) or (
            _matches_name(column_pattern, [column, to_snake_case(column)])
            and matches_table(table_pattern or "*", table)
        ):
            return True
    return False


def find_excluded_columns(
    patterns: Sequence[str], table: SourceTable, columns: Mapping[str, str]
) -> list[str]:
    """Return the copy's names of the excluded ones among `columns`, which maps source names to those."""
    return [name for source, name in columns.items() if is_column_excluded(patterns, table, source)]


def check_column_patterns(
    patterns: Iterable[str],
    columns: Mapping[SourceTable, Collection[str]],
    unselected: Collection[SourceTable],
) -> None:
    """Refuse a pattern that matches none of `columns`: a misspelt name would let personal data through."""
    for pattern in patterns:
        table_pattern = pattern.rpartition(".")[0] or "*"
        tables = [table for table in columns if matches_table(table_pattern, table)]
        if not tables and any(matches_table(table_pattern, table) for table in unselected):
            continue
        if not any(
            is_column_excluded([pattern], table, name) for table in columns for name in columns[table]
        ):
            prefixes = {table: f"{table}." if "." in pattern else "" for table in columns}
            names = {prefixes[table] + name for table in columns for name in columns[table]}
            raise PermanentError(f"{format_option('exclude_columns')}: {unknown('column', pattern, names)}")


def remove_excluded_columns(definition: TableDefinition, patterns: Sequence[str]) -> TableDefinition:
    """A table that loses a column of its key is replicated as one without a key."""
    table = definition.table
    columns = tuple(
        column for column in definition.columns if not is_column_excluded(patterns, table, column.name)
    )
    if not columns:
        raise PermanentError(f"{table} has no column to copy. Pass {format_option('exclude', [str(table)])}.")
    has_key = {column.name for column in columns}.issuperset(definition.key)
    return replace(definition, columns=columns, key=definition.key if has_key else ())


def name_columns(
    definition: TableDefinition, stored: Mapping[str, str], existing: Iterable[str]
) -> dict[str, str]:
    """Return the copy's name for each column, by the loader's rules. `stored` are those of earlier runs."""
    namer = ColumnNamer({Header((name,)): copy for name, copy in stored.items()}, existing)
    headers = [Header((column.name,)) for column in definition.columns]
    assigned: dict[Header, str] = {}
    namer.assign_names(headers, assigned)
    return {header.path[0]: assigned[header] for header in headers}
