"""COPY TO through libpq's own functions. psycopg's `Copy` costs several times more for each row."""

from collections.abc import Iterator, MutableSequence
from selectors import EVENT_READ, DefaultSelector
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from podsteps.sources.postgres import flush_output

BLOCK_BYTES = 1 << 18
END_OF_COPY = -1


def stream_copy(
    session: psycopg.Connection[Any], statement: str, row_sizes: MutableSequence[int] | None = None
) -> Iterator[bytearray]:
    """Yield the output of `statement`, and append the size of each of its messages to `row_sizes`.

    If the iteration is abandoned, `session` must be closed.
    """
    connection = session.pgconn
    connection.send_query(statement.encode())
    flush_output(session)
    with DefaultSelector() as selector:
        selector.register(connection.socket, EVENT_READ)

        def receive_input() -> None:
            try:
                selector.select()
            except KeyboardInterrupt:
                session.cancel_safe()  # A query that sends nothing would not notice the closed socket.
                raise
            connection.consume_input()

        def check_result(expected_status: ExecStatus | None) -> None:
            while connection.is_busy():
                receive_input()
            if (result := connection.get_result()) and result.status != expected_status:
                if expected_status:
                    check_result(None)  # The session is usable again only after its last result.
                raise error_from_result(result)

        check_result(ExecStatus.COPY_OUT)
        block, get_row = bytearray(), connection.get_copy_data
        while True:
            size, row = get_row(1)
            if size > 0:
                block += row
                if row_sizes is not None:
                    row_sizes.append(size)
            elif size == END_OF_COPY:
                break
            elif len(block) >= BLOCK_BYTES:
                yield block
                block = bytearray()
            else:
                receive_input()
        check_result(ExecStatus.COMMAND_OK)
        check_result(None)
    yield block
