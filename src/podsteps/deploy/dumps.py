"""Dumps a PostgreSQL server's databases to a directory, and restores either all of them or none."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from podsteps.errors import PermanentError

ROLES_FILE = "roles.sql"
PREVIOUS_DATABASE_NAME = "{}_before_restore"
# In a dump, the ledger refers to a dropped table by its OID, which another server may assign to a new table.
UNLINK_DROPPED_TABLES = """
    do $$ begin if to_regclass('podsteps.ledger_memory') is not null then
        delete from podsteps.ledger_memory where relation not in (select oid from pg_class);
        update podsteps.ledger set relation = null where relation not in (select oid from pg_class);
    end if; end $$
"""


@dataclass
class Server:
    # Runs a PostgreSQL client program as the superuser. It takes `stdin` and `stdout`, as `kubectl.run` does.
    run_program: Callable[..., str]
    databases: Sequence[str]

    def run_sql(self, database: str, script: str) -> list[str]:
        """Run `script` in `database` with psql, and return the output lines."""
        options = ("--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1")
        return self.run_program("psql", *options, f"--dbname={database}", stdin=script.encode()).splitlines()

    def list_dump_files(self) -> list[str]:
        return [ROLES_FILE, *(f"{name}.dump" for name in self.databases)]

    def dump(self, directory: Path) -> None:
        (directory / ROLES_FILE).write_text(self.run_program("pg_dumpall", "--roles-only"), encoding="utf-8")
        for name in self.databases:
            self.run_sql(name, UNLINK_DROPPED_TABLES)
            with (directory / f"{name}.dump").open("wb") as file:
                self.run_program("pg_dump", "--format=custom", name, stdout=file)
                os.fsync(file.fileno())
            with (directory / f"{name}.dump").open("rb") as file:
                self.run_program("pg_restore", "--file=/dev/null", stdin=file)  # Fails if it is truncated.

    @contextmanager
    def restore(self, directory: Path) -> Iterator[None]:
        """Restore the dumps in `directory`, and roll back if that or the block fails.

        The existing databases are renamed, and are dropped only after the block.
        """
        previous_names = {name: PREVIOUS_DATABASE_NAME.format(name) for name in self.databases}
        if leftovers := sorted(
            set(previous_names.values()) & set(self.run_sql("postgres", "select datname from pg_database"))
        ):
            raise PermanentError(
                f"A restore was interrupted, and the previous data is in {' and '.join(leftovers)}. "
                "Rename or drop those databases first."
            )
        self._add_roles((directory / ROLES_FILE).read_text(encoding="utf-8"))
        self._rename_databases(previous_names)
        try:
            for name in self.databases:
                with (directory / f"{name}.dump").open("rb") as file:
                    self.run_program(
                        "pg_restore", "--create", "--exit-on-error", "--dbname=postgres", stdin=file
                    )
                self.run_sql(name, "analyze")
            yield
        except BaseException:
            self._drop_databases(*previous_names)
            self._rename_databases({previous: name for name, previous in previous_names.items()})
            raise
        self._drop_databases(*previous_names.values())

    def _add_roles(self, script: str) -> None:
        """Create the missing roles. Existing ones keep their passwords, which the cluster's Secrets hold."""
        existing_roles = self.run_sql("postgres", "select quote_ident(rolname) from pg_roles")
        skipped_prefixes = tuple(
            prefix
            for role in existing_roles
            for prefix in (f"CREATE ROLE {role};", f"ALTER ROLE {role} WITH ")
        )
        self.run_sql(
            "postgres",
            "\n".join(line for line in script.split("\n") if not line.startswith(skipped_prefixes)),
        )

    def _rename_databases(self, names: dict[str, str]) -> None:
        # Renaming takes a lock that blocks new sessions, and waits five seconds for existing ones to end.
        renames = (
            f"select pg_terminate_backend(pid) from pg_stat_activity where datname = '{old}';"
            f'alter database "{old}" rename to "{new}";'
            for old, new in names.items()
        )
        self.run_sql("postgres", f"begin; {' '.join(renames)} commit")

    def _drop_databases(self, *names: str) -> None:
        self.run_sql("postgres", "".join(f'drop database if exists "{name}" with (force);' for name in names))
