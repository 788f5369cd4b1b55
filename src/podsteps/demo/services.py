"""Runs the demo API and the mail sink in the background."""

import asyncio
import json
import logging
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from aiosmtpd.smtp import SMTP

from podsteps.demo.api import DemoApi
from podsteps.demo.drinks import Drink, generate_drinks
from podsteps.demo.mail import MailSink
from podsteps.errors import PermanentError

logging.getLogger("mail.log").setLevel(logging.WARNING)  # aiosmtpd logs each command at INFO.


@dataclass(frozen=True)
class Services:
    api_url: str
    smtp_port: int


@contextmanager
def serve(
    mail_folder: Path,
    *,
    host: str = "127.0.0.1",
    api_port: int = 0,
    smtp_port: int = 0,
    drinks: Path | None = None,
) -> Iterator[Services]:
    """Run the demo API and an SMTP server in a background thread, until the `with` block ends.

    Args:
        mail_folder: The directory in which mail is stored. It is created if it is missing.
        host: The address to listen on. There is no TLS and no authentication.
        api_port: The port of the API, or 0 for a free one.
        smtp_port: The port of the SMTP server, or 0 for a free one.
        drinks: A JSON file of `{"drinks": [...]}` to serve instead of the synthetic drinks.

    Returns:
        A context manager whose value has the attributes `api_url` and `smtp_port`.

    Raises:
        PermanentError: A port is unavailable, or `drinks` cannot be read.
    """
    drink_records = _read_drinks(drinks) if drinks else generate_drinks()
    sink = MailSink(mail_folder)
    with ExitStack() as stack:
        try:
            api = stack.enter_context(DemoApi((host, api_port), drink_records, mail_folder))
            smtp = stack.enter_context(socket.create_server((host, smtp_port)))
        except (OSError, OverflowError) as error:
            raise PermanentError(
                f"Cannot listen on {host}, ports {api_port} and {smtp_port}: {error}"
            ) from None
        services = Services(f"http://{host}:{api.server_address[1]}", smtp.getsockname()[1])
        stop = Future[None]()
        future = stack.enter_context(ThreadPoolExecutor(1)).submit(
            asyncio.run, _run_servers(api, smtp, sink, stop)
        )
        try:
            yield services
        finally:
            stop.set_result(None)
            future.result()


async def _run_servers(api: DemoApi, smtp: socket.socket, sink: MailSink, stop: Future[None]) -> None:
    # One event loop accepts for both, since `serve_forever` detects a shutdown only at its next poll.
    loop = asyncio.get_running_loop()
    loop.add_reader(api, api.handle_request)
    server = await loop.create_server(
        lambda: SMTP(sink, hostname="podsteps-demo", enable_SMTPUTF8=True, loop=loop), sock=smtp
    )
    await asyncio.wrap_future(stop)
    server.close()


def _read_drinks(path: Path) -> list[Drink]:
    try:
        return list(json.loads(path.read_bytes())["drinks"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PermanentError(f'Cannot read {path} as {{"drinks": [...]}}: {error}') from None
