"""Decodes a file's bytes to text."""

import codecs
from collections.abc import Generator
from contextlib import closing

import numpy as np
import pyarrow as pa
import webencodings  # type: ignore[import-untyped]

from podsteps.option_syntax import format_option
from podsteps.schema.arrays import split_buffer
from podsteps.sources.files.chunks import CHUNK_BYTES, EmptyFileError, InvalidInputError
from podsteps.sources.files.discovery import File
from podsteps.sources.files.formats.byte_masks import create_mask


def format_encoding_hint() -> str:
    return f"Set {format_option('encoding')} to the file's encoding, such as cp1252 or utf-16le."


def iter_text_blocks(file: File, encoding: str | None) -> Generator[str]:
    """Yield the blocks of `iter_utf8_blocks` as strings."""
    with closing(iter_utf8_blocks(file, encoding)) as blocks:
        yield from map(bytes.decode, blocks)


def iter_utf8_blocks(file: File, encoding: str | None) -> Generator[bytes]:
    """Yield the file's text in blocks of UTF-8. A byte order mark overrides `encoding`, and is removed."""
    decoder = _create_decoder(encoding or "utf-8")
    line, is_blank, is_aligned_utf8 = 1, True, False
    with file.open() as stream:
        while True:
            block = data = stream.read(CHUNK_BYTES)
            # Decoding and encoding again would be a fifth of the time that it takes to parse CSV.
            if is_blank or not (is_aligned_utf8 and _is_valid_utf8(data)):
                try:
                    text = decoder.decode(data, final=not data)
                    text = text.removeprefix("\ufeff") if is_blank else text
                    block = text.encode()
                except UnicodeError as error:
                    line += data.count(b"\n", 0, getattr(error, "start", 0))
                    name = getattr(error, "encoding", "").replace("charmap", "") or encoding
                    raise InvalidInputError(
                        f"the file is not {name} text. {format_encoding_hint()}", line
                    ) from None
                is_blank = is_blank and (not text or text.isspace())
                codec_name = getattr(getattr(decoder, "encoding", None), "name", "")
                is_aligned_utf8 = codec_name == "utf-8" and data[-1:].isascii()
            if block:
                yield block
            if not data:
                break
            line += int(np.bitwise_count(create_mask(data, len(data), "\n")).sum())
    if is_blank:
        raise EmptyFileError


def _is_valid_utf8(data: bytes) -> bool:
    try:
        split_buffer(data, np.array([0, len(data)])).cast(pa.string())
    except pa.ArrowInvalid:
        return False
    return True


def _create_decoder(encoding: str) -> webencodings.IncrementalDecoder | codecs.IncrementalDecoder:
    """Look up `encoding` among Python's codecs, since the WHATWG labels lack many and redefine some."""
    try:
        b" ".decode(encoding, "ignore")  # Raises for codecs such as rot13, which are not text encodings.
        codec = codecs.lookup(encoding)
    except LookupError, UnicodeError:
        raise InvalidInputError(f"there is no encoding {encoding!r}. {format_encoding_hint()}") from None
    if codec.name.startswith("utf-32"):  # webencodings would mistake its BOM for that of UTF-16.
        return codec.incrementaldecoder()
    return webencodings.IncrementalDecoder(webencodings.Encoding(codec.name, codec), errors="strict")
