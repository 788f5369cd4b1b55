"""Output formatting and parameters that several commands share."""

from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Any

from typer import Argument, Option

from podsteps.project import workspace

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
OnCluster = Annotated[bool, Option("--cluster", help="Read from the kind cluster.")]
DagId = Annotated[str, Argument(help="The id in `podsteps list`.", autocompletion=workspace.list_dag_ids)]


def print_table(
    names: Sequence[str], rows: Iterable[Sequence[Any]], numeric_indexes: Collection[int] = ()
) -> None:
    """Print `rows` unformatted, with None as an empty cell. Right-align the columns at `numeric_indexes`."""
    from tabulate import tabulate

    cells = [["" if value is None else str(value) for value in row] for row in rows]
    alignment = ["right" if index in numeric_indexes else "left" for index in range(len(names))]
    print(tabulate(cells, names, disable_numparse=True, colalign=alignment if cells else None))


def print_json(value: Any) -> None:
    print(encode_json(value))


def encode_json(value: Any) -> str:
    """Return `value` as JSON. Decimals become strings, so that no parser rounds them."""
    import msgspec

    return msgspec.json.encode(value, enc_hook=str).decode()
