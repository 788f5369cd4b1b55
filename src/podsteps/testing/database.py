"""A test's database on the private PostgreSQL server."""

from typing import Any

from podsteps.credentials import Connection


class Database:
    """A PostgreSQL database.

    Attributes:
        url: Its libpq URL.
        connection: The argument for a step's `Connection` parameter.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        self.connection = Connection("postgres", url)

    def query(self, statement: Any, parameters: Any = None) -> Any:
        """Execute SQL in a new session, with autocommit.

        Args:
            statement: The SQL, as a string or a `psycopg.sql` object.
            parameters: The values of its `%s` or `%(name)s` placeholders.

        Returns:
            The rows as a list of tuples, or None if `statement` has no result set.

        Raises:
            psycopg.Error: The server rejected `statement`.
        """
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as session:
            cursor = session.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None
