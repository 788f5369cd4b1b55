"""Prints and saves a task's output."""

import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from podsteps.cli.display import encode_json, print_json, print_table
from podsteps.cli.formulas import write_escaped_csv
from podsteps.errors import PermanentError
from podsteps.formatting import format_count
from podsteps.protocol import Reference, find_references, get_table_parts, is_reference
from podsteps.runtime import tables
from podsteps.runtime.store import Store


def print_output(value: Any, store: Store, limit: int, as_json: bool) -> None:
    """Print `value`, reading its tables and files from `store`. `limit` caps the rows of a text table."""
    if as_json:
        print_json(_inline_tables(value, store))
    elif parts := get_table_parts(value):
        _print_head(parts, store, limit)
    elif is_reference(value):
        sys.stdout.flush()
        shutil.copyfileobj(store.open(value), sys.stdout.buffer)
    elif any(find_references(value)):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            print(f"== {name}")
            print_output(item, store, limit, as_json)
    else:
        print(value if isinstance(value, str) else msgspec.json.format(encode_json(value)))


def save_output(value: Any, store: Store, target: Path, escape_formulas: bool) -> int:
    """Write `value` to `target` atomically. Return the number of escaped formulas."""
    escaped_count = 0
    temporary_file = target.with_name(f".{target.name}.tmp")
    try:
        if target.suffix.lower() == ".json" and not (is_reference(value) and value["podsteps"] == "file"):
            temporary_file.write_text(f"{encode_json(_inline_tables(value, store))}\n", encoding="utf-8")
        elif parts := get_table_parts(value):
            table = tables.read_table(parts, "RecordBatchReader", store)
            escaped_count = _write_table(table, target.suffix.lower(), temporary_file, escape_formulas)
        elif is_reference(value):
            store.open(value).download(str(temporary_file))
        elif any(find_references(value)):
            raise PermanentError(
                "The task has several outputs. Select one with --key NAME or --index NUMBER."
            )
        else:
            temporary_file.write_text(
                f"{value if isinstance(value, str) else encode_json(value)}\n", encoding="utf-8"
            )
        temporary_file.replace(target)
    except OSError as error:
        raise PermanentError(f"Cannot write {target}: {error.strerror}") from None
    finally:
        temporary_file.unlink(missing_ok=True)
    return escaped_count


def _write_table(table: pa.RecordBatchReader, suffix: str, path: Path, escape_formulas: bool) -> int:
    writers = {".csv": pa.csv.CSVWriter, ".parquet": pq.ParquetWriter}
    if suffix not in writers:
        raise PermanentError("The output is a table. Give --output the extension .csv, .parquet or .json.")
    try:
        if suffix == ".csv" and escape_formulas:
            return write_escaped_csv(table, path)
        with writers[suffix](str(path), table.schema) as writer:
            for batch in table:
                writer.write(batch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise PermanentError(f"Cannot write the table as {suffix}: {error}. Use .parquet.") from None
    return 0


def _print_head(parts: list[Reference], store: Store, limit: int) -> None:
    table = tables.read_table(parts, "RecordBatchReader", store)
    numeric_indexes = [index for index, field in enumerate(table.schema) if _is_numeric(field.type)]
    rows = (list(row.values()) for row in islice(_iterate_rows(table), limit))
    print_table(table.schema.names, rows, numeric_indexes)
    row_count = sum(part["rows"] for part in parts)
    print(f"({f'{limit:,} of ' if limit < row_count else ''}{format_count(row_count, 'row')})")


def _is_numeric(data_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)
    )


def _inline_tables(value: Any, store: Store) -> Any:
    """Return `value` with each table reference replaced by the table's rows."""
    if parts := get_table_parts(value):
        return list(_iterate_rows(tables.read_table(parts, "RecordBatchReader", store)))
    if isinstance(value, dict):
        return {name: _inline_tables(item, store) for name, item in value.items()}
    return [_inline_tables(item, store) for item in value] if isinstance(value, list) else value


def _iterate_rows(table: pa.RecordBatchReader) -> Iterator[dict[str, Any]]:
    return (row for batch in table for row in batch.to_pylist())
