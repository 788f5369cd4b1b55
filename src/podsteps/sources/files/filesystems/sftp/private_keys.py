"""Loads the private key of a connection. paramiko can detect a key's type only from a file."""

import os
from contextlib import suppress
from io import StringIO
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from podsteps.sources.files.filesystems.endpoints import Endpoint


def load_private_key(endpoint: Endpoint) -> paramiko.PKey | None:
    """Return the key in the extra `private_key` or `key_file`, or None if neither is set."""
    content = endpoint.get_extra("private_key").encode()
    if not content:
        if not (path := endpoint.get_extra("key_file")):
            return None
        try:
            content = Path(os.path.expanduser(path)).read_bytes()  # noqa: PTH111
        except OSError as error:
            raise endpoint.create_error(f"cannot read `key_file`: {error.strerror}.") from None
    is_openssh = b"BEGIN OPENSSH" in content
    load_key = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    passphrase = endpoint.get_extra("private_key_passphrase") or endpoint.password
    for password in (None, passphrase.encode()):
        with suppress(TypeError, ValueError, UnsupportedAlgorithm):
            return _convert_key(load_key(content, password))
    raise endpoint.create_error(
        "the private key cannot be loaded. It must be an Ed25519, ECDSA or RSA key in OpenSSH or PEM format, "
        "with its line breaks. If it is encrypted, check the extra `private_key_passphrase`."
    )


def _convert_key(key: object) -> paramiko.PKey:
    if isinstance(key, rsa.RSAPrivateKey):
        return paramiko.RSAKey(key=key)
    if isinstance(key, ec.EllipticCurvePrivateKey):
        return paramiko.ECDSAKey(vals=(key, key.public_key()))
    if isinstance(key, ed25519.Ed25519PrivateKey):
        content = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        )
        return paramiko.Ed25519Key(file_obj=StringIO(content.decode()))
    raise TypeError(f"paramiko does not support {type(key).__name__}.")
