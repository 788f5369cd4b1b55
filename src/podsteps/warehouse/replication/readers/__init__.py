"""A source table as binary COPY data and as checksums."""

from podsteps.sources.sql.adapter import Adapter, BatchAdapter, TableDefinition
from podsteps.sources.sql.postgres import PostgresAdapter
from podsteps.warehouse.database import Database
from podsteps.warehouse.replication.readers.base import TableReader
from podsteps.warehouse.replication.readers.postgres import PostgresReader


def create_reader(adapter: Adapter, definition: TableDefinition, warehouse: Database) -> TableReader:
    if isinstance(adapter, PostgresAdapter):
        return PostgresReader(adapter, definition, warehouse)
    from podsteps.warehouse.replication.readers.batches import BatchReader  # Imports Arrow.

    assert isinstance(adapter, BatchAdapter)
    return BatchReader(adapter, definition)
