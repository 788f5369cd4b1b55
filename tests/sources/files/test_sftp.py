import gc
import os
import random
import socket
import threading
import traceback
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

import paramiko
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.files import read_file
from podsteps.sources.files.discovery import find_files, share_sessions
from podsteps.sources.files.filesystems.sftp import host_keys, pipelining, session
from podsteps.testing.file_servers import SFTP_LOGIN, SFTP_PASSWORD
from podsteps.testing.polling import wait_until

CONTENT = random.Random(0).randbytes(300_000)


@pytest.fixture
def server(sftp_server):
    (sftp_server.directory / "a.csv").write_bytes(CONTENT)
    return sftp_server


@pytest.fixture(autouse=True)
def known_hosts(tmp_path, monkeypatch):
    """The path of known_hosts in an empty home directory. There is no agent."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(host_keys, "KNOWN_HOSTS_PATHS", host_keys.KNOWN_HOSTS_PATHS[:1])
    (tmp_path / ".ssh").mkdir()
    return tmp_path / ".ssh/known_hosts"


def read_content(source, connection):
    with share_sessions(), find_files(source, connection)[0].open() as stream:
        return stream.read()


def get_error(source, connection, error_class=PermanentError):
    """Return the message of the error, which has exactly `error_class` and leaks no password."""
    with pytest.raises(PodstepsError) as exc_info:
        read_content(source, connection)
    assert exc_info.type is error_class
    text = "".join(traceback.format_exception(exc_info.value))
    assert SFTP_PASSWORD not in text
    assert quote(SFTP_PASSWORD, safe="") not in text
    return str(exc_info.value)


def add_extras(server, **extra):
    return replace(server.connection, extra=server.connection.extra | extra)


def test_listing_makes_no_request_for_each_file(server):
    for index in range(200):
        (server.directory / f"b{index}.csv").touch()
    (server.directory / "archive").mkdir()
    os.utime(server.directory / "a.csv", (0, 1_700_000_000))
    files = find_files(f"{server.url}/*.csv", server.connection)
    assert server.requests == [("stat", "/*.csv"), ("list", "/")]
    assert (len(files), files[0].size, files[0].is_written_in_place) == (201, len(CONTENT), True)
    assert files[0].modified_at == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)


def test_the_identity_does_not_depend_on_the_url(server):
    with share_sessions():
        for source in ("sftp:///a.csv", "sftp://127.0.0.1/~/*.csv", "SFTP://vendor@127.0.0.1/./a.csv"):
            assert [file.identity for file in find_files(source, server.connection)] == [
                f"{server.url}/a.csv"
            ]


def test_read_file_uses_one_session_and_closes_it(server):
    for number in (1, 2):
        (server.directory / f"{number}.csv").write_text(f"n\n{number}\n")
    with zipfile.ZipFile(server.directory / "a.zip", "w") as archive:
        archive.writestr("3.csv", "n\n3\n")
    reader = read_file(["sftp:///[12].csv", "sftp:///*.zip#3.csv"], connection=server.connection)
    assert reader.read_all().to_pydict() == {"n": [1, 2, 3]}
    [transport] = server.transports
    wait_until(lambda: not transport.is_active(), timeout=10, interval=0.01)


def test_outside_a_block_the_session_ends_with_its_files(server):
    find_files(f"{server.url}/a.csv", server.connection)
    gc.collect()
    wait_until(lambda: not server.transports[0].is_active(), timeout=10, interval=0.01)


def test_an_unknown_host_key_is_refused_with_what_to_add(server, known_hosts):
    connection = replace(server.connection, extra={"no_host_key_check": True})
    message = get_error("sftp:///a.csv", connection)
    assert server.host_keys[0].fingerprint in message
    assert not server.received_passwords
    *_, host_key, _, line, _ = message.split("'")
    assert read_content("sftp:///a.csv", add_extras(server, host_key=host_key)) == CONTENT
    known_hosts.write_text(line)
    assert read_content("sftp:///a.csv", connection) == CONTENT


def test_a_changed_host_key_is_refused(server, known_hosts):
    connection = server.connection
    known_hosts.write_text(f"[127.0.0.1]:{server.port} {server.host_key}")
    server.host_keys = [paramiko.ECDSAKey.generate()]
    assert "does not match `host_key`" in get_error("sftp:///a.csv", connection)
    assert "does not match known_hosts" in get_error("sftp:///a.csv", replace(connection, extra={}))
    assert not server.received_passwords


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("# a comment\n\n@cert-authority * {key}\nbad line\n|1|bad {key}\n{hashed_host} {key} me", None),
        ("other,[127.0.0.?]:* {key}", None),
        ("{host} {other_key}\n{host} {key}", None),
        ("*,!{host} {key}", "unknown"),
        ("127.0.0.1 {key}", "unknown"),
        ("#{host},* {key}", "unknown"),
        ("{host} {key}\n@revoked * {key}", "revoked"),
    ],
)
def test_the_syntax_of_known_hosts(server, known_hosts, template, expected):
    host = f"[127.0.0.1]:{server.port}"
    other_key = f"ecdsa-sha2-nistp256 {paramiko.ECDSAKey.generate().get_base64()}"
    hashed_host = paramiko.HostKeys.hash_host(host)
    known_hosts.write_text(
        template.format(host=host, hashed_host=hashed_host, key=server.host_key, other_key=other_key)
    )
    source = f"sftp://{SFTP_LOGIN}:{quote(SFTP_PASSWORD, safe='')}@127.0.0.1:{server.port}/a.csv"
    if expected:
        assert expected in get_error(source, None)
    else:
        assert read_content(source, None) == CONTENT


def test_the_trusted_one_of_several_host_keys_is_negotiated(server):
    server.host_keys.append(rsa_key := paramiko.RSAKey.generate(2048))
    assert read_content("sftp:///a.csv", add_extras(server, host_key=rsa_key.get_base64())) == CONTENT


@pytest.mark.parametrize(
    ("generate_key", "key_format", "passphrase", "extra_name"),
    [
        (ed25519.Ed25519PrivateKey.generate, "OpenSSH", None, "key_file"),
        (ed25519.Ed25519PrivateKey.generate, "OpenSSH", "hunter2", "private_key"),
        (lambda: ec.generate_private_key(ec.SECP256R1()), "PKCS8", "hunter2", "private_key"),
        (lambda: rsa.generate_private_key(65537, 2048), "TraditionalOpenSSL", None, "private_key"),
    ],
)
def test_a_private_key_authenticates(server, tmp_path, generate_key, key_format, passphrase, extra_name):
    key = generate_key()
    encryption = passphrase and serialization.BestAvailableEncryption(passphrase.encode())
    content = key.private_bytes(
        serialization.Encoding.PEM,
        getattr(serialization.PrivateFormat, key_format),
        encryption or serialization.NoEncryption(),
    ).decode()
    (tmp_path / "key").write_text(content)
    extra = {
        extra_name: "~/key" if extra_name == "key_file" else content,
        "private_key_passphrase": passphrase,
    }
    connection = replace(add_extras(server, **extra), password=None)
    assert "rejected the login" in get_error("sftp:///a.csv", connection)
    server.authorize_key(key)
    assert read_content("sftp:///a.csv", connection) == CONTENT
    if passphrase:
        connection.extra["private_key_passphrase"] = "wrong"
        assert "`private_key_passphrase`" in get_error("sftp:///a.csv", connection)


@pytest.mark.parametrize("password", ["wrong", None])
def test_a_rejected_login_is_permanent(server, password):
    assert "rejected the login" in get_error("sftp:///a.csv", replace(server.connection, password=password))


@pytest.mark.parametrize(
    ("source", "extra", "expected"),
    [
        ("sftp://localhost/a.csv", {}, "cannot be used for localhost"),
        ("sftp://127.0.0.1:1/a.csv", {}, "cannot be used for 127.0.0.1:1"),
        ("sftp://other@127.0.0.1/a.csv", {}, "another login"),
        (f"sftp://vendor:{SFTP_PASSWORD}@127.0.0.1/a.csv", {}, "another login or password"),
        ("sftp://vendor:pass/word@127.0.0.1/a.csv", {}, "write / as %2F"),
        ("sftp:///a.csv", {"host_key": "SHA256:abc"}, "must be a public key"),
        ("sftp:///a.csv", {"private_key": "text"}, "cannot be loaded"),
        ("sftp:///a.csv", {"key_file": "~/missing"}, "cannot read `key_file`"),
    ],
)
def test_invalid_settings_are_refused_before_connecting(server, source, extra, expected):
    assert expected in get_error(source, add_extras(server, **extra))
    assert not server.transports


@pytest.mark.parametrize(
    ("pattern", "denied_path"), [("in/*.csv", "/in"), ("**", "/in"), ("in/*", "/in/."), ("a.csv", "/a.csv")]
)
def test_denied_access_is_permanent(server, pattern, denied_path):
    (server.directory / "in").mkdir()
    server.denied_paths.add(denied_path)
    assert "Permission denied" in get_error(f"sftp:///{pattern}", server.connection)


def test_partial_responses_give_the_whole_file(server, monkeypatch):
    monkeypatch.setattr(pipelining, "MAX_PENDING_REQUESTS", 3)
    server.transform_read = lambda offset, data: data[:10_000]
    assert read_content("sftp:///a.csv", server.connection) == CONTENT


@pytest.mark.parametrize("fault", ["disconnect", "end", "append", "stall"])
def test_a_failed_download_is_transient(server, monkeypatch, fault):
    is_finished = threading.Event()

    def inject_fault(offset, data):
        if offset == 4 * pipelining.READ_BYTES:
            if fault == "disconnect":
                server.drop_sessions()
            elif fault == "append":
                (server.directory / "a.csv").write_bytes(CONTENT + b"more")
            elif fault == "stall":
                is_finished.wait()
            else:
                return b""
        return data

    server.transform_read = inject_fault
    if fault == "stall":
        monkeypatch.setattr(session, "RESPONSE_TIMEOUT", 0.5)
    try:
        assert "/a.csv" in get_error("sftp:///a.csv", server.connection, PodstepsError)
    finally:
        is_finished.set()


def test_a_file_that_changed_after_the_listing_is_transient(server):
    with share_sessions():
        [file] = find_files("sftp:///a.csv", server.connection)
        (server.directory / "a.csv").write_bytes(CONTENT[:100])
        with pytest.raises(PodstepsError, match="changed while"), file.open():
            pass


def test_a_closed_port_and_a_silent_server_are_transient(server, closed_port, monkeypatch):
    monkeypatch.setattr(session, "CONNECT_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for port in (closed_port, listener.getsockname()[1]):
            connection = replace(server.connection, url=f"sftp://127.0.0.1:{port}")
            assert f":{port}/a.csv" in get_error("sftp:///a.csv", connection, PodstepsError)


def test_a_disconnect_during_authentication_is_transient(server):
    server.check_auth_password = lambda *_: server.drop_sessions()
    assert "Cannot read" in get_error("sftp:///a.csv", server.connection, PodstepsError)


def test_a_disconnect_during_a_listing_is_transient(server, monkeypatch):
    for index in range(200):
        (server.directory / f"b{index}.csv").touch()
    get_next_files = paramiko.SFTPHandle._get_next_files
    batch_numbers = iter(range(100))

    def disconnect_at_fourth_batch(handle):
        if next(batch_numbers) == 3:
            server.drop_sessions()
        return get_next_files(handle)

    monkeypatch.setattr(paramiko.SFTPHandle, "_get_next_files", disconnect_at_fourth_batch)
    assert "Cannot read" in get_error("sftp:///*.csv", server.connection, PodstepsError)
