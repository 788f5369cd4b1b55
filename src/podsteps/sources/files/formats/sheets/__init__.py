"""Workbook formats. Each lists its sheets, and reads one as a grid that omits large empty areas."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, PasswordError

from podsteps.option_syntax import format_option
from podsteps.sources.files.chunks import InvalidInputError
from podsteps.sources.files.formats.sheets import ods, xls, xlsx
from podsteps.sources.files.formats.sheets.compound_file import SIGNATURE
from podsteps.sources.files.formats.sheets.selection import select_sheet
from podsteps.sources.files.formats.sheets.sheet import Sheet

PARSE_ERRORS = (
    *(CalamineError, BadZipFile, ParseError, zlib.error, struct.error),
    *(LookupError, ValueError, EOFError, OverflowError, NotImplementedError),
)


def read_sheet(stream: IO[bytes], name: str | None) -> tuple[Sheet | None, tuple[str, ...]]:
    """Return the sheet called `name`, or else the only one with data, and notes on the sheets skipped."""
    # Detect the format by content, since exports often have the extension .xls regardless of format.
    signature = stream.read(len(SIGNATURE))
    stream.seek(0)
    if not signature:
        # Not an `EmptyFileError`: even a workbook without rows has content, so its export has failed.
        raise InvalidInputError("the file is empty, so it is not a workbook. Export it again.")
    with _translate_errors():
        if signature == SIGNATURE:
            return select_sheet(xls.list_sheets(stream), name)
        if not signature.startswith(b"PK"):
            raise InvalidInputError(
                "this is not an xlsx, xls or ods workbook. "
                f"For delimited text, set {format_option('format', 'csv')}."
            )
        with ZipFile(stream) as archive:
            if ods.CONTENT_PART in archive.namelist():
                return select_sheet(ods.list_sheets(archive), name)
            return select_sheet(xlsx.list_sheets(stream, archive), name)


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except PasswordError:
        raise InvalidInputError("the workbook is encrypted. Save it without a password.") from None
    except BaseException as error:
        # calamine panics on some corrupt files, and PyO3 does not export the class of that exception.
        if not isinstance(error, PARSE_ERRORS) and type(error).__name__ != "PanicException":
            raise
        raise InvalidInputError(f"this is not a valid xlsx, xls or ods workbook: {error}") from None
