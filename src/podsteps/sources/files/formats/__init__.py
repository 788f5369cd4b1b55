"""One module per file format. Each parses a file into chunks of values, with the line number of every row."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.option_syntax import format_option
from podsteps.sources.dataframes import from_pandas
from podsteps.sources.files.chunks import Chunk, InvalidInputError, JsonColumnPredicate, Part
from podsteps.sources.files.discovery import File, find_files, redact_source
from podsteps.sources.files.formats import tables
from podsteps.sources.files.formats.repeated_headers import drop_repeated_headers
from podsteps.sources.files.options import ReadOptions

MODULES_BY_EXTENSION = {
    **dict.fromkeys(("csv", "tsv", "tab", "psv", "txt"), "delimited"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "records"),
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("xlsx", "xlsm", "xls", "ods"), "workbook"),
}


def iter_parts(
    data: Any, options: ReadOptions, is_json_column: JsonColumnPredicate, connection: Connection | None = None
) -> Iterator[Part]:
    """Find the files of `data` now, but yield parts lazily, so that only one archive is open at a time."""
    groups: list[Iterable[Part]] = []
    items = list_inputs(data)
    for number, item in enumerate(items, 1):
        if isinstance(item, str | os.PathLike):
            files = find_files(item, connection)
            groups.append(iter_file_parts(files, options, is_json_column))
        else:
            name = f"table {number} of the input" if len(items) > 1 else "the input"
            _reject_at_option(name, options)
            groups.append(_iter_table_part(name, _convert_to_arrow(item), is_json_column))
    return chain.from_iterable(groups)


def iter_file_parts(
    files: Iterable[File], options: ReadOptions, is_json_column: JsonColumnPredicate
) -> Iterator[Part]:
    """Yield a part for each of `files`, or for each selected member of an archive."""
    for file in files:
        if file.is_zip:
            yield from _iter_archive_parts(file, options, is_json_column)
        else:
            yield _create_file_part(file, options, is_json_column)


def describe_source(data: Any) -> str:
    """Return the description of `data` that the ledger stores as the source."""
    names = [
        redact_source(item) if isinstance(item, str | os.PathLike) else "a table"
        for item in list_inputs(data)
    ]
    return ", ".join(names[:3] or ["an empty list"]) + (f" and {len(names) - 3} more" if names[3:] else "")


def list_inputs(data: Any) -> list[Any]:
    return list(data) if isinstance(data, list | tuple) else [data]


def _convert_to_arrow(item: Any) -> pa.Table | pa.RecordBatchReader:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(item, pandas.DataFrame):
        return from_pandas(item)
    if isinstance(item, pa.Table | pa.RecordBatchReader):
        return item
    if hasattr(item, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(item)
    hint = " Annotate its step `-> Records`, or call to_table." if isinstance(item, dict) else ""
    raise PermanentError(
        f"Cannot load a {type(item).__name__}: expected a file, an Arrow table or a DataFrame.{hint}"
    )


def _iter_table_part(
    name: str, data: pa.Table | pa.RecordBatchReader, is_json_column: JsonColumnPredicate
) -> Iterator[Part]:
    """Create the part lazily, so that a load that fails before it reaches a reader leaves it unread."""
    yield tables.create_part(name, data, is_json_column)


def _iter_archive_parts(
    file: File, options: ReadOptions, is_json_column: JsonColumnPredicate
) -> Iterator[Part]:
    from podsteps.sources.files.archives import iter_members

    return (_create_file_part(member, options, is_json_column) for member in iter_members(file))


def _reject_at_option(name: str, options: ReadOptions) -> None:
    if options.at:
        raise PermanentError(
            f"{name}: {format_option('at', options.at)} applies only to JSON and JSON Lines."
        )


def _create_file_part(file: File, options: ReadOptions, is_json_column: JsonColumnPredicate) -> Part:
    module_name = MODULES_BY_EXTENSION.get(options.format or file.suffix)
    if not module_name:
        raise PermanentError(
            f"{file.name}: the format cannot be inferred from the file extension. "
            f"Set {format_option('format')} to csv, tsv, json, jsonl, parquet, xlsx, xls or ods."
        )
    if module_name != "records":
        _reject_at_option(file.name, options)
    module = import_module(f"{__name__}.{module_name}")

    def read_chunks(*field_name: str) -> Iterator[Chunk]:
        try:
            chunks = module.read_chunks(file, options, is_json_column, *field_name)
            if module_name in ("delimited", "workbook"):
                chunks = drop_repeated_headers(chunks, options)
            yield from chunks
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InvalidInputError(f"the gzip data is corrupt or truncated ({error}).") from None

    if module_name != "parquet":
        return Part(file.name, read_chunks)
    return Part(file.name, read_chunks, "row", is_rereadable=file.is_local, read_field=read_chunks)
