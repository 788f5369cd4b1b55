"""The source databases, their random changes, and the comparison of a copy with them."""

import random
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import psycopg

from benchmarks.load.comparison import format_columns
from benchmarks.load.inputs import Input
from podsteps.testing.database import Database
from podsteps.testing.mariadb import MySQLDatabase

# After `id`, the columns of the load benchmark's order lines.
TYPES = {
    "customer_id": "integer",
    "stock_code": "varchar(20)",
    "description": "text",
    "quantity": "integer",
    "unit_price": "numeric(10,2)",
    "weight": "double precision",
    "ordered_at": "timestamp",
    "is_gift": "boolean",
    "country": "varchar(40)",
}
COLUMNS = format_columns(TYPES)
CHANGED_SHARE = 0.001


@dataclass
class Source:
    """A PostgreSQL database. For MariaDB it is the reference, and receives the same changes."""

    postgres: Database
    mysql: MySQLDatabase | None
    tables: list[str]
    row_count: int
    key_type: str

    @property
    def is_mysql(self) -> bool:
        return self.mysql is not None

    @property
    def url(self) -> str:
        return (self.mysql or self.postgres).url

    def fill_tables(self) -> None:
        path = Input("orders", self.row_count, "parquet").prepare_file()
        podsteps = Path(sys.executable).with_name("podsteps")
        environment = {"PODSTEPS_WAREHOUSE_URL": self.postgres.url}
        subprocess.run(
            [podsteps, "load", path, "input.t"], env=environment, cwd="/", check=True, capture_output=True
        )
        self.postgres.query("drop schema podsteps cascade")  # It is first on this role's search path.
        for table in self.tables:
            self.postgres.query(
                f"create table {table} (id {self.key_type}, {COLUMNS}); "
                f"insert into {table} select {self._format_key('id')}, {', '.join(TYPES)} from input.t; "
                f"alter table {table} add primary key (id)"
            )
            if self.mysql:
                self._copy_to_mysql(self.mysql, table)
        self.postgres.query("drop schema input cascade")
        self.postgres.query("vacuum (freeze, analyze)")

    def change_rows(self, generator: random.Random) -> None:
        """Change 0.1% of the first table: half by updates, and a quarter each by deletes and inserts."""
        numbers = generator.sample(range(1, self.row_count + 1), max(4, int(self.row_count * CHANGED_SHARE)))
        updated, deleted, copied = (
            ", ".join(map(self._format_key, map(str, part)))
            for part in (numbers[::2], numbers[1::4], numbers[3::4])
        )
        table, new_key = self.tables[0], self._format_key(f"id || '{generator.random()}'")
        if self.key_type == "bigint":
            [(max_key,)] = self.postgres.query(f"select max(id) from {table}")
            new_key = f"{max_key} + row_number() over (order by id)"
        for database in filter(None, (self.postgres, self.mysql)):
            database.query(
                f"update {table} set unit_price = -unit_price where id in ({updated}); "
                f"insert into {table} select {new_key}, {', '.join(TYPES)} from {table} "
                f"where id in ({copied}); delete from {table} where id in ({deleted})"
            )

    def is_equal_to_copy(self, url: str) -> bool:
        return all(
            self._compute_digest(self.postgres.url, table) == self._compute_digest(url, f"raw.{table}")
            for table in self.tables
        )

    def _format_key(self, number: str) -> str:
        return number if self.key_type == "bigint" else f"md5(({number})::text)::uuid"

    def _copy_to_mysql(self, mysql: MySQLDatabase, table: str) -> None:
        selection = ", ".join(["id", *TYPES]).replace("is_gift", "is_gift::integer")
        with NamedTemporaryFile() as file:
            statement = f"copy (select {selection} from {table} order by id) to stdout"
            subprocess.run(["psql", "-X", self.postgres.url, "-c", statement], stdout=file, check=True)
            mysql.query(
                f"create table {table} (id bigint primary key, {COLUMNS.replace('timestamp', 'datetime')}); "
                f"load data infile '{file.name}' into table {table} character set utf8mb4"
            )

    @staticmethod
    def _compute_digest(url: str, table: str) -> object:
        """Hash every value's text. A number may have more trailing zeros, and a boolean may be 0 or 1."""
        expressions = {
            "unit_price": "trim_scale(unit_price::numeric)",
            "is_gift": "is_gift::integer",
            "ordered_at": "ordered_at::timestamp",
        }
        row = ", ".join(expressions.get(name, name) for name in ("id", *TYPES))
        with psycopg.connect(url, options="-c timezone=UTC") as connection:
            return connection.execute(
                f"select count(*), sum(hashtextextended(row({row})::text, 0)) from {table}"
            ).fetchone()
