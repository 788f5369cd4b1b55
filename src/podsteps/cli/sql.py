"""`podsteps sql`."""

from typing import Annotated

from typer import Argument

from podsteps.cli.display import AsJson, OnCluster, print_json, print_table
from podsteps.formatting import format_count


def sql(
    query: Annotated[str, Argument(help="One statement, or several that run as one transaction.")],
    cluster: OnCluster = False,
    as_json: AsJson = False,
) -> None:
    """Run SQL in the warehouse, and print the last statement's result."""
    from podsteps.local import queries

    if cluster:
        from podsteps.deploy.access import open_warehouse
    else:
        from podsteps.local.warehouse import open_warehouse
    with open_warehouse() as url, queries.execute_query(url, query) as cursor:
        if as_json:
            print_json(queries.fetch_records(cursor))
        elif names := queries.get_column_names(cursor):
            print_table(names, queries.iterate_text_rows(cursor), queries.get_numeric_indexes(cursor))
            print(f"({format_count(cursor.rowcount, 'row')})")
        else:
            print(cursor.statusmessage or "")
