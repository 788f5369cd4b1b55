"""Reads files into exactly typed columns.

`discovery` finds the files on one of the `filesystems`, `formats` parses each into chunks, and `dataset`
scans every row before it assigns each column a name and a type.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from podsteps.credentials import Connection

if TYPE_CHECKING:
    import pyarrow as pa


def read_file(
    source: str | Path | list[str | Path], *, connection: Connection | None = None, **options: Any
) -> pa.RecordBatchReader:
    """Read files as one Arrow stream, with the column names and types that a load would give them.

    The input is scanned before this function returns, since every row contributes to the types. Skipped
    titles, footers and sheets are reported on standard error. docs/files.md has the rules in full.

    Args:
        source: A path or a glob, which may be an `s3://`, `sftp://`, `gs://`, `az://` or `abfs(s)://` URL;
            an `http(s)://` URL; or a list of these. A file may be gzipped, and `export.zip#orders.csv`
            selects members of a zip archive.
        connection: The credentials for the URLs in `source`, which must be on its server.
        **options: Any of the following. None is the same as omitting the option.
            types: Declared types by column, such as `{"zip": "text"}`.
            format: "csv", "tsv", "json", "jsonl", "parquet", "xlsx", "xls" or "ods". The default
                depends on the file extension.
            encoding: The name of a Python codec. The default is UTF-8.
            separator: The CSV separator. By default it is detected.
            quote: The CSV quote character, `"` by default, or `'`. An empty string disables quoting.
            escape: The CSV escape character. By default there is none.
            short_rows: "pad" reads the omitted last fields of a CSV row as null.
            header_line: The line number of the header, or 0 for no header. By default it is detected.
            totals: "drop" or "keep", for trailing rows that look like totals or a footer.
            sheet: The name of a workbook's sheet. The default is the only sheet with data.
            at: The path of the records inside a JSON document, such as "data.items".
            null: An additional null marker, or a list of them.
            decimal: The decimal mark, "." or ",", for numbers that are ambiguous.
            date_order: "dmy" or "mdy", for dates that are ambiguous.
            first_year: The earliest year that a two-digit year can mean.
            time_zone: The IANA time zone of `timestamptz` values that have no UTC offset.

    Returns:
        A stream that can be consumed once: iterate over its batches, or call `read_all()` for a table.

    Raises:
        NotFoundError: No file matches `source`. This is a `PermanentError`.
        PermanentError: An option is invalid, access is denied, a host key is not trusted, the input is
            malformed or ambiguous, or a value does not fit its declared type. The last may be raised only
            as the stream is consumed.
        PodstepsError: A transient failure, such as a network error or a full temporary directory.
    """
    from podsteps.sources.files.options import ReadOptions
    from podsteps.sources.files.reader import open_reader

    return open_reader(source, ReadOptions.from_mapping(options), connection)
