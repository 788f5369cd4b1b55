"""Access to one stream of a compound file (MS-CFB), which is the container of an xls workbook."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
MINI_SECTOR_BYTES = 64
MINI_STREAM_CUTOFF = 4096
MAX_SECTOR_ID = 0xFFFFFFFA  # Higher ids mark free sectors and the end of a chain.
DIRECTORY_ENTRY = struct.Struct("<64sH50xII4x")  # Name, its length in bytes, first sector, stream size.


class CompoundFile:
    """Views the file as units of the mini sector size, so that every stream is a list of unit indexes."""

    def __init__(self, content: bytes) -> None:
        self._size = len(content)
        padded = bytearray(content + bytes(-len(content) % MINI_STREAM_CUTOFF))
        self._units = np.frombuffer(padded, np.uint8).reshape(-1, MINI_SECTOR_BYTES)
        [sector_shift] = struct.unpack_from("<H", content, 30)
        if sector_shift not in (9, 12):
            raise ValueError("the sector size is not valid")
        self._units_per_sector = (1 << sector_shift) // MINI_SECTOR_BYTES
        directory_start, self._mini_table_start, next_sector = struct.unpack_from("<I8xI4xI", content, 48)
        table_sectors = list(struct.unpack_from("<109I", content, 76))
        while next_sector <= MAX_SECTOR_ID and len(table_sectors) < len(self._units):
            *sectors, next_sector = self._read_integers(self._locate_sectors([next_sector]))
            table_sectors += sectors
        table_sectors = [sector for sector in table_sectors if sector <= MAX_SECTOR_ID]
        self._allocation_table = self._read_integers(self._locate_sectors(table_sectors))
        self._entries = list(
            DIRECTORY_ENTRY.iter_unpack(self.read_units(self._locate_chain(directory_start)))
        )

    def locate_stream(self, *names: str) -> NDArray[np.int64] | None:
        """Return the unit indexes of the first stream that has one of the lowercase `names`."""
        streams = {
            name[: max(length - 2, 0)].decode("utf-16-le", "replace").lower(): (start, size)
            for name, length, start, size in reversed(self._entries)
        }
        for start, size in (streams[name] for name in names if name in streams):
            if size >= MINI_STREAM_CUTOFF:
                return self._locate_chain(start)
            mini_table = self._read_integers(self._locate_chain(self._mini_table_start))
            mini_stream = self._locate_chain(self._entries[0][2])
            return mini_stream[_follow_chain(mini_table, start)]
        return None

    def read_units(self, indexes: NDArray[np.int64]) -> bytearray:
        return bytearray(self._units[indexes].tobytes())

    def write_units(self, indexes: NDArray[np.int64], content: bytearray) -> None:
        self._units[indexes] = np.frombuffer(content, np.uint8).reshape(-1, MINI_SECTOR_BYTES)

    def to_bytes(self) -> bytes:
        return self._units.ravel()[: self._size].tobytes()

    def _locate_chain(self, start: int) -> NDArray[np.int64]:
        return self._locate_sectors(_follow_chain(self._allocation_table, start))

    def _locate_sectors(self, sectors: Sequence[int]) -> NDArray[np.int64]:
        # The header precedes sector 0.
        starts = (np.array(sectors, np.int64) + 1) * self._units_per_sector
        return np.asarray(starts[:, None] + np.arange(self._units_per_sector), np.int64).ravel()

    def _read_integers(self, indexes: NDArray[np.int64]) -> list[int]:
        return [number for [number] in struct.iter_unpack("<I", self.read_units(indexes))]


def _follow_chain(allocation_table: list[int], sector: int) -> list[int]:
    chain: list[int] = []
    while sector <= MAX_SECTOR_ID:
        if len(chain) > len(allocation_table):
            raise ValueError("a chain of sectors is circular")
        chain.append(sector)
        sector = allocation_table[sector]
    return chain
