"""Splits a `Connection` or a URL into the fields from which a file system's options are built."""

from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from podsteps.credentials import Connection
from podsteps.errors import PermanentError


@dataclass(frozen=True)
class Endpoint:
    """An absent field is empty. The default instance stands for no connection."""

    connection_name: str = ""
    scheme: str = ""  # Of a `host` field that is a URL, such as https://example.com.
    host: str = ""
    port: int | None = None
    login: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    extra: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}" if self.port else host

    def get_extra(self, *names: str) -> str:
        """Return the first of the extras `names` that is set, as text, or an empty string."""
        return next((str(self.extra[name]) for name in names if self.extra.get(name)), "")

    def reject_extras(self, *names: str) -> None:
        """Raise if one of the extras `names` is set. Ignoring it would select other credentials."""
        for name in filter(self.extra.get, names):
            raise self.create_error(f"the extra `{name}` is not supported for file inputs.")

    def create_error(self, message: str) -> PermanentError:
        return PermanentError(f"Connection {self.connection_name!r}: {message}")


def parse_connection(connection: Connection | None, scheme: str, types: tuple[str, ...]) -> Endpoint:
    """Return the fields of `connection`, which must have one of `types` to be used for `scheme` URLs."""
    if connection is None:
        return Endpoint()
    connection_type, _, location = connection.url.partition("://")
    # Airflow writes `_` as `-`. An entry of connections.yaml without a `conn_type` is generic.
    if connection_type.lower().replace("-", "_") not in (*types, "generic"):
        raise Endpoint(connection.name).create_error(
            f"it cannot be used for {scheme}:// URLs. Its `conn_type` must be {types[0]}."
        )
    location, _, query = location.partition("?")
    # For a `host` field that is a URL, Airflow writes TYPE://SCHEME://LOGIN:PASSWORD@HOST.
    host_scheme, _, location = location.rpartition("://")
    endpoint = parse_authority(location.partition("/")[0], f"Connection {connection.name!r}")
    return replace(
        endpoint,
        connection_name=connection.name,
        scheme=host_scheme,
        login=connection.login or endpoint.login,
        password=connection.password or endpoint.password,
        extra=dict(parse_qsl(query)) | connection.extra,
    )


def parse_authority(authority: str, description: str) -> Endpoint:
    """Parse `LOGIN:PASSWORD@HOST:PORT`. An error refers to it by `description`, and quotes no part of it."""
    user_info, _, address = authority.rpartition("@")
    login, _, password = user_info.partition(":")
    try:
        parts = urlsplit(f"//{address}")
        # Airflow percent-encodes the `host` field, which may include a scheme, a port and a path.
        host = unquote(parts.hostname or "").rpartition("://")[2].partition("/")[0].lower()
        port = parts.port
        if host.count(":") == 1:
            host, port = host.partition(":")[0], urlsplit(f"//{host}").port
    except ValueError:
        pass
    else:
        return Endpoint(host=host.strip("[]"), port=port, login=unquote(login), password=unquote(password))
    raise PermanentError(f"{description} has an invalid host or port. In a password, write / as %2F.")
