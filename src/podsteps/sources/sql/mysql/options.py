"""Parses a MySQL URL into PyMySQL's connection arguments, without exposing its password."""

import ast
import json
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

from podsteps.errors import PermanentError, unknown

SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
# The boolean options of PyMySQL, SQLAlchemy and Connector/Python, and the mode that each implies.
SSL_FLAGS = {
    "ssl": "REQUIRED",
    "ssl_disabled": "DISABLED",
    "ssl_verify_cert": "VERIFY_CA",
    "ssl_verify_identity": "VERIFY_IDENTITY",
    "ssl_check_hostname": "VERIFY_IDENTITY",
}
SSL_SETTINGS = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key", "ssl_key_password", "ssl_cipher")
OPTIONS = ("connect_timeout", "init_command", "unix_socket", "ssl_mode", *SSL_FLAGS, *SSL_SETTINGS)
# Meant for MySqlHook or a driver. Text is always transferred as utf8mb4, and no local file is ever sent.
IGNORED_OPTIONS = ("charset", "client", "cursor", "local_infile", "allow_local_infile", "use_unicode")
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
CONNECT_TIMEOUT = 30


def get_connection_options(url: str, name: str) -> dict[str, Any]:
    """Return the arguments of `pymysql.connect` for `url`. `name` identifies the database in errors."""
    arguments, options = _split_url(url, name)
    try:
        return arguments | _parse_options(options)
    except (ValueError, OSError) as error:
        raise PermanentError(f"The URL of {name} has an invalid option. {error}") from None


def _split_url(url: str, name: str) -> tuple[dict[str, Any], dict[str, str]]:
    with suppress(ValueError):
        parts = urlsplit(url)
        # After an unencoded /, ? or #, the rest of a password would be parsed as the database or an option.
        if "@" not in parts.path + parts.query and not parts.fragment:
            arguments = {
                "host": unquote(parts.hostname or "localhost"),
                "port": parts.port or 3306,
                "user": unquote(parts.username or ""),
                "password": unquote_to_bytes(parts.password or ""),  # PyMySQL would encode text as Latin-1.
                "database": unquote(parts.path.removeprefix("/")) or None,
            }
            pairs = parse_qsl(parts.query, keep_blank_values=True)
            return arguments, {key.replace("-", "_"): value for key, value in pairs}
    raise PermanentError(
        f"The URL of {name} is not a valid MySQL URL. "
        "Percent-encode any @, /, ?, # or % in its password, and any @ in its options."
    )


def _parse_options(options: dict[str, str]) -> dict[str, Any]:
    if options.get("ssl", "").startswith("{"):
        options = _parse_ssl_dictionary(options["ssl"]) | options | {"ssl": "true"}
    for key in options:
        if key not in OPTIONS + IGNORED_OPTIONS:
            raise ValueError(unknown("option", key, OPTIONS))
    timeout = options.get("connect_timeout", str(CONNECT_TIMEOUT))
    if not (timeout.isdecimal() and 0 < int(timeout) <= 86_400):
        raise ValueError(f"`connect_timeout` must be from 1 to 86400 seconds, not {timeout!r}.")
    mode = _get_ssl_mode(options)
    return {
        "connect_timeout": int(timeout),
        "init_command": options.get("init_command") or None,
        "unix_socket": options.get("unix_socket") or None,
        "ssl_disabled": mode == "DISABLED",
        "ssl": None if mode in ("DISABLED", "PREFERRED") else _create_ssl_context(mode, options),
    }


def _parse_ssl_dictionary(text: str) -> dict[str, str]:
    """Flatten the extra `ssl` of an Airflow connection, such as `{"ca": "/path"}`."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, AttributeError):
            return {f"ssl_{key}": str(value) for key, value in parse(text).items() if value is not None}
    raise ValueError("`ssl` must be true, false or a JSON object.")


def _get_ssl_mode(options: dict[str, str]) -> str:
    """Return the strictest mode that any option requests."""
    modes = {mode for key, mode in SSL_FLAGS.items() if _parse_boolean(key, options.get(key, "false"))}
    if "ssl_mode" in options:
        if (mode := options["ssl_mode"].upper().replace("-", "_")) not in SSL_MODES:
            raise ValueError(f"`ssl_mode` must be one of {', '.join(SSL_MODES)}, not {mode!r}.")
        modes.add(mode)
    if any(map(options.get, SSL_SETTINGS)):
        modes.add("VERIFY_CA" if options.get("ssl_ca") or options.get("ssl_capath") else "REQUIRED")
    if "DISABLED" in modes and len(modes) > 1:
        raise ValueError("One option disables TLS, and another configures it.")
    return max(modes, key=SSL_MODES.index, default="PREFERRED")


def _parse_boolean(key: str, value: str) -> bool:
    if value.lower() not in BOOLEANS:
        raise ValueError(f"`{key}` must be true or false, not {value!r}.")
    return BOOLEANS[value.lower()]


def _create_ssl_context(mode: str, options: dict[str, str]) -> ssl.SSLContext:
    ca_file, ca_directory, certificate, key, key_password, ciphers = map(options.get, SSL_SETTINGS)
    try:
        context = ssl.create_default_context(cafile=ca_file or None, capath=ca_directory or None)
        if certificate:
            context.load_cert_chain(certificate, key or None, key_password or "")
        if ciphers:
            context.set_ciphers(ciphers)
    except OSError as error:
        raise ValueError(
            f"`ssl_ca`, `ssl_cert`, `ssl_key` or `ssl_cipher` cannot be used: {error}."
        ) from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates that MySQL generates would fail.
    # The system's authorities sign certificates for anyone, so only the host name identifies the server.
    context.check_hostname = mode == "VERIFY_IDENTITY" or (
        mode == "VERIFY_CA" and not (ca_file or ca_directory)
    )
    if mode == "REQUIRED":
        context.verify_mode = ssl.CERT_NONE
    return context
