"""The arguments of one table's load."""

from typing import Any

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.warehouse.options import Options


class Load:
    """The input, table and options of one load, for `load_all`.

    Args:
        data: A path, glob or URL, an Arrow table or stream, a DataFrame, or a list of those.
        table: `NAME` or `SCHEMA.NAME`, folded to lower case unless it is in double quotes.
        connection: The credentials for an S3, SFTP or other file system URL in `data`.
        **options: Any fields of `Options`, such as `mode` and `key`. One that is None has its default.

    Raises:
        PermanentError: An option is unknown, has an invalid value, or does not apply to `mode`; or
            `connection` is not a `Connection`.
    """

    def __init__(
        self, data: Any, table: str, *, connection: Connection | None = None, **options: Any
    ) -> None:
        if not isinstance(connection, Connection | None):
            raise PermanentError(
                f"`connection` must be a podsteps.Connection, not {type(connection).__name__}. "
                "Only a DAG and the command take a connection's name."
            )
        self.data = data
        self.table = table
        self.connection = connection
        self.options = Options.from_mapping(options)
