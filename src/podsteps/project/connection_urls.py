"""Parses a URL into the fields of an Airflow connection."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

# `urlsplit` rejects a list of hosts that has several ports or an IPv6 address.
MULTI_HOST_URL = re.compile(
    r"(?P<prefix>(?!https?:|smtps?:)[^/]*://(?:[^/?#]*@)?)(?P<hosts>[^/?#@]*,[^/?#@]*)(?P<suffix>[/?#].*)?",
    re.IGNORECASE,
)
DRIVER_PREFIX = re.compile(r"\w+(\+\w+)://")


def parse_url(url: str) -> dict[str, Any]:
    """Return the connection fields of `url`, with `extra` as a dictionary. Raise ValueError if it is invalid.

    For a multi-host URL, `host` is the comma-separated list including the ports, and `port` is None.
    """
    if match := MULTI_HOST_URL.fullmatch(url):
        _parse_hosts(match["hosts"])  # Validates them.
        return parse_url(f"{match['prefix']}placeholder{match['suffix'] or ''}") | {"host": match["hosts"]}
    # `urlsplit` rejects an underscore in a scheme, as in `oracle+cx_oracle`. A file's name may contain `#`.
    driver = match[1] if (match := DRIVER_PREFIX.match(url)) else ""
    parts = urlsplit(url.replace(driver, "", 1), allow_fragments=not url.startswith("sqlite"))
    if not parts.scheme:
        raise ValueError("The URL has no scheme.")
    is_http = parts.scheme in ("http", "https")
    if not is_http and ":" in parts.netloc and not parts.username and "@" in parts.path + parts.fragment:
        raise ValueError("The start of the URL's password would be read as its port.")
    extra: dict[str, Any] = dict(parse_qsl(parts.query))
    conn_type = {"postgresql": "postgres"}.get(parts.scheme + driver, parts.scheme + driver)
    # A second slash makes the path of a file absolute: sqlite:///relative or sqlite:////absolute.
    path = parts.path.lstrip("/") if conn_type == "postgres" else parts.path.removeprefix("/")
    fields = {
        "conn_type": conn_type,
        "host": unquote(parts.hostname or ""),
        "port": parts.port,
        "login": parts.username and unquote(parts.username),
        "password": parts.password and unquote(parts.password),
        "schema": unquote(path) or None,
        "extra": extra,
    }
    if is_http:
        base_url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        fields |= {"conn_type": "http", "host": base_url, "port": None, "schema": None}
        if parts.path.strip("/"):
            # The path may contain an API key, and Airflow masks an extra whose name contains "secret".
            extra["secret_path"] = parts.path.rstrip("/")
    elif parts.scheme in ("smtp", "smtps"):
        # smtps uses implicit TLS. smtp upgrades with STARTTLS, unless the URL has ?disable_tls=true.
        extra["disable_tls" if parts.scheme == "smtps" else "disable_ssl"] = True
        fields["conn_type"] = "smtp"
    elif parts.scheme == "sqlite" and not parts.netloc:  # SqliteHook reads the file's path from `host`.
        fields |= {"conn_type": "sqlite", "host": unquote(path), "schema": None}
    return fields


def get_libpq_host_options(hosts: str, default_port: int | str | None) -> dict[str, str]:
    """Return libpq's `host` and `port` options for `hosts`, such as `db1:5432,[::1]:5433`."""
    addresses = _parse_hosts(hosts)
    return {
        "host": ",".join(host for host, _ in addresses),
        "port": ",".join(str(port or default_port or "") for _, port in addresses),
    }


def _parse_hosts(hosts: str) -> list[tuple[str, int | None]]:
    """Return the name and the port of each host. An empty name is invalid: libpq would use its default."""
    addresses = [urlsplit(f"//{address}") for address in hosts.split(",")]
    if not all(address.hostname for address in addresses):
        raise ValueError("The URL has an empty host name.")
    return [(unquote(address.hostname or ""), address.port) for address in addresses]
