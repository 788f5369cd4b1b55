"""The tables of a source, the snapshot in which they are read, and the types of their copies."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.sql import Identifier

from podsteps.errors import PermanentError, PodstepsError
from podsteps.option_syntax import format_option
from podsteps.schema.database_types import parse_database_type
from podsteps.sources.sql.adapter import SourceColumn, SourceTable, TableDefinition
from podsteps.sources.sql.postgres.session import SETTINGS

MIN_SERVER_VERSION = 14_00_00  # For hash_record_extended.
# As in pg_dump. With `row_security` off, a policy that would hide rows raises an error instead.
SNAPSHOT_SETTINGS = """
    set transaction isolation level repeatable read;
    set local row_security = off; set local timezone = 'UTC'; set local jit = off;
    set local statement_timeout = 0; set local idle_in_transaction_session_timeout = 0;
    set local work_mem = '64MB'
"""
# Without partitions, which are read through their parent, and without the tables of extensions.
TABLES = """
    select relname::text, nspname::text, nspname = 'public', relkind not in ('r', 'p'),
        c.oid, relkind::text, has_table_privilege(c.oid, 'select'),
        has_schema_privilege(n.oid, 'usage') and has_any_column_privilege(c.oid, 'select')
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition
        and nspname !~ '^(pg_|information_schema$)'
        and not exists (
            select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e'
        )
    order by 2, 1
"""
# Each column's type without its domains. Of an array, the type of its elements without theirs.
COLUMNS = """
    with recursive layers as (
        select attrelid, attnum, attname, atttypid as type, atttypmod as size, false as is_array, 0 as depth
        from pg_attribute where attrelid = any(%s::oid[]) and attnum > 0 and not attisdropped
      union all
        select attrelid, attnum, attname, case typtype when 'd' then typbasetype else typelem end,
            case when size = -1 then typtypmod else size end, is_array or typtype <> 'd', depth + 1
        from layers join pg_type on oid = type
        where typtype = 'd' or (typinput = 'array_in'::regproc and not is_array)
    )
    select distinct on (attrelid, attnum) attrelid, attname::text, format_type(type, size),
        typnamespace = 'pg_catalog'::regnamespace, is_array, depth > is_array::int,
        (select array_position(conkey, attnum) from pg_constraint where conrelid = attrelid and contype = 'p')
    from layers join pg_type on oid = type order by attrelid, attnum, depth desc
"""
# Built-in types that the loader never declares, and that a binary COPY preserves.
OTHER_PORTABLE_TYPES = re.compile(r"(money|oid|bpchar|box|numeric\(\d+,-?\d+\))(\[])?")


class Relation(NamedTuple):
    oid: int
    relkind: str
    has_table_privilege: bool  # A role may have privileges on some columns only.
    is_readable: bool


class Catalog:
    def __init__(self, session: psycopg.Connection[Any], name: str) -> None:
        self._session = session
        self._name = name
        self._relations: dict[SourceTable, Relation] = {}

    def list_tables(self) -> list[SourceTable]:
        if self._session.info.server_version < MIN_SERVER_VERSION:
            raise PermanentError(f"Cannot replicate {self._name}: it needs PostgreSQL 14 or later.")
        self._relations = {SourceTable(*row[:4]): Relation(*row[4:]) for row in self._session.execute(TABLES)}
        return list(self._relations)

    def format_table(self, table: SourceTable) -> str:
        """Return `table` for a FROM clause. An inheritance child is a table of its own."""
        prefix = "only " if self._relations[table].relkind == "r" else ""
        return prefix + Identifier(table.schema or "", table.name).as_string()

    def take_snapshot(self, tables: Sequence[SourceTable]) -> None:
        """Lock `tables` first: one that is truncated or rewritten after the snapshot would look empty."""
        if names := [str(table) for table in tables if not self._relations[table].is_readable]:
            raise PermanentError(
                f"The role of {self._name} may not read {', '.join(names)}. Grant it SELECT, and USAGE on "
                f"the schema, or pass {format_option('exclude', names)}."
            )
        statements = [SNAPSHOT_SETTINGS, SETTINGS]
        if self._session.info.server_version >= 17_00_00:
            statements.append("set local transaction_timeout = 0")
        queries = []
        for table in tables:
            relation = self._relations[table]
            if relation.has_table_privilege and relation.relkind in "rpv":
                statements.append(f"lock table {self.format_table(table)} in access share mode")
            else:  # LOCK is refused. A query takes the same lock, just after the snapshot.
                queries.append(f"select from {self.format_table(table)} limit 0")
        self._session.rollback()
        try:
            self._session.execute("; ".join(statements + queries).encode())
        except psycopg.errors.UndefinedTable as error:
            raise PodstepsError(
                f"A table of {self._name} was just dropped: {error.diag.message_primary}."
            ) from None
        self.list_tables()  # Another table may have taken a name while its lock was awaited.

    def describe_tables(self, tables: Sequence[SourceTable]) -> list[TableDefinition]:
        oids = [self._relations[table].oid for table in tables]
        columns: dict[int, list[SourceColumn]] = defaultdict(list)
        keys: dict[int, dict[int, str]] = defaultdict(dict)
        for oid, name, *attributes, key_position in self._session.execute(COLUMNS, [oids]):
            columns[oid].append(_describe_column(name, *attributes))
            if key_position:
                keys[oid][key_position] = name
        return [
            TableDefinition(table, tuple(columns[oid]), tuple(name for _, name in sorted(keys[oid].items())))
            for table, oid in zip(tables, oids, strict=True)
        ]


def _describe_column(
    name: str, element_type: str, is_built_in: bool, is_array: bool, has_domain: bool
) -> SourceColumn:
    """Keep a built-in type. Any other, such as an enum or a composite, becomes its text representation."""
    suffix = "[]" if is_array else ""
    type_name, expression = element_type + suffix, f"t.{Identifier(name).as_string()}"
    if is_built_in and (database_type := parse_database_type(type_name)):
        type_name = str(database_type)
    elif not (is_built_in and OTHER_PORTABLE_TYPES.fullmatch(type_name)):
        return SourceColumn(name, f"text{suffix}", f"{expression}::text{suffix}")
    return SourceColumn(name, type_name, f"{expression}::{type_name}" if has_domain else expression)
