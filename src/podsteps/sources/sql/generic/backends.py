"""What differs between families of databases: snapshots, timeouts, schemas and types."""

import math
from decimal import Decimal
from typing import Any, ClassVar

import sqlalchemy as sa

from podsteps.sources.sql.generic import types

SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "sys")


class Backend:
    """A database of which only SQLAlchemy's portable interface is known."""

    type_rules: ClassVar[types.TypeRules] = {}
    reads_all_schemas = True  # False where another schema is another database, or another user's.

    def create_engine(self, url: sa.URL, timeout: float | None) -> sa.Engine:
        return sa.create_engine(url, poolclass=sa.NullPool)

    def begin_snapshot(self, connection: sa.Connection, timeout: float | None) -> str | None:
        """Begin a transaction, read-only if possible. Return None, or else why it is no snapshot."""
        driver_connection: Any = connection.connection.dbapi_connection
        try:
            levels = connection.dialect.get_isolation_level_values(driver_connection)
        except NotImplementedError:
            levels = []
        for level in ("SNAPSHOT", "SERIALIZABLE"):
            if level in (levels or ()):
                connection.execution_options(isolation_level=level)
                return None
        return "its SQLAlchemy dialect offers no snapshot isolation"

    def prepare_cursor(self, cursor: Any) -> None:
        """Configure the driver's `cursor` before it selects rows."""

    def list_schemas(self, inspector: sa.Inspector) -> list[str | None]:
        """Return the schemas of user tables, with None for the default one."""
        names = (
            inspector.get_schema_names() if self.reads_all_schemas and inspector.default_schema_name else []
        )
        ignored_names = (*SYSTEM_SCHEMAS, str(inspector.default_schema_name).lower())
        return [None, *(name for name in names if name.lower() not in ignored_names)]


class PostgresBackend(Backend):
    type_rules = types.POSTGRES_RULES

    def begin_snapshot(self, connection: sa.Connection, timeout: float | None) -> None:
        connection.exec_driver_sql("set transaction isolation level repeatable read, read only")
        connection.exec_driver_sql("set extra_float_digits = 2")
        if timeout:
            connection.exec_driver_sql(f"set statement_timeout = {_to_milliseconds(timeout)}")
        connection.exec_driver_sql("select 1")


class MySQLBackend(Backend):
    type_rules = types.MYSQL_RULES
    reads_all_schemas = False

    def begin_snapshot(self, connection: sa.Connection, timeout: float | None) -> None:
        connection.execution_options(isolation_level="REPEATABLE READ")
        connection.exec_driver_sql("set time_zone = '+00:00'")
        if timeout and getattr(connection.dialect, "is_mariadb", False):
            connection.exec_driver_sql(f"set max_statement_time = {timeout:f}")
        elif timeout:
            connection.exec_driver_sql(f"set max_execution_time = {_to_milliseconds(timeout)}")
        connection.exec_driver_sql("start transaction with consistent snapshot, read only")


class SqliteBackend(Backend):
    reads_all_schemas = False

    def begin_snapshot(self, connection: sa.Connection, timeout: float | None) -> None:
        # The driver begins no transaction for a query.
        for statement in ("pragma query_only = on", "begin", "select count(*) from sqlite_master"):
            connection.exec_driver_sql(statement).close()


class SqlServerBackend(Backend):
    type_rules = types.SQL_SERVER_RULES

    def create_engine(self, url: sa.URL, timeout: float | None) -> sa.Engine:
        if timeout and url.get_driver_name() == "pymssql":
            return sa.create_engine(url, poolclass=sa.NullPool, connect_args={"timeout": math.ceil(timeout)})
        return super().create_engine(url, timeout)

    def begin_snapshot(self, connection: sa.Connection, timeout: float | None) -> str | None:
        driver_connection: Any = connection.connection.dbapi_connection
        if timeout and connection.dialect.driver != "pymssql":
            driver_connection.timeout = math.ceil(timeout)
        query = "select snapshot_isolation_state from sys.databases where name = db_name()"
        if connection.exec_driver_sql(query).scalar() != 1:
            # SERIALIZABLE would block every writer for the whole run.
            return "its option ALLOW_SNAPSHOT_ISOLATION is off"
        connection.rollback()
        return super().begin_snapshot(connection, timeout)


class OracleBackend(Backend):
    type_rules = types.ORACLE_RULES
    reads_all_schemas = False

    def create_engine(self, url: sa.URL, timeout: float | None) -> sa.Engine:
        engine = super().create_engine(url.difference_update_query(["current_schema"]), timeout)

        def configure_connection(driver_connection: Any, _: Any) -> None:
            driver_connection.call_timeout = _to_milliseconds(timeout or 0)
            if "current_schema" in url.query:
                driver_connection.current_schema = url.query["current_schema"]

        # Before SQLAlchemy's own listener, which reads the default schema.
        sa.event.listen(engine, "connect", configure_connection, insert=True)
        return engine

    def begin_snapshot(self, connection: sa.Connection, timeout: float | None) -> None:
        connection.exec_driver_sql("set transaction read only")

    def prepare_cursor(self, cursor: Any) -> None:
        """Fetch a NUMBER as a Decimal, where SQLAlchemy would fetch some as floats. LOBs are left to it."""

        def create_variable(
            cursor: Any, name: str, type_code: Any, size: int, precision: int, scale: int
        ) -> Any:
            if type_code.name != "DB_TYPE_NUMBER":
                return cursor.connection.outputtypehandler(cursor, name, type_code, size, precision, scale)
            return cursor.var(int if precision and scale == 0 else Decimal, arraysize=cursor.arraysize)

        cursor.outputtypehandler = create_variable


BACKENDS: dict[str, type[Backend]] = {
    "postgresql": PostgresBackend,
    "mysql": MySQLBackend,
    "sqlite": SqliteBackend,
    "mssql": SqlServerBackend,
    "oracle": OracleBackend,
}


def select_backend(dialect: type[sa.Dialect]) -> Backend:
    """Return the backend of `dialect`, or of the dialect that it derives from, as CockroachDB's does."""
    names = (getattr(base, "name", "") for base in dialect.__mro__)
    return next((BACKENDS[name] for name in names if name in BACKENDS), Backend)()


def _to_milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
