"""Scanning text with bit masks, which is several times faster than with a pattern.

A mask has one bit for each byte, in 64-bit words with the first byte in the lowest bit.
"""

import numpy as np

from podsteps.schema.arrays import NumpyArray

SLICE_BYTES = 1 << 18  # Small enough for the processor's cache.


def find_standard_rows_end(data: bytes, end: int, separator: str, quote: str) -> int:
    """Return the length of the complete CSV rows in `data[:end]`, which ends with a line end.

    Return 0 unless every quote opens a field, closes one or is doubled, as in RFC 4180.
    """
    quotes = create_mask(data, end, quote)
    line_ends = create_mask(data, end, "\r\n" if b"\r" in data else "\n")
    boundaries = quotes | line_ends | create_mask(data, end, separator)
    quoted = compute_parity(quotes)  # From each opening quote to the byte before the closing one.
    follows_boundary, precedes_boundary = boundaries << 1, boundaries >> 1
    follows_boundary[:1] |= 1
    follows_boundary[1:] |= boundaries[:-1] >> 63
    precedes_boundary[:-1] |= boundaries[1:] << 63
    if (quotes & ~(quoted & follows_boundary | ~quoted & precedes_boundary)).any():
        return 0
    row_ends = line_ends & ~quoted
    for index in np.flatnonzero(row_ends != 0)[-1:].tolist():
        return int(64 * index + int(row_ends[index]).bit_length())
    return 0


def create_mask(data: bytes, end: int, characters: str) -> NumpyArray:
    """Return the mask of the ASCII `characters` in `data[:end]`."""
    codes = np.frombuffer(data, np.uint8, end)
    mask = np.zeros((len(codes) + 63) // 64 * 8, np.uint8)
    for start in range(0, len(codes), SLICE_BYTES):
        for character in characters:
            bits = np.packbits(codes[start : start + SLICE_BYTES] == ord(character), bitorder="little")
            mask[start // 8 :][: len(bits)] |= bits
    return mask.view("<u8")


def compute_parity(mask: NumpyArray) -> NumpyArray:
    """Set each bit that has an odd number of set bits up to and including itself."""
    parity = mask.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        parity ^= parity << shift
    parity[1:] ^= -np.bitwise_xor.accumulate(parity[:-1] >> 63)
    return parity
