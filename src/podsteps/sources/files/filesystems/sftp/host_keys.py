"""Verifies the host key of an SSH server, from a connection's `host_key` or from known_hosts."""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import paramiko

from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems.endpoints import Endpoint

DEFAULT_PORT = 22
KNOWN_HOSTS_PATHS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
# A public key in base64. It starts with the length of its type's name, a 32-bit integer.
ENCODED_KEY = re.compile(r"AAAA[A-Za-z0-9+/]{20,}={0,2}")


class HostKeyVerifier(paramiko.MissingHostKeyPolicy):
    """paramiko calls this before it authenticates. It has no keys of its own, so it calls it for every key.

    Its own parser of known_hosts fails at a line with a marker, and allows one key of each type.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._host = f"[{endpoint.host}]:{endpoint.port}" if endpoint.port else endpoint.host
        known_keys = list(_read_known_hosts(self._host))
        self._revoked_keys = {key for marker, key in known_keys if marker == "@revoked"}
        if host_key := endpoint.get_extra("host_key"):
            self._source = f"`host_key` of the connection {endpoint.connection_name!r}"
            self._trusted_keys = set(_decode_keys(host_key))
            if not self._trusted_keys:
                raise endpoint.create_error(
                    "`host_key` must be a public key as ssh-keyscan prints it, such as 'ssh-ed25519 AAAA...'."
                )
        else:
            self._source = "known_hosts"
            self._trusted_keys = {key for marker, key in known_keys if not marker}

    def sort_algorithms(self, algorithms: list[str]) -> list[str]:
        """Put the algorithms of the trusted keys first, since a server has a key of each type."""
        key_types = {paramiko.Message(key).get_string() for key in self._trusted_keys}
        return sorted(algorithms, key=lambda name: _get_key_type(name) not in key_types)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        description = f"The SFTP server {self._endpoint.authority} has the host key {key.fingerprint}"
        if key.asbytes() in self._revoked_keys:
            raise PermanentError(f"{description}, which known_hosts marks as revoked.")
        if key.asbytes() in self._trusted_keys:
            return
        if self._trusted_keys:
            raise PermanentError(
                f"{description}, which does not match {self._source}. The key has changed, or another server "
                "is intercepting the connection. Ask the server's operator for the current key."
            )
        line = f"{key.get_name()} {key.get_base64()}"
        raise PermanentError(
            f"{description}, which is unknown. Confirm that fingerprint with the server's operator. Then set "
            f"the connection's extra `host_key` to '{line}', or add '{self._host} {line}' to "
            f"{KNOWN_HOSTS_PATHS[0]}."
        )


def _get_key_type(algorithm: str) -> bytes:
    return b"ssh-rsa" if algorithm in ("rsa-sha2-256", "rsa-sha2-512") else algorithm.encode()


def _decode_keys(text: str) -> Iterator[bytes]:
    for field in filter(ENCODED_KEY.fullmatch, text.split()):
        with suppress(ValueError):
            yield b64decode(field)


def _read_known_hosts(host: str) -> Iterator[tuple[str, bytes]]:
    """Yield the marker, such as `@revoked` or an empty string, and the key of each line for `host`."""
    for path in KNOWN_HOSTS_PATHS:
        try:
            lines = Path(os.path.expanduser(path)).read_text(errors="replace").splitlines()  # noqa: PTH111
        except OSError:
            continue
        for line in map(str.strip, lines):
            fields = line.split() if line.startswith("@") else ["", *line.split()]
            if len(fields) >= 4 and not line.startswith("#") and _is_host_listed(host, fields[1]):
                yield from ((fields[0], key) for key in _decode_keys(fields[3]))


def _is_host_listed(host: str, patterns: str) -> bool:
    if patterns.startswith("|1|"):
        with suppress(ValueError, AssertionError):  # paramiko asserts the length of the salt.
            return paramiko.HostKeys.hash_host(host, patterns) == patterns
        return False
    matches = [
        pattern
        for pattern in patterns.lower().split(",")
        if re.fullmatch(re.escape(pattern.removeprefix("!")).replace(r"\*", ".*").replace(r"\?", "."), host)
    ]
    return bool(matches) and not any(pattern.startswith("!") for pattern in matches)
