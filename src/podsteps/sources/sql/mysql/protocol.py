"""Prepared statements, which PyMySQL lacks. No other module uses its private attributes.

Their parameters are bound by the server, and their rows are binary: a FLOAT is not rounded to six digits,
and the server formats no number. The rows are read in blocks, which `rows` splits into columns.
"""

import socket
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymysql
from pymysql.constants import COMMAND, CR, FLAG
from pymysql.protocol import FieldDescriptorPacket, MysqlPacket

from podsteps.errors import PermanentError
from podsteps.schema.arrays import NumpyArray

BLOCK_BYTES = 4 * 2**20
RECEIVE_BYTES = 2**17
BLOCK_FIELDS = 2**20  # A null takes one bit in a block, and up to 32 bytes in Arrow.
PADDING_BYTES = 16  # Fields are read at their greatest width, which may reach past the last row.
HEADER_BYTES = 4  # The length of a packet's payload in three bytes, and a sequence number.
MAX_PAYLOAD_BYTES = 2**24 - 1  # A payload of this length continues in the next packet.
ROW_MARKER = 0
# These detect an unreachable server within about a minute. macOS has another name for the first.
KEEPALIVE_OPTIONS = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


class Field(NamedTuple):
    """The server's description of a column of a result."""

    name: str
    type_code: int
    collation_id: int
    length: int  # In bytes of the result's character set.
    scale: int
    flags: int
    is_computed: bool

    @property
    def is_unsigned(self) -> bool:
        return bool(self.flags & FLAG.UNSIGNED)


class BoundValue(NamedTuple):
    type_code: int
    data: bytes | None  # None for a null.
    is_unsigned: bool = False


class Block(NamedTuple):
    """Whole rows. `data` is overwritten when the next block is read."""

    data: bytearray
    row_offsets: NumpyArray  # The index in `data` of each row's null bitmap.


class Protocol:
    """A connection that runs prepared statements, one at a time."""

    def __init__(self, options: dict[str, Any]) -> None:
        # The read timeout applies only to the login, since a query may be silent for any length of time.
        connection: Any = pymysql.connect(
            **options, charset="utf8mb4", program_name="podsteps", read_timeout=options["connect_timeout"]
        )
        connection._read_timeout = None
        self.connection = connection
        self._buffer = bytearray(BLOCK_BYTES + PADDING_BYTES)
        self._statement_id, self._parameter_count = b"", 0
        self.has_unread_rows = False
        if not options["unix_socket"]:
            for name, value in KEEPALIVE_OPTIONS.items():
                if hasattr(socket, name):
                    self.connection._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def describe_statement(self, statement: str) -> list[Field]:
        """Prepare `statement`, and return the fields of its result without running it."""
        if self._statement_id:  # This command has no response.
            self.connection._execute_command(COMMAND.COM_STMT_CLOSE, self._statement_id)
            self._statement_id = b""
        self.connection._execute_command(COMMAND.COM_STMT_PREPARE, statement)
        response = self.connection._read_packet()
        self._statement_id, field_count, self._parameter_count = response.read_struct("<x4sHH")
        self._read_fields(self._parameter_count)
        return self._read_fields(field_count)

    def execute_statement(
        self, statement: str, values: Sequence[BoundValue]
    ) -> tuple[list[Field], Iterator[Block]]:
        """Run `statement`. Nothing else can run until the blocks are exhausted."""
        self.describe_statement(statement)
        if self._parameter_count != len(values):
            raise PermanentError(
                f"The query has {self._parameter_count} placeholders, and {len(values)} values are bound. "
                "Write each placeholder as %s or %(name)s, outside of quotes and comments."
            )
        self.connection._execute_command(
            COMMAND.COM_STMT_EXECUTE, self._statement_id + _encode_values(values)
        )
        fields = self._read_fields(self.connection._read_packet().read_length_encoded_integer())
        self.has_unread_rows = bool(fields)
        return fields, self._read_blocks(max(1, BLOCK_FIELDS // len(fields))) if fields else iter(())

    def _read_fields(self, field_count: int) -> list[Field]:
        packets = [self.connection._read_packet(FieldDescriptorPacket) for _ in range(field_count)]
        if packets:
            self.connection._read_packet()  # EOF.
        return [
            Field(it.name, it.type_code, it.charsetnr, it.length, it.scale, it.flags, not it.org_name)
            for it in packets
        ]

    def _read_blocks(self, max_row_count: int) -> Iterator[Block]:
        buffer, view = self._buffer, memoryview(self._buffer)
        size = 0
        while True:
            offsets: list[int] = []
            end = _find_packets(buffer, 0, size, offsets, max_row_count)
            while size < BLOCK_BYTES and len(offsets) < max_row_count and _is_row(buffer, offsets[-1:]):
                size += self._receive(view[size:BLOCK_BYTES])
                end = _find_packets(buffer, end, size, offsets, max_row_count)
            if not offsets:
                yield self._read_long_row(size)
                size = 0
                continue
            # The EOF or error packet is the last that the server sends.
            terminator = None if _is_row(buffer, offsets[-1:]) else buffer[offsets.pop() + HEADER_BYTES : end]
            if terminator is not None:
                self.has_unread_rows = False
                if (packet := MysqlPacket(bytes(terminator), "utf8")).is_error_packet():
                    packet.raise_for_error()
            if offsets:
                yield Block(buffer, np.array(offsets, np.intp) + (HEADER_BYTES + 1))
            if terminator is not None:
                return
            buffer[: size - end] = buffer[end:size]
            size -= end

    def _read_long_row(self, size: int) -> Block:
        """Read the rest of a row whose first `size` bytes fill the buffer."""
        length = int.from_bytes(self._buffer[:3], "little")
        row = self._buffer[HEADER_BYTES:size]
        row += self.connection._read_bytes(length - len(row))
        while length == MAX_PAYLOAD_BYTES:
            length = int.from_bytes(self.connection._read_bytes(HEADER_BYTES)[:3], "little")
            row += self.connection._read_bytes(length)
        row += bytes(PADDING_BYTES)
        return Block(row, np.ones(1, np.intp))

    def _receive(self, view: memoryview) -> int:
        # `readinto1` would wait for more data even after it has copied what was buffered.
        if data := self.connection._rfile.read1(min(len(view), RECEIVE_BYTES)):
            view[: len(data)] = data
            return len(data)
        raise pymysql.OperationalError(CR.CR_SERVER_LOST, "The server closed the connection")


def _is_row(buffer: bytearray, offsets: list[int]) -> bool:
    return all(buffer[offset + HEADER_BYTES] == ROW_MARKER for offset in offsets)


def _find_packets(buffer: bytearray, start: int, size: int, offsets: list[int], max_count: int) -> int:
    """Append the offset of each complete packet in `buffer[start:size]`, and return the end of the last.

    This is the only loop over rows. An incomplete header gives an arbitrary length, but none that fits.
    """
    for _ in range(max_count - len(offsets)):
        end = start + 4 + buffer[start] + 256 * buffer[start + 1] + 65_536 * buffer[start + 2]
        if end > size:
            break
        offsets.append(start)
        start = end
    return start


def _encode_values(values: Sequence[BoundValue]) -> bytes:
    header = struct.pack("<BI", 0, 1)  # No cursor, and one execution.
    if not values:
        return header
    null_bitmap = np.packbits([value.data is None for value in values], bitorder="little").tobytes()
    types = [struct.pack("BB", value.type_code, 0x80 * value.is_unsigned) for value in values]
    return b"".join([header, null_bitmap, b"\x01", *types, *(value.data or b"" for value in values)])
