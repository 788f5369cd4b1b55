"""Reads ahead in a stream of text blocks, with bounded memory."""

import os
from collections import deque
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO


class LookaheadBuffer(Iterator[str]):
    """An iterator over `blocks`. Those that were read ahead are buffered in a temporary file."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks = blocks
        self._spool: IO[bytes] | None = None
        self._pending: deque[tuple[int, int]] = deque()  # The offset and size of each spooled block.

    def __next__(self) -> str:
        return self._load_block(*self._pending.popleft()) if self._pending else next(self._blocks)

    def read_ahead(self) -> Iterator[str]:
        """Yield the remaining blocks without consuming them."""
        for offset, size in list(self._pending):
            yield self._load_block(offset, size)
        for block in self._blocks:
            self._spool = self._spool or TemporaryFile()  # noqa: SIM115
            offset = self._spool.seek(0, os.SEEK_END) if self._pending else self._spool.seek(0)
            self._pending.append((offset, self._spool.write(block.encode(errors="surrogatepass"))))
            yield block

    def close(self) -> None:
        if self._spool:
            self._spool.close()

    def _load_block(self, offset: int, size: int) -> str:
        assert self._spool
        self._spool.seek(offset)
        return self._spool.read(size).decode(errors="surrogatepass")
