"""Table names, and queries of PostgreSQL's system catalog."""

import re

import msgspec

from podsteps.errors import PermanentError
from podsteps.schema.names import MAX_NAME_BYTES
from podsteps.warehouse.database import Database, quote_identifier

LEDGER_SCHEMA = "podsteps"
IDENTIFIER = r'("[^"\0]+"|[^".\0][^.\0]*)'
TYPE_ALIASES = {
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
    "time without time zone": "time",
}
# Each schema of the search path, and whether it has a relation of the given name.
SEARCH_PATH = """
    select name::text, exists (
        select from pg_class join pg_namespace n on n.oid = relnamespace where nspname = name and relname = %s
    )
    from unnest(current_schemas(false)) with ordinality as path (name, position) order by position
"""
COLUMNS = """
    with recursive layers as (
        select attnum, atttypid as type, atttypmod as size from pg_attribute
        where attrelid = %s and attnum > 0 and not attisdropped
      union all
        select attnum, typbasetype, greatest(size, typtypmod)
        from layers join pg_type on oid = type where typtype = 'd'
    )
    select attname::text, format_type(atttypid, atttypmod), format_type(type, -1), size >= 0,
           attidentity <> '' or attgenerated <> ''
               or coalesce(pg_get_expr(adbin, adrelid) like 'nextval(%%', false),
           case when attgenerated = '' then pg_get_expr(adbin, adrelid) end, attgenerated <> ''
    from layers join pg_type on pg_type.oid = type and typtype <> 'd'
    join pg_attribute using (attnum)
    left join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
    where attrelid = %s order by attnum
"""


class Table(msgspec.Struct, frozen=True, order=True):
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return quote_identifier(self.schema, self.name)


class TableColumn(msgspec.Struct, frozen=True):
    type: str  # The declared type.
    base_type: str  # The type without its domain and its size modifier.
    has_size: bool
    is_automatic: bool  # An identity, serial or generated column.
    default: str | None  # A SQL expression.
    is_generated: bool

    @property
    def is_text(self) -> bool:
        return self.base_type in ("text", "character varying", "bpchar")


def resolve_table(database: Database, text: str) -> Table:
    """Parse `text` as SQL does: fold it to lower case unless it is quoted, and apply the search path."""
    if not (match := re.fullmatch(rf"(?:{IDENTIFIER}\.)?{IDENTIFIER}", text.strip())):
        raise PermanentError(f"{text!r} is not a valid table name. Use NAME or SCHEMA.NAME.")
    schema, name = (part[1:-1] if part.startswith('"') else part.lower() for part in match.groups(""))
    if max(len(schema.encode()), len(name.encode())) > MAX_NAME_BYTES:
        raise PermanentError(f"The table name {text} exceeds PostgreSQL's limit of {MAX_NAME_BYTES} bytes.")
    if schema:
        return Table(schema, name)
    search_path = database.execute(SEARCH_PATH, name).fetchall()
    # For a role named podsteps, the ledger's schema is first on the search path.
    default = next((schema for schema, _ in search_path if schema != LEDGER_SCHEMA), "public")
    return Table(next((schema for schema, has_relation in search_path if has_relation), default), name)


def find_table_oid(database: Database, table: Table) -> int | None:
    """Return the oid of `table`, or None. `to_regclass` could use a cache that predates a lock wait."""
    row = database.execute(
        "select c.oid, relkind in ('r', 'p') from pg_class c join pg_namespace n on n.oid = relnamespace "
        "where nspname = %s and relname = %s",
        table.schema,
        table.name,
    ).fetchone()
    if row and not row[1]:
        raise PermanentError(f"{table} is a view or some other object, not a table.")
    return row[0] if row else None


def read_columns(database: Database, oid: int | None) -> dict[str, TableColumn]:
    return {
        name: TableColumn(TYPE_ALIASES.get(declared, declared), TYPE_ALIASES.get(base, base), *attributes)
        for name, declared, base, *attributes in (database.execute(COLUMNS, oid, oid) if oid else ())
    }


def ensure_schema(database: Database, schema: str) -> None:
    query = "select true from pg_namespace where nspname = %s"
    if not database.fetch_value(query, schema):
        database.acquire_advisory_lock(f"schema {schema}")
        if not database.fetch_value(query, schema):
            database.execute(f"create schema {quote_identifier(schema)}")
