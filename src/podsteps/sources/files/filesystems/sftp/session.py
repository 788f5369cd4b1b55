"""Opens an SFTP session."""

import logging
import socket
import threading
from typing import Any

import paramiko

from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems.endpoints import Endpoint
from podsteps.sources.files.filesystems.sftp.host_keys import DEFAULT_PORT, HostKeyVerifier
from podsteps.sources.files.filesystems.sftp.private_keys import load_private_key

CONNECT_TIMEOUT = 30.0  # For everything up to the start of the SFTP subsystem.
RESPONSE_TIMEOUT = 60.0
KEEPALIVE_INTERVAL = 30

# paramiko logs a traceback for each network error that it also raises.
log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())
log.propagate = False


def open_session(ssh: paramiko.SSHClient, endpoint: Endpoint) -> paramiko.SFTPClient:
    """Connect `ssh`, verify the host key, authenticate, and start the SFTP subsystem."""
    verifier = HostKeyVerifier(endpoint)
    private_key = load_private_key(endpoint)
    has_credentials = bool(private_key or endpoint.password)

    def create_transport(connection: Any, /, **options: Any) -> paramiko.Transport:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        transport = paramiko.Transport(connection, **options)
        security = transport.get_security_options()
        security.key_types = verifier.sort_algorithms(list(security.key_types))
        return transport

    ssh.set_log_channel(log.name)
    ssh.set_missing_host_key_policy(verifier)
    # Some of paramiko's waits have no timeout, but all end when the transport closes.
    watchdog = threading.Timer(CONNECT_TIMEOUT, ssh.close)
    watchdog.start()
    try:
        ssh.connect(
            endpoint.host,
            endpoint.port or DEFAULT_PORT,
            endpoint.login or None,
            endpoint.password or None,
            private_key,
            timeout=CONNECT_TIMEOUT,
            banner_timeout=CONNECT_TIMEOUT,
            auth_timeout=2 * CONNECT_TIMEOUT,
            allow_agent=not has_credentials,
            look_for_keys=not has_credentials,
            transport_factory=create_transport,
        )
        return _start_subsystem(ssh)
    except paramiko.SSHException as error:
        # paramiko raises AuthenticationException also if the connection drops during authentication.
        transport = ssh.get_transport()
        if transport and transport.is_active() and not transport.is_authenticated():
            raise PermanentError(
                f"The SFTP server {endpoint.authority} rejected the login: {str(error).rstrip('.')}. "
                "Check the login, and the password or the private key."
            ) from None
        raise
    finally:
        watchdog.cancel()


def _start_subsystem(ssh: paramiko.SSHClient) -> paramiko.SFTPClient:
    if not (transport := ssh.get_transport()):
        raise TimeoutError
    transport.set_keepalive(KEEPALIVE_INTERVAL)
    channel = transport.open_session()
    channel.settimeout(RESPONSE_TIMEOUT)
    channel.invoke_subsystem("sftp")
    return paramiko.SFTPClient(channel)
