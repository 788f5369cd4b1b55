"""The table that a load writes to."""

from podsteps.errors import PermanentError
from podsteps.warehouse.catalog import Table, find_table_oid, read_columns
from podsteps.warehouse.database import Database
from podsteps.warehouse.table_state import TableState, read_table_state

VALIDITY_COLUMNS = {"valid_from": "timestamptz not null", "valid_to": "timestamptz"}
PRIVILEGES = """
    select pg_has_role(relowner, 'usage'), row_security_active(oid), has_table_privilege(oid, 'select')
    from pg_class where oid = %s
"""


class Target:
    def __init__(self, database: Database, table: Table) -> None:
        self.database = database
        self.table = table
        self.sql = table.sql
        self.refresh_columns()
        self.is_new = self.oid is None
        self.original_columns = set(self.columns)  # Before the schema change.
        self.state = read_table_state(database, self.oid) if self.oid else TableState()
        privileges = (self.oid and database.execute(PRIVILEGES, self.oid).fetchone()) or (True, False, True)
        self.is_owned: bool = privileges[0]
        self.has_row_security: bool = privileges[1]
        self.is_fully_readable: bool = privileges[2] and not self.has_row_security

    def refresh_columns(self) -> None:
        self.oid = find_table_oid(self.database, self.table)
        self.columns = read_columns(self.database, self.oid)

    @property
    def is_created_by_loader(self) -> bool:
        """The loader may add columns to any table, but it typed the first column only if it created it."""
        return next(iter(self.columns), None) in self.state.inferred_types | self.state.declared_types

    def has_rows(self, condition: str = "true") -> bool:
        return bool(
            self.oid
            and self.database.fetch_value(f"select exists (select from {self.sql} where {condition})")
        )

    def count_rows(self, condition: str = "true") -> int:
        count: int = self.database.fetch_value(f"select count(*) from {self.sql} t where {condition}")
        return count

    def check_policy(self, action: str, changed_count: int, expected_count: int) -> None:
        """Raise PermanentError if row-level security silently skipped visible rows in `action`."""
        if changed_count < expected_count:
            raise PermanentError(
                f"Row-level security lets this role {action} only {changed_count:,} of the "
                f"{expected_count:,} rows of {self.table} that the load must {action}."
            )
