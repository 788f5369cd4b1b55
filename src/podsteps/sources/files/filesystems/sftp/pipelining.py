"""Downloads and lists with many pending requests, so that latency does not limit the throughput.

This uses paramiko's internal asynchronous requests. Its `prefetch` leaves a thread running if the connection
drops, and can buffer a whole file. Its `listdir_iter` assumes that responses are in order, and valid UTF-8.
"""

import os
from collections import deque
from itertools import islice
from typing import IO, Any

import paramiko
from paramiko.sftp import CMD_CLOSE, CMD_DATA, CMD_NAME, CMD_OPENDIR, CMD_READ, CMD_READDIR, int64

# The defaults of OpenSSH's client, which servers therefore accept.
READ_BYTES = 32 << 10
MAX_PENDING_REQUESTS = 64


class _Pipeline:
    def __init__(self, client: paramiko.SFTPClient) -> None:
        self._client: Any = client
        self._responses: deque[tuple[int, int, paramiko.Message]] = deque()

    def send_request(self, request_type: int, *arguments: object) -> int:
        """Return the ID of the request."""
        return int(self._client._async_request(self, request_type, *arguments))

    def receive_response(self, expected_type: int) -> tuple[int, paramiko.Message]:
        """Return the next response, and the ID of its request. Raise EOFError for the end of a file."""
        while not self._responses:
            self._client._read_response()
        response_type, request_id, message = self._responses.popleft()
        if response_type != expected_type:
            self._client._convert_status(message)
            raise paramiko.SFTPError(f"unexpected response of type {response_type}")
        return request_id, message

    def _async_response(self, response_type: int, message: paramiko.Message, request_id: int) -> None:
        """paramiko calls this with each response."""
        self._responses.append((response_type, request_id, message))


def copy_bytes(file: paramiko.SFTPFile, size: int, destination: IO[bytes]) -> None:
    """Copy the first `size` bytes of `file`, or raise EOFError if it has fewer."""
    pipeline = _Pipeline(file.sftp)
    ranges_by_request: dict[int, tuple[int, int]] = {}

    def request_range(offset: int, length: int) -> None:
        ranges_by_request[pipeline.send_request(CMD_READ, file.handle, int64(offset), length)] = (
            offset,
            length,
        )

    offsets = iter(range(0, size, READ_BYTES))
    while True:
        for offset in islice(offsets, MAX_PENDING_REQUESTS - len(ranges_by_request)):
            request_range(offset, min(READ_BYTES, size - offset))
        if not ranges_by_request:
            return
        request_id, message = pipeline.receive_response(CMD_DATA)
        offset, length = ranges_by_request.pop(request_id)
        if not (data := message.get_string()[:length]):
            raise EOFError
        destination.seek(offset)
        destination.write(data)
        if len(data) < length:  # A server may return less than was requested.
            request_range(offset + len(data), length - len(data))


def list_attributes(client: Any, path: bytes) -> dict[str, paramiko.SFTPAttributes]:
    """Return the attributes of each name in the directory `path`."""
    handle = client._request(CMD_OPENDIR, path)[1].get_binary()
    pipeline = _Pipeline(client)
    listing = {}
    request_count, is_complete = 1, False
    while not is_complete:
        request_count = min(2 * request_count, MAX_PENDING_REQUESTS)  # Most directories are small.
        for _ in range(request_count):
            pipeline.send_request(CMD_READDIR, handle)
        for _ in range(request_count):
            try:
                _, message = pipeline.receive_response(CMD_NAME)
            except EOFError:  # A dropped connection raises SSHException.
                is_complete = True
                continue
            for _ in range(message.get_int()):
                name, _long_name = os.fsdecode(message.get_string()), message.get_string()
                listing[name] = paramiko.SFTPAttributes._from_msg(message)  # type: ignore[attr-defined]
    client._request(CMD_CLOSE, handle)
    return {name: attributes for name, attributes in listing.items() if name not in (".", "..")}
