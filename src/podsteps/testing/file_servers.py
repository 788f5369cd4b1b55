"""An S3 and an SFTP server on loopback, for podsteps' own tests. A conftest.py imports the fixtures."""

import logging
import os
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import paramiko
import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from paramiko.common import AUTH_FAILED, AUTH_SUCCESSFUL, OPEN_SUCCEEDED

from podsteps.credentials import SOURCE_PREFIX, Connection

SFTP_LOGIN, SFTP_PASSWORD = "vendor", "p@ss/w#rd"

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
log.propagate = False


@dataclass
class S3Bucket:
    """An empty bucket on moto. The `AWS_*` variables select its server too."""

    name: str
    endpoint_url: str
    client: Any  # Of boto3.
    requests: list[dict[str, Any]]  # The WSGI environment of each request.

    @property
    def url(self) -> str:
        return f"s3://{self.name}"

    @property
    def connection(self) -> Connection:
        extra = {"endpoint_url": self.endpoint_url, "region_name": "us-east-1"}
        return Connection("vendor", "aws://", "vendor-key-id", "vendor-secret", extra)

    def write_file(self, key: str, content: str | bytes) -> None:
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def list_downloads(self) -> list[str]:
        """Return the key of each request for the content of an object."""
        paths = (request["PATH_INFO"] for request in self.requests if request["REQUEST_METHOD"] == "GET")
        return [key for path in paths if (key := path.removeprefix(f"/{self.name}").lstrip("/"))]


@pytest.fixture(scope="session")
def moto_server() -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """The URL of a mock S3 server, and the list to which it appends each request."""
    from moto.server import ThreadedMotoServer

    server: Any = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    application, requests = server._server.app, []

    def record_request(environ: dict[str, Any], start_response: Any) -> Any:
        requests.append(dict(environ))
        return application(environ, start_response)

    server._server.app = record_request
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}", requests
    server.stop()


@pytest.fixture
def s3_bucket(moto_server: tuple[str, list[dict[str, Any]]], monkeypatch: pytest.MonkeyPatch) -> S3Bucket:
    import boto3  # type: ignore[import-untyped]

    endpoint_url, requests = moto_server
    for name in [name for name in os.environ if name.startswith(("AWS_", SOURCE_PREFIX))]:
        monkeypatch.delenv(name)
    settings = {"ENDPOINT_URL": endpoint_url, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=endpoint_url, aws_access_key_id="test", aws_secret_access_key="test"
    )
    bucket = S3Bucket(uuid.uuid4().hex, endpoint_url, client, requests)
    client.create_bucket(Bucket=bucket.name)
    requests.clear()
    return bucket


class SftpServer(paramiko.ServerInterface):
    """Serves `directory` as its root, read-only."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.host_keys: list[paramiko.PKey] = [paramiko.ECDSAKey.generate()]
        self._authorized_keys: list[str] = []
        self.received_passwords: list[str] = []
        self.requests: list[tuple[str, str]] = []  # An operation and a path.
        self.denied_paths: set[str] = set()  # Permission bits would not apply to root.
        self.transform_read: Callable[[int, bytes], bytes] = lambda offset, data: data
        self.transports: list[paramiko.Transport] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"sftp://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept_sessions, daemon=True).start()

    @property
    def host_key(self) -> str:
        return f"{self.host_keys[0].get_name()} {self.host_keys[0].get_base64()}"

    @property
    def connection(self) -> Connection:
        return Connection("vendor", self.url, SFTP_LOGIN, SFTP_PASSWORD, {"host_key": self.host_key})

    def authorize_key(self, private_key: Any) -> None:
        """Accept logins with `private_key`, a key of the `cryptography` package."""
        line = private_key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        self._authorized_keys.append(line.decode().split()[1])

    def list_downloads(self) -> list[str]:
        return [path for operation, path in self.requests if operation == "open"]

    def drop_sessions(self) -> None:
        for transport in self.transports:
            transport.close()

    def close(self) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_sessions()

    def get_allowed_auths(self, username: str) -> str:
        return "password,publickey"

    def check_auth_password(self, username: str, password: str) -> int:
        self.received_passwords.append(password)
        return AUTH_SUCCESSFUL if (username, password) == (SFTP_LOGIN, SFTP_PASSWORD) else AUTH_FAILED

    def check_auth_publickey(self, username: str, key: paramiko.PKey) -> int:
        return AUTH_SUCCESSFUL if key.get_base64() in self._authorized_keys else AUTH_FAILED

    def check_channel_request(self, kind: str, chanid: int) -> int:
        return OPEN_SUCCEEDED

    def _accept_sessions(self) -> None:
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                self.transports.append(transport := paramiko.Transport(connection))
                transport.set_log_channel(log.name)
                for key in self.host_keys:
                    transport.add_server_key(key)
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, _SftpHandler)
                transport.start_server(threading.Event(), self)


class _SftpHandler(paramiko.SFTPServerInterface):
    def __init__(self, server: SftpServer) -> None:
        self._server = server

    def canonicalize(self, path: str) -> str:
        root = self._server.directory.resolve()
        return str("/" / (root / path.lstrip("/")).resolve().relative_to(root))

    def list_folder(self, path: str) -> Any:
        def list_attributes(directory: Path) -> list[paramiko.SFTPAttributes]:
            return [
                paramiko.SFTPAttributes.from_stat(item.lstat(), item.name) for item in directory.iterdir()
            ]

        return self._handle_request("list", path, list_attributes)

    def stat(self, path: str) -> Any:
        return self._handle_request("stat", path, lambda file: paramiko.SFTPAttributes.from_stat(file.stat()))

    def open(self, path: str, flags: int, attr: paramiko.SFTPAttributes) -> Any:
        return self._handle_request("open", path, lambda file: _SftpHandle(self._server, file))

    def _handle_request(self, operation: str, path: str, function: Callable[[Path], Any]) -> Any:
        self._server.requests.append((operation, path))
        if path in self._server.denied_paths:
            return paramiko.sftp.SFTP_PERMISSION_DENIED
        try:
            return function(self._server.directory / path.lstrip("/"))
        except OSError as error:
            return paramiko.SFTPServer.convert_errno(error.errno or 0)


class _SftpHandle(paramiko.SFTPHandle):
    def __init__(self, server: SftpServer, path: Path) -> None:
        super().__init__()
        self._server = server
        self.readfile = path.open("rb")  # The base class closes it.

    def read(self, offset: int, length: int) -> bytes:
        return self._server.transform_read(offset, os.pread(self.readfile.fileno(), length, offset))

    def stat(self) -> paramiko.SFTPAttributes:
        return paramiko.SFTPAttributes.from_stat(os.fstat(self.readfile.fileno()))


@pytest.fixture
def sftp_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SftpServer]:
    server = SftpServer(tmp_path_factory.mktemp("sftp"))
    yield server
    server.close()
