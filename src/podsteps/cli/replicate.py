"""`podsteps replicate`."""

import re
from typing import Annotated

from typer import Argument, Option

from podsteps.cli.display import AsJson, print_json
from podsteps.errors import PermanentError
from podsteps.option_syntax import use_flag_syntax
from podsteps.project import workspace


def replicate(
    source: Annotated[str, Argument(help="A connection of connections.yaml, or a database's URL.")],
    *,
    schema: Annotated[str, Option(metavar="NAME", help="The warehouse's schema for the copies.")],
    tables: Annotated[list[str] | None, Option(metavar="A,B*", help="Copy only these tables.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B*", help="Leave out these tables.")] = None,
    exclude_columns: Annotated[
        list[str] | None,
        Option(metavar="TABLE.COLUMN,...", help="Leave out these columns, and drop their copies."),
    ] = None,
    deletes: Annotated[
        str | None, Option(metavar="remove|mark", help="Remove a deleted row, or mark it in _deleted_at.")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="Compare every row, and repair the copies.")] = False,
    allow_shrink: Annotated[
        list[str] | None,
        Option(metavar="A,B*", help="Allow these tables to lose more than half of their rows."),
    ] = None,
    allow_new_source: Annotated[
        bool, Option("--allow-new-source", help="Continue copies that were made from another address.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a schema of the warehouse equal a database, deletes included."""
    from podsteps import Connection, warehouse
    from podsteps.local.warehouse import open_warehouse

    database: Connection | str = source
    if "://" not in source:
        if not re.fullmatch(r"[\w.-]+", source):  # It is not shown, since it may hold a password.
            raise PermanentError(
                "SOURCE must be a connection's name, or a URL such as sqlite:///data/shop.db."
            )
        from podsteps.project.connections import get_connection

        database = get_connection(workspace.get_root(), workspace.read_settings(), source)
    patterns = {
        "tables": tables,
        "exclude": exclude,
        "exclude_columns": exclude_columns,
        "allow_shrink": allow_shrink,
    }
    options = {name: ",".join(values) for name, values in patterns.items() if values}
    with use_flag_syntax(), open_warehouse() as url:
        result = warehouse.replicate(
            database,
            schema=schema,
            url=url,
            deletes=deletes,
            verify=verify,
            allow_new_source=allow_new_source,
            **options,
        )
    (print_json if as_json else print)(result)
