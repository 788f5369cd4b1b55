"""A marker in an Arrow schema's metadata, which says that an empty file was among the table's sources.

An empty file is what a failed download leaves, so the load modes that delete rows refuse it. The marker
lets them refuse it also when a step has read the file and passed the table on.
"""

import pyarrow as pa

EMPTY_FILE_KEY = b"podsteps.empty_file"


def get_empty_file(schema: pa.Schema) -> str | None:
    """Return the name of the empty file that `schema` is marked with, or None."""
    file_name = (schema.metadata or {}).get(EMPTY_FILE_KEY)
    return file_name.decode(errors="replace") if file_name else None


def mark_empty_file(
    target: pa.Schema | pa.Table | pa.RecordBatch, file_name: str | None
) -> pa.Schema | pa.Table | pa.RecordBatch:
    """Return `target` with `file_name` added to its metadata, or unchanged for None."""
    if not file_name:
        return target
    marker = {EMPTY_FILE_KEY: file_name.encode(errors="replace")}
    if isinstance(target, pa.Schema):
        return target.with_metadata((target.metadata or {}) | marker)
    return target.replace_schema_metadata((target.schema.metadata or {}) | marker)
