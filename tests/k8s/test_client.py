"""The in-cluster client, against a TLS server on loopback whose CA is like that of an older cluster."""

import json
import socket
import ssl
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from threading import Thread

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from kubernetes.config import ConfigException
from urllib3.exceptions import MaxRetryError

from podsteps.k8s import client

LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


class LegacyCertificateAuthority:
    """A CA that adds no key identifiers, either to its own certificate or to those that it issues."""

    def __init__(self):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._sign("CN=ca", self._key, x509.BasicConstraints(ca=True, path_length=None))

    def issue_certificate(self, host):
        """Return the PEM of a new key and of its server certificate for `host`."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = self._sign("CN=apiserver", key, x509.SubjectAlternativeName([host]))
        return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate

    def _sign(self, subject, key, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=ca"),
            subject_name=x509.Name.from_rfc4514_string(subject),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        certificate = builder.add_extension(extension, critical=True).sign(self._key, hashes.SHA256())
        return certificate.public_bytes(Encoding.PEM)


class ConfigMapHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": {"path": self.path}}).encode())


@pytest.fixture
def cluster_ca(tmp_path, monkeypatch):
    """The CA that the service account in `tmp_path` trusts."""
    authority = LegacyCertificateAuthority()
    (tmp_path / "ca.crt").write_bytes(authority.certificate)
    (tmp_path / "token").write_text("test-token")
    monkeypatch.setattr(client, "SERVICE_ACCOUNT_DIRECTORY", tmp_path)
    return authority


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    def start(key_and_certificate):
        (tmp_path / "server.pem").write_bytes(key_and_certificate)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tmp_path / "server.pem")
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), ConfigMapHandler))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.authorizations = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        return server

    with ExitStack() as stack:
        yield start


def read_config_map():
    return client.create_client().read_namespaced_config_map("podsteps", "steps", _request_timeout=30).data


def test_a_ca_that_fails_the_strict_check_is_accepted(cluster_ca, start_server, tmp_path):
    server = start_server(cluster_ca.issue_certificate(LOOPBACK))
    strict_context = ssl.create_default_context(cafile=tmp_path / "ca.crt")
    with (
        socket.create_connection(server.server_address) as connection,
        pytest.raises(ssl.SSLCertVerificationError, match="Key Identifier"),
    ):
        strict_context.wrap_socket(connection, server_hostname="127.0.0.1")

    assert read_config_map() == {"path": "/api/v1/namespaces/steps/configmaps/podsteps"}
    assert server.authorizations == ["bearer test-token"]


def test_a_certificate_from_another_ca_is_rejected(cluster_ca, start_server):
    server = start_server(LegacyCertificateAuthority().issue_certificate(LOOPBACK))
    with pytest.raises(MaxRetryError, match="CERTIFICATE_VERIFY_FAILED"):
        read_config_map()
    assert server.authorizations == []


def test_a_certificate_for_another_host_is_rejected(cluster_ca, start_server):
    server = start_server(cluster_ca.issue_certificate(x509.DNSName("other.invalid")))
    with pytest.raises(MaxRetryError, match="IP address mismatch"):
        read_config_map()
    assert server.authorizations == []


def test_the_proxy_variables_are_ignored(cluster_ca, start_server, monkeypatch):
    start_server(cluster_ca.issue_certificate(LOOPBACK))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))  # It does not listen, so a connection would be refused.
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        assert read_config_map()


def test_outside_a_pod_there_is_no_fallback_to_a_kubeconfig(cluster_ca, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(ConfigException, match="host/port is not set"):
        client.create_client()
