"""Detecting that a table was emptied outside the loader, so that a rerun can append its rows again."""

from podsteps.warehouse import ledger
from podsteps.warehouse.target import Target

# PostgreSQL keeps no record of TRUNCATE. It gives the table new storage, as VACUUM FULL and ALTER TYPE do.
# But VACUUM FULL keeps the rows' older transaction ids, and ALTER TYPE changes a column with the storage.
NEW_STORAGE = """
    select c.oid::regclass::text, age(c.xmin) from pg_class c
    where c.oid in (select %s::oid union select relid from pg_partition_tree(%s::oid))
        and relkind = 'r' and relfilenode <> c.oid
        and age(c.xmin) < (select age(xmin) from podsteps.ledger where id = %s)
        and not exists (select from pg_attribute a where attrelid = c.oid and a.xmin = c.xmin)
"""


def detect_truncation(target: Target) -> None:
    """Record in the table state that `target` was emptied or truncated after its last load."""
    database = target.database
    if not (last_id := ledger.get_last_id(database, target.oid)):
        return
    if target.is_fully_readable:
        candidates = database.execute(NEW_STORAGE, target.oid, target.oid, last_id).fetchall()
        is_truncated = not target.has_rows() or any(
            not database.fetch_value(f"select exists (select from {name} where age(xmin) > {storage_age})")
            for name, storage_age in candidates
        )
    else:
        is_truncated = database.fetch_value(
            "select relkind = 'r' and pg_relation_size(oid) = 0 from pg_class where oid = %s", target.oid
        )
    if is_truncated:
        target.state.truncated_after_id = last_id
