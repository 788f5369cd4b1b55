"""The checks that run on the staged rows before any is published, and the quarantine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain, compress
from typing import NamedTuple

import psycopg

from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.schema.names import truncate_name
from podsteps.schema.types import FLOAT_TYPES, INTEGER_TYPES
from podsteps.warehouse.catalog import Table, find_table_oid
from podsteps.warehouse.database import format_column_list, quote_identifier, quote_literal, translate_errors
from podsteps.warehouse.indexes import ensure_statistics
from podsteps.warehouse.options import Checks, Options
from podsteps.warehouse.stage import INDEX, Stage, format_join_condition
from podsteps.warehouse.transfer import LOCATION
from podsteps.warehouse.versions import Version, select_superseded_rows

QUARANTINE_COLUMNS = "quarantined_at timestamptz not null default now(), place text, reason text, data jsonb"
# A column of the table of candidates: true if a stored row that the load retains has the row's values.
IS_RETAINED = quote_identifier("podsteps is retained")


class RowCheck(NamedTuple):
    name: str
    columns: list[str]  # The columns whose values an error shows.
    failure_condition: str  # SQL that is true if the row `s` fails. A null result passes.


def check_row_count(checks: Checks, row_count: int, source: str) -> None:
    minimum, maximum = checks.rows
    if minimum is not None and row_count < minimum:
        raise PermanentError(
            f"{source} has {row_count:,} rows, and {format_option('checks')} requires at least {minimum:,}."
        )
    if maximum is not None and row_count > maximum:
        raise PermanentError(
            f"{source} has {row_count:,} rows, and {format_option('checks')} allows at most {maximum:,}."
        )


def check_numeric_keys(stage: Stage, key: list[str]) -> None:
    """Refuse keys such as 1.1 and 1.10, in a column that was inferred as numeric before it was a key."""
    for name in key:
        column, was_numeric = (
            stage.data.columns[name],
            stage.target.state.inferred_types.get(name) == "numeric",
        )
        if was_numeric and not column.declared_type and column.infer_type(is_key=True) == "text":
            value = quote_identifier(name)
            staged = f"select {value} from {stage.sql}"
            if ambiguous_keys := stage.database.fetch_value(
                f"select string_agg(distinct {value}::text, ' and ') from "
                f"({staged} union all "
                f"select {value} from {stage.target.sql} where {value} in ({staged})) keys "
                f"group by {value} having min(scale({value})) < max(scale({value})) limit 1"
            ):
                raise PermanentError(
                    f"{stage.data.source}, column {name}: the keys {ambiguous_keys} are equal only as "
                    f"numbers. Pass {format_option('types', {name: 'text'})} if they differ, "
                    f"or {format_option('types', {name: 'numeric'})} if they do not."
                )


def check_rows(
    stage: Stage, options: Options, merge_key: list[str], version: Version | None, retained: str
) -> int:
    """Apply `options.checks` to the staged rows, and return the count of those that were quarantined.

    Args:
        stage: The rows to check. Quarantined rows are removed from it.
        options: The load's options.
        merge_key: The key of `merge` or `history`, or empty. Rows with the same key count as one row.
        version: Orders the rows that have the same `merge_key`.
        retained: The SQL condition of the stored rows `t` that the load keeps. They count for `unique`.

    Raises:
        PermanentError: More rows fail than `options.quarantine` allows.
    """
    database, failures = stage.database, stage.format_temporary_name("failures")
    database.execute(f"create temp table {failures} (row_index bigint, reason text) on commit drop")
    # The rows that will be current: those that fail no other check, in their highest version.
    valid = f"not exists (select from {failures} f where f.row_index = s.{INDEX})"
    if version:
        superseded = select_superseded_rows(stage, merge_key, version, valid)
        valid += f" and not exists (select from ({superseded}) old where old.{INDEX} = s.{INDEX})"
    # Uniqueness is last, so that a row which fails another check does not make a valid row a duplicate.
    for check in chain(
        _find_failing_checks(stage, list(_build_value_checks(stage, options.checks))),
        # Each alone, since PostgreSQL plans a subquery as a join only at the top of a WHERE clause.
        (RowCheck(sql, stage.columns[:10], f"not (\n{sql}\n)") for sql in options.checks.sql),
        _build_unique_checks(stage, options.checks, merge_key, retained, valid),
    ):
        with _translate_check_errors(check.name):
            database.execute(
                f"insert into {failures} select {INDEX}, {quote_literal(check.name)} from {stage.sql} s "
                f"where {check.failure_condition}"
            )
            has_failed = f"s.{INDEX} in (select row_index from {failures})"
            if options.quarantine is None and (row := stage.find_first_row(has_failed, check.columns)):
                count = database.fetch_value(f"select count(*) from {failures}")
                raise PermanentError(
                    f"{row.location}: {row.values} fails the check {check.name!r} "
                    f"({count:,} of {stage.row_count:,} rows do)."
                )
    failed_count: int = database.fetch_value(f"select count(distinct row_index) from {failures}")
    if failed_count and failed_count / stage.row_count > (options.quarantine or 0):
        row_index, reason = database.execute(f"select * from {failures} order by 1 limit 1").fetchall()[0]
        raise PermanentError(
            f"{failed_count:,} of {stage.row_count:,} rows fail their checks, which is more than "
            f"{format_option('quarantine', options.quarantine)} allows. "
            f"The first is {stage.data.locate_row(row_index)}, which fails {reason!r}."
        )
    if failed_count:
        _quarantine_rows(stage, failures)
    return failed_count


def _build_value_checks(stage: Stage, checks: Checks) -> Iterator[RowCheck]:
    for column in checks.not_null:
        name = _resolve_column(stage, column)
        yield RowCheck(f"{name} is not null", [name], f"{quote_identifier(name)} is null")
    for column, bounds in checks.range.items():
        name = _resolve_column(stage, column)
        data_type = stage.target.columns[name].base_type
        if stage.target.columns[name].is_text and any(isinstance(bound, int | float) for bound in bounds):
            data_type = "text::numeric"  # As text, 9 would be greater than 10.
        value = f"{quote_identifier(name)}::{'numeric' if data_type in INTEGER_TYPES else data_type}"
        # NaN sorts above every number, so it would pass a lower bound.
        or_nan = f" or {value} = 'NaN'" if data_type in (*FLOAT_TYPES, "numeric") else ""
        for operator, bound in zip((">=", "<="), bounds, strict=True):
            if bound is not None:
                condition = f"not {value} {operator} {quote_literal(bound)}{or_nan}"
                yield RowCheck(f"{name} {operator} {bound}", [name], condition)
    for column, allowed in checks.allowed.items():
        name = _resolve_column(stage, column)
        condition = f"{quote_identifier(name)} not in ({', '.join(map(quote_literal, allowed))})"
        yield RowCheck(f"{name} is one of {', '.join(map(str, allowed))}", [name], condition)


def _find_failing_checks(stage: Stage, checks: list[RowCheck]) -> list[RowCheck]:
    """Return the `checks` that any row fails, in one scan. If one cannot be run, return them all."""
    if len(checks) < 2:
        return checks
    results = ", ".join(f"bool_or({check.failure_condition})" for check in checks)
    query = f"select array[{results}] from {stage.sql} s"
    try:
        with stage.database.connection.transaction():
            return list(compress(checks, stage.database.fetch_value(query)))
    except psycopg.DataError, psycopg.ProgrammingError:
        return checks


def _build_unique_checks(
    stage: Stage, checks: Checks, merge_key: list[str], retained: str, valid: str
) -> Iterator[RowCheck]:
    """Yield the unique checks that a row may fail. `valid` is the condition of the rows `s` that count."""
    for index, unique in enumerate(checks.unique):
        columns = [unique] if isinstance(unique, str) else unique
        names = [_resolve_column(stage, column) for column in columns]
        if merge_key and set(merge_key) <= set(names):  # The mode leaves one current row for each key.
            continue
        name = f"{', '.join(names)} is unique"
        candidates = stage.format_temporary_name(f"candidates_{index}")
        with _translate_check_errors(name):
            if not _create_candidates_table(stage, candidates, names, retained):
                continue
        ranked = (
            f"select {INDEX}, {IS_RETAINED}, dense_rank() over (partition by {format_column_list(names)} "
            f"order by {format_column_list(merge_key) or INDEX}) as rank "
            f"from {stage.sql} s join {candidates} using ({INDEX}) where {valid}"
        )
        condition = f"{INDEX} in (select {INDEX} from ({ranked}) r where rank > 1 or {IS_RETAINED})"
        yield RowCheck(name, names, condition)


def _create_candidates_table(stage: Stage, table: str, names: list[str], retained: str) -> int:
    """List the staged rows whose values in `names` another staged or a retained row has. Return their count.

    Only these rows need to be sorted. In a subquery, the planner may estimate them as one row, and then
    scan the stage for each.
    """
    values = format_column_list(names)
    ensure_statistics(stage.target, list(dict.fromkeys(names)))
    row_count = stage.database.execute(
        f"create temp table {table} on commit drop as "
        f"select {INDEX}, false as {IS_RETAINED} from {stage.sql} where ({values}) in "
        f"(select {values} from {stage.sql} group by {values} having count(*) > 1) "
        f"union all select {INDEX}, true from {stage.sql} s where exists "
        f"(select from {stage.target.sql} t where {format_join_condition(names)} and {retained})"
    ).rowcount
    stage.database.execute(f"analyze {table} ({INDEX})")
    return row_count


def _translate_check_errors(name: str) -> AbstractContextManager[None]:
    return translate_errors(f"The check {name!r} cannot be run")


def _resolve_column(stage: Stage, name: str) -> str:
    return stage.data.resolve_column(name, stage.columns)


def _quarantine_rows(stage: Stage, failures: str) -> None:
    """Move the rows that the table `failures` lists from the stage to `TABLE_quarantine`."""
    database, table = stage.database, stage.target.table
    quarantine = Table(table.schema, truncate_name(table.name, "_quarantine"))
    if not find_table_oid(database, quarantine):
        database.execute(f"create table {quarantine.sql} ({QUARANTINE_COLUMNS})")
    # EXCEPT makes it idempotent: loading the same input again adds no rows.
    database.execute(
        f"with failed as (delete from {stage.sql} s using (select row_index, "
        f"string_agg(reason, '; ' order by reason) as reason from {failures} group by 1) f "
        f"where f.row_index = s.{INDEX} "
        f"returning {stage.format_location(f's.{quote_identifier(LOCATION)}')}, f.reason, "
        f"to_jsonb(s.*) - array[{', '.join(map(quote_literal, stage.extra_columns))}]) "
        f"insert into {quarantine.sql} (place, reason, data) "
        f"select * from failed except select place, reason, data from {quarantine.sql}"
    )
