import json
import socket
import threading
from contextlib import ExitStack, suppress
from copy import copy
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

import pytest

from podsteps.sources.http import retries
from podsteps.testing.file_servers import moto_server, s3_bucket, sftp_server  # noqa: F401


class MockRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.query = dict(parse_qsl(self.path.partition("?")[2]))
        # Each request on a persistent connection reuses this object, so a copy is recorded.
        self.server.requests.append(copy(self))
        responses = self.server.responses
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        with suppress(OSError):
            self.write_response(response(self) if callable(response) else response)

    do_HEAD = do_GET

    def write_response(self, response):
        if response is None:
            self.close_connection = True
            return
        status, headers, body = response if isinstance(response, tuple) else (200, {}, response)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = "Content-Length" in headers

    def log_message(self, *_):
        pass


@pytest.fixture
def start_mock_server():
    """Return a function that starts a mock server, which sends `responses` in order and repeats the last.

    A response is a body, a (status, headers, body), None to disconnect, or a function of the request.
    """
    with ExitStack() as stack:

        def start_server(*responses, tls=None):
            server = stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), MockRequestHandler))
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.daemon_threads, server.responses, server.requests = True, list(responses), []
            server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=[0.005]).start()
            stack.callback(server.shutdown)
            return server

        yield start_server


@pytest.fixture
def closed_port():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """The delays between attempts, which are recorded instead of slept."""
    delays = []
    monkeypatch.setattr(retries, "sleep", delays.append)
    return delays
