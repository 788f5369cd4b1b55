"""Converts the fields of an Airflow connection to the `Connection` that a step receives."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any
from urllib.parse import quote, urlencode

from podsteps.credentials import Connection

URL_FIELDS = ("conn_type", "host", "port", "login", "password", "schema")
# Extras that are meant for Airflow's hooks, and not for the server.
HOOK_OPTIONS = ("cursor", "sqlalchemy_query", "sqlalchemy_scheme")
HOOK_OPTIONS_BY_TYPE = {
    "mysql": ("client", "local_infile"),
    "mssql": ("dbapi_driver",),
    "oracle": ("fetch_decimals", "fetch_lobs", "module"),
}
IPV6_ADDRESS = re.compile(r"[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", re.IGNORECASE)


@dataclass(frozen=True)
class _Url:
    scheme: str
    host: str
    port: int | str | None
    path: str
    options: dict[str, Any]


def build_connection(name: str, fields: Mapping[str, Any], extra: dict[str, Any]) -> Connection:
    """Return the connection `name`. `fields` has any of `URL_FIELDS`, and `extra` is decoded."""
    # YAML reads a password of digits as a number.
    login, password = (None if fields.get(key) is None else str(fields[key]) for key in ("login", "password"))
    conn_type = (fields.get("conn_type") or "generic").lower()
    ignored_options = (*HOOK_OPTIONS, *HOOK_OPTIONS_BY_TYPE.get(conn_type, ()))
    options = {key: value for key, value in extra.items() if key not in ignored_options}
    url = _Url(
        conn_type, str(fields.get("host") or ""), fields.get("port"), str(fields.get("schema") or ""), options
    )
    if conn_type in ("http", "https"):
        return Connection(name, _format_base_url(url), login, password, extra)
    return Connection(
        name, _format_url(_apply_hook_rules(url, extra), login, password), login, password, extra
    )


def _apply_hook_rules(url: _Url, extra: Mapping[str, Any]) -> _Url:
    """Return the URL that reaches the same database as the Airflow hook of the connection's type."""
    options = dict(url.options)
    match url.scheme:
        case "postgres" if "," in str(options.get("host", "")):
            hosts = _join_libpq_hosts(options.pop("host"), str(options.pop("port", None) or url.port or ""))
            return replace(url, host=hosts, port=None, options=options)
        case "sqlite":
            return replace(url, host="", port=None, path=url.host or url.path)
        case "mssql":
            driver = str(extra.get("dbapi_driver", "pymssql")).lower().replace("_", "")
            # Only SQLAlchemy's default driver, pyodbc, has these options.
            scheme = "mssql" if options.keys() & {"driver", "odbc_connect"} else f"mssql+{driver}"
            return replace(url, scheme=extra.get("sqlalchemy_scheme", scheme))
        case "oracle" if "service_name" in options:
            schema_option = {"current_schema": url.path} if url.path else {}
            return replace(url, path="", options=options | schema_option)
        case "oracle" if "sid" in options:
            return replace(url, path=options.pop("sid"), options=options)
        case "oracle" if "dsn" in options:
            return replace(url, host="", port=None, path="")
    return url


def _format_url(url: _Url, login: str | None, password: str | None) -> str:
    dialect, plus, driver = url.scheme.partition("+")
    scheme = f"{dialect.replace('_', '-')}{plus}{driver}"
    protocol, _, host = url.host.rpartition("://")
    if protocol not in ("", url.scheme):
        scheme += f"://{protocol}"
    user = quote(login or "", safe="") + ("" if password is None else f":{quote(password, safe='')}")
    if IPV6_ADDRESS.fullmatch(host):
        host = f"[{host}]"
    elif "," in host and not url.port:
        host = host.replace("/", "%2F")
    else:  # SQLAlchemy does not decode a host, such as SQL Server's `server\instance`.
        host = quote(host, safe="\\")
    port = f":{url.port}" if url.port else ""
    path = f"/{quote(url.path)}" if url.path or dialect == "sqlite" else ""
    options = {key: json.dumps(item) if isinstance(item, dict) else item for key, item in url.options.items()}
    query = f"?{urlencode(options, quote_via=quote)}" if options else ""
    return f"{scheme}://{f'{user}@' if user else ''}{host}{port}{path}{query}"


def _join_libpq_hosts(hosts: str, ports: str) -> str:
    """Return libpq's options `hosts` and `ports` as in a URL, such as `db1:5432,[::1]:5433`."""
    names = [f"[{host}]" if ":" in host else host for host in hosts.split(",")]
    pairs = zip(names, cycle(ports.split(",")))  # A single port applies to every host.
    return ",".join(f"{name}:{port}" if port else name for name, port in pairs)


def _format_base_url(url: _Url) -> str:
    """Read the fields as HttpHook does: `host` may be a complete URL, and `schema` is the URL's scheme."""
    scheme, _, location = url.host.rpartition("://")
    host, slash, path = location.partition("/")
    port = f":{url.port}" if url.port else ""
    return f"{scheme or url.path or url.scheme}://{host}{port}{slash}{path}"
