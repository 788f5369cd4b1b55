"""What is stored about each copy, in `podsteps.replicas`. It commits with the rows."""

import msgspec

from podsteps.sources.sql.adapter import SourceTable
from podsteps.warehouse import ledger
from podsteps.warehouse.catalog import LEDGER_SCHEMA, Table
from podsteps.warehouse.database import Database
from podsteps.warehouse.replication.checksums import Checksums
from podsteps.warehouse.replication.options import Deletes

STATE_TABLE = Table(LEDGER_SCHEMA, "replicas")
CREATE_TABLE = """
    create table podsteps.replicas (
        relation regclass primary key, state jsonb not null, checksums bytea not null
    );
    alter table podsteps.replicas alter checksums set storage external
"""
DELETE_DROPPED = """
    delete from podsteps.replicas where relation in (
        select relation from podsteps.replicas where not exists (select from pg_class where oid = relation)
        for update skip locked
    )
"""
# A copy that was renamed has become the user's own table.
STATES = """
    select relname::text, state::text from podsteps.replicas
    join pg_class c on c.oid = relation join pg_namespace n on n.oid = relnamespace
    where nspname = %s and state ->> 'copy' = nspname || '.' || relname
"""


class Source(msgspec.Struct, frozen=True):
    location: str
    connection: str | None

    def is_same_as(self, other: Source) -> bool:
        """A connection keeps its name when its database moves, and a URL may name a connection's database."""
        return self.location == other.location or bool(
            self.connection and self.connection == other.connection
        )


class CopyState(msgspec.Struct):
    """Its attributes, and those of its fields, are the keys of the stored JSON, and must never change."""

    copy: str
    source: Source
    source_table: SourceTable
    columns: dict[str, str] = {}  # The copy's column for each source column, also for those that vanished.
    excluded: list[str] = []  # The source columns that `exclude_columns` has matched.
    deletes: Deletes = "remove"
    # The structure of the source and of the copy, for which the checksums are valid.
    signature: str = ""
    shift: int = 0


def ensure_table(database: Database) -> None:
    ledger.ensure_feature_table(database, STATE_TABLE, CREATE_TABLE)
    database.execute(DELETE_DROPPED)


def read_states(database: Database, schema: str) -> dict[Table, CopyState]:
    return {
        Table(schema, name): msgspec.json.decode(text, type=CopyState)
        for name, text in database.execute(STATES, schema)
    }


def read_checksums(database: Database, oid: int | None, state: CopyState) -> Checksums:
    data = database.fetch_value("select checksums from podsteps.replicas where relation = %s::oid", oid)
    return Checksums.from_bytes(state.shift, data)


def write_state(database: Database, oid: int | None, state: CopyState, checksums: Checksums) -> None:
    data = checksums.to_bytes()
    text = msgspec.json.encode(msgspec.structs.replace(state, shift=checksums.shift)).decode()
    database.execute(
        "insert into podsteps.replicas values (%s::oid, %s::jsonb, %b) on conflict (relation) "
        "do update set state = excluded.state, checksums = excluded.checksums",
        oid,
        text,
        data,
    )
