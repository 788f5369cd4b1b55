"""The built-in steps, which a project's `images/warehouse/steps.py` re-exports.

`podsteps.signatures` parses this file without importing it. A DAG recognizes a load by the step's name and by
`warehouse.Loaded` in its return annotation, so keep that spelling.
"""

import inspect
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from podsteps import Connection, PermanentError, TableName, warehouse
from podsteps.errors import unknown
from podsteps.schema.options import get_option_specs
from podsteps.warehouse.options import Mode, Options, Value

# The two types are for the annotations of steps that a project adds below its import.
__all__ = ["Connection", "TableName", "cursor", "load", "load_all", "read_api", "replicate"]

# Another step's table or file, a path, a glob or a URL, or a list of those, as from a mapped task.
type Data = pa.RecordBatchReader | Path | str | list[Any]


def _expand_options[Step: Callable[..., Any]](step: Step) -> Step:
    """Declare each load option as a parameter in place of `**options`, as `podsteps.signatures` does.

    The runtime converts each argument, such as the string that a template renders, to its parameter's type.
    """
    signature = inspect.signature(step)
    *parameters, variadic = signature.parameters.values()
    options = {spec.name: spec.parameter_type for spec in get_option_specs(Options)}
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in options.items()
    ]
    step.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    del step.__annotations__[variadic.name]
    step.__annotations__ |= options
    return step


def _create_load(
    data: Data, table: str, connection: Connection | None, options: dict[str, Any]
) -> warehouse.Load:
    if "connection" in options:
        raise PermanentError("per_table cannot set `connection`. Pass it to load_all itself.")
    table_load = warehouse.Load(data, table, connection=connection, **options)
    # The runtime passes a stored file as a Path, which is a new temporary copy in each run.
    inputs = data if isinstance(data, list) else [data]
    if table_load.options.new_files and any(isinstance(item, Path) for item in inputs):
        raise PermanentError(
            "`new_files` cannot recognize a file that another step returned. Pass a path, a glob or a URL."
        )
    return table_load


@_expand_options
def load(
    data: Data,
    table: TableName,
    postgres: Connection,
    *,
    connection: Connection | None = None,
    **options: Any,
) -> warehouse.Loaded:
    """Load one table in one transaction.

    Args:
        data: Another step's table or file, a path, a glob or a URL, or a list of those.
        table: The target, as `name` or `schema.name`.
        postgres: The connection to the warehouse.
        connection: The credentials for an S3, SFTP or other file system URL in `data`.
        options: The options that `podsteps load --help` lists, such as `mode` and `key`.

    Returns:
        The row counts of the load.

    Raises:
        PermanentError: An option or the input is invalid, or a check fails.
    """
    [result] = warehouse.load_all([_create_load(data, table, connection, options)], postgres.url)
    print(result)
    return result


def load_all(
    tables: dict[TableName, Data],
    postgres: Connection,
    *,
    connection: Connection | None = None,
    mode: Mode | None = None,
    key: list[str] | str | None = None,
    partition: dict[str, Value] | None = None,
    per_table: dict[str, dict[str, Any]] | None = None,
) -> list[warehouse.Loaded]:
    """Load several tables in one transaction.

    Args:
        tables: The data for each target table, in any form that `load` accepts.
        postgres: The connection to the warehouse.
        connection: The credentials for the S3, SFTP or other file system URLs in `tables`.
        mode: The default `mode` of every table.
        key: The default `key` of every table.
        partition: The default `partition` of every table.
        per_table: Any options of `load`, by table name. They override the defaults.

    Returns:
        The row counts of each table, in the order of `tables`.

    Raises:
        PermanentError: `per_table` names a table that is not in `tables`, or `load` would fail for a table.
    """
    defaults, overrides = {"mode": mode, "key": key, "partition": partition}, per_table or {}
    for name in overrides.keys() - tables.keys():
        raise PermanentError(f"per_table: {unknown('table', name, tables)}")
    loads = [
        _create_load(data, table, connection, defaults | overrides.get(table, {}))
        for table, data in tables.items()
    ]
    results = warehouse.load_all(loads, postgres.url)
    for result in results:
        print(result)
    return results


def cursor(table: str, postgres: Connection, *, lookback: timedelta | int | float | None = None) -> Any:
    """Return the value from which an incremental extract of `table` continues.

    Args:
        table: A table that is loaded with the option `cursor`.
        postgres: The connection to the warehouse.
        lookback: The amount to subtract. None selects the default for the table's mode and column, and 0
            disables it.

    Returns:
        The highest loaded value of the cursor column minus `lookback`, or None before the first load.

    Raises:
        PermanentError: `lookback` does not fit the type of the cursor column.
    """
    return warehouse.read_cursor(table, postgres.url, lookback=lookback)


def replicate(
    source: Connection,
    postgres: Connection,
    *,
    schema: str,
    tables: list[str] | str | None = None,
    exclude: list[str] | str | None = None,
    exclude_columns: list[str] | str | dict[str, list[str]] | None = None,
    deletes: str | None = None,
    verify: bool | None = None,
    allow_shrink: list[str] | str | None = None,
    allow_new_source: bool | None = None,
) -> warehouse.Replicated:
    """Make the tables of a schema equal those of a database, with its inserts, updates and deletes.

    Args:
        source: The connection to PostgreSQL, MySQL, MariaDB, SQLite or any SQLAlchemy dialect.
        postgres: The connection to the warehouse.
        schema: The warehouse's schema for the copies.
        tables: Names or patterns of the tables to copy. The default is all.
        exclude: Names or patterns of tables to leave out.
        exclude_columns: Columns to leave out and to drop from the copies, as `table.column` or `column`.
        deletes: `remove` a deleted row, or `mark` it in `_deleted_at`. By default, as in the last run.
        verify: Compare every row, and so repair changes to the copies.
        allow_shrink: The tables that may lose more than half of their rows.
        allow_new_source: Continue copies that were made from another address.

    Returns:
        The row counts of each table.

    Raises:
        PermanentError: An option is invalid, a value cannot be stored, or a guard stops the run.
    """
    result = warehouse.replicate(
        source,
        schema=schema,
        url=postgres.url,
        tables=tables,
        exclude=exclude,
        exclude_columns=exclude_columns,
        deletes=deletes,
        verify=verify,
        allow_shrink=allow_shrink,
        allow_new_source=allow_new_source,
    )
    print(result)
    return result


def read_api(
    connection: Connection,
    path: str = "",
    *,
    params: dict[str, Any] | None = None,
    body: dict[str, Any] | list[Any] | None = None,
    graphql: str | None = None,
    variables: dict[str, Any] | None = None,
    at: str | list[str | int] | None = None,
    paging: dict[str, Any] | str | None = None,
    cursor_variable: str | None = None,
    single: bool | None = None,
    nothing: list[Any] | None = None,
    max_pages: int | None = None,
    ignore_fields: list[str] | None = None,
    for_each: pa.RecordBatchReader | list[dict[str, Any]] | None = None,
    parent_fields: dict[str, str] | None = None,
    skip_missing: bool | None = None,
    auth: dict[str, Any] | str | None = None,
    headers: dict[str, str] | None = None,
    rate_limit: float | str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    retries: int | None = None,
) -> Iterator[dict[str, Any]]:
    """Read the records of a JSON or GraphQL API into a table, for `load`.

    Args:
        connection: The base URL and the credentials. No other argument may hold a credential.
        path: The endpoint, relative to the base URL.
        params: Query parameters.
        body: A JSON value, which makes each request a POST request.
        graphql: A GraphQL query.
        variables: The variables of `graphql`.
        at: The path of the records in each response, such as `data.orders`.
        paging: The `type` page_number, offset, cursor, next_url or link_header, and its class's arguments.
        cursor_variable: The variable of `graphql` for the cursor. The default is the one passed as `after`.
        single: The value at `at` is one record, and not a list.
        nothing: Values at `at` that mean an empty list.
        max_pages: The maximum number of pages.
        ignore_fields: Fields and headers that do not describe the paging.
        for_each: Another step's table, or a list of records. Each fills the placeholders, such as `{id}`,
            of one paged request.
        parent_fields: The fields to add to each record, and their paths in the parent.
        skip_missing: Skip a parent that the API does not find.
        auth: The `type` basic, bearer, header_key, query_key or oauth2, and its options.
        headers: Additional headers.
        rate_limit: The most requests per second, or a rate such as "100/minute".
        concurrency: The most parents whose requests run at once.
        timeout: The seconds after which an attempt fails unless its response has ended or grown by 1 MiB.
        retries: How often a request is repeated after a transient error.

    Returns:
        The records, which are streamed to the store.

    Raises:
        PermanentError: An option is invalid, the API rejects a request, or the records may be incomplete.
    """
    arguments = dict(locals())
    from podsteps.sources import http  # httpx is slow to import.

    return http.read_api(**arguments)
