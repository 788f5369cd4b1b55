"""Compares a loaded table with the generator's rows. Only PostgreSQL parses and hashes the values."""

import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks.load.cases import Case

VALIDITY_TYPES = {"valid_from": "timestamptz", "valid_to": "timestamptz"}
# The types of a peer that hold the same values as the expected ones.
EQUIVALENT_TYPES = {"character varying": "text", "numeric(13,2)": "numeric"}
SESSION_OPTIONS = "-c timezone=UTC -c jit=off"
COLUMNS_QUERY = """
    select attname,
        replace(replace(format_type(atttypid, atttypmod), ' without time zone', ''), ' with time zone', 'tz')
    from pg_attribute where attrelid = to_regclass('public.t') and attnum > 0 and not attisdropped
    order by attnum
"""


class Reference(NamedTuple):
    types: dict[str, str]
    row_count: int
    checksums: dict[str, int]


class Comparison(NamedTuple):
    problem: str  # Missing or wrong rows, which make the load's time meaningless.
    type_differences: str


def build_references(url: str, cases: list[Case], binary_path: Path) -> list[Reference]:
    """Return the expected table after each of a group's `cases`, and write the limit's `binary_path`."""
    first, references = cases[0], {}
    for index, case in enumerate(cases):
        if case.input in references:  # Loading an input again changes no row.
            continue
        table, types = f"input_{index}", case.input.read_column_types()
        run_psql(
            url,
            f"create unlogged table {table} ({format_columns(types)})",
            rf"\copy {table} from '{case.input.prepare_reference_file()}' (format csv, header, freeze)",
            *([rf"\copy {table} to '{binary_path}' (format binary)"] if case.has_limit else []),
        )
        query = f"table {table}"
        if case.mode == "history":
            types |= VALIDITY_TYPES
            query = (
                f"select *, now() as valid_from, null::timestamptz as valid_to from {table} union all "
                f"select *, now(), now() from (table input_0 except table {table}) ended"
            )
        elif case.key and case is not first:
            query += f" union all select * from input_0 old where not exists (select from {table} "
            query += f"where {case.key[0]} = old.{case.key[0]})"
        with psycopg.connect(url, options=SESSION_OPTIONS) as connection:
            references[case.input] = compute_reference(connection, query, types)
    return [references[case.input] for case in cases]


def compute_reference(connection: psycopg.Connection[Any], query: str, types: dict[str, str]) -> Reference:
    """Sum the hashes of each column of `query`, cast to `types`. The sums do not depend on the row order."""
    # The seed ties each value to its row, and in a history table to its version.
    seed = (
        "id::bigint * case when valid_to is null then 1 else -1 end" if "valid_to" in types else "id::bigint"
    )
    sums = [f"sum(hashtextextended(({format_value(*column)})::text, {seed}))" for column in types.items()]
    [(row_count, *checksums)] = connection.execute(
        f"select count(*), {', '.join(sums)} from ({query}) source"
    )
    return Reference(types, row_count, dict(zip(types, checksums, strict=True)))


def format_value(name: str, type_name: str) -> str:
    if name in VALIDITY_TYPES:  # They hold the time of the load.
        return f"{name} is null"
    if type_name == "numeric":  # 2.50 equals 2.5.
        return f"trim_scale({name}::numeric)"
    return f"{name}::{type_name}"


def compare_table(url: str, expected: Reference, *, is_peer: bool = False) -> Comparison:
    """Compare the table `t` with `expected`.

    Reading every row also leaves each loader's table in the same state for its next load.
    """
    with psycopg.connect(url, options=SESSION_OPTIONS) as connection:
        types, selection = {}, []
        for column, type_name in connection.execute(COLUMNS_QUERY).fetchall():
            name = column.removeprefix("_scd_")  # The prefix of ingestr's history columns.
            types[name] = EQUIVALENT_TYPES.get(type_name, type_name) if is_peer else type_name
            # An added UTC offset is a difference of type, and not of value.
            selection.append(f"{column}{'::timestamp' if type_name == 'timestamptz' else ''} as {name}")
        try:
            actual = compute_reference(
                connection, f"select {', '.join(selection)} from public.t", expected.types
            )
        except (psycopg.DataError, psycopg.ProgrammingError) as error:
            return Comparison(str(error.diag.message_primary), "")
        [(is_durable,)] = connection.execute(
            "select relpersistence = 'p' from pg_class where oid = 'public.t'::regclass"
        )
    if actual.row_count != expected.row_count:
        problem = f"{actual.row_count:,} rows instead of {expected.row_count:,}"
    elif names := [name for name in expected.types if actual.checksums[name] != expected.checksums[name]]:
        problem = f"wrong values in {abbreviate_list(names)}"
    else:
        problem = "" if is_durable else "not durable"
    differences = [f"{name} is {types[name]}" for name in types if types[name] != expected.types.get(name)]
    return Comparison(problem, abbreviate_list(differences))


def abbreviate_list(items: list[str]) -> str:
    return ", ".join(items[:2]) + (f" and {len(items) - 2} more" if len(items) > 2 else "")


def format_columns(types: dict[str, str]) -> str:
    return ", ".join(f"{name} {type_name}" for name, type_name in types.items())


def build_psql_command(url: str, *statements: str) -> list[str]:
    """Return the command line that runs `statements` in one transaction."""
    return [
        "psql",
        "-X1q",
        "--set=ON_ERROR_STOP=1",
        url,
        *(f"--command={statement}" for statement in statements),
    ]


def run_psql(url: str, *statements: str) -> None:
    subprocess.run(build_psql_command(url, *statements), check=True)
