"""Converts `connections.yaml` to connections in the format of Airflow's LocalFilesystemBackend."""

import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from podsteps.connection_fields import build_connection
from podsteps.credentials import Connection
from podsteps.errors import PermanentError, unknown
from podsteps.project.connection_urls import get_libpq_host_options, parse_url
from podsteps.protocol import ISOLATED_VARIABLE

# A default may contain further variables, one level deep.
VARIABLE = re.compile(r"\$\{(\w+)(?::-((?:[^{}]|\{[^{}]*})*))?}")
FIELDS = ("url", "conn_type", "description", "host", "port", "login", "password", "schema", "extra")
# Each variable's value is written as NUL. An address matches if each of its host names is one variable.
VARIABLE_HOST = r"(\0|\[\0])(:[\d\0]+)?"
VARIABLE_ADDRESS = re.compile(rf"([^/]*://([^/]*@)?)?{VARIABLE_HOST}(,{VARIABLE_HOST})*([/?].*)?")
# The libpq options that select one of several hosts.
MULTI_HOST_OPTIONS = ("host", "port", "target_session_attrs", "load_balance_hosts", "connect_timeout")

type Entry = str | dict[str, Any]


@dataclass(frozen=True)
class ResolvedConnections:
    """The entries of `connections.yaml`, each by its connection's name."""

    fields: dict[str, dict[str, Any]]  # Airflow's fields, for each entry whose variables are set.
    unset_variables: dict[str, list[str]]  # For each other entry, the variables that it lacks.


def resolve_connections(
    root: Path, variables: Mapping[str, str], *, isolated: bool = False
) -> ResolvedConnections:
    """Substitute `variables` into the `connections.yaml` of the project `root`. An empty variable is unset.

    If `isolated`, ignore each entry that `variables` do not supply completely, including its host.
    """
    resolved = ResolvedConnections({}, {})
    for name, entry in _read_entries(root / "connections.yaml").items():
        expanded, unset_variables = _expand_variables(entry, variables)
        if isolated and (unset_variables or not _has_variable_host(entry, variables)):
            continue
        if unset_variables:
            resolved.unset_variables[name] = unset_variables
        else:
            resolved.fields[name] = _build_fields(name, expanded)
    return resolved


def get_connection(root: Path, variables: Mapping[str, str], name: str) -> Connection:
    """Return the connection that a step would receive, without importing Airflow.

    Args:
        root: The project's directory, against which the relative path of a SQLite file is resolved.
        variables: The values for `connections.yaml`. A URL in `AIRFLOW_CONN_<NAME>` supplies a connection
            that the file lacks.
        name: The connection id.

    Raises:
        PermanentError: The connection does not exist, is invalid, or needs an unset variable.
    """
    resolved = resolve_connections(root, variables, isolated=bool(variables.get(ISOLATED_VARIABLE)))
    if unset_variables := resolved.unset_variables.get(name):
        raise PermanentError(
            f"Connection {name!r} in connections.yaml needs {', '.join(unset_variables)}. Edit .env."
        )
    if not (fields := resolved.fields.get(name)):
        if not (url := variables.get(f"AIRFLOW_CONN_{name.upper()}")):
            raise PermanentError(f"connections.yaml: {unknown('connection', name, resolved.fields)}")
        fields = _build_fields(name, url)
    if fields["conn_type"] == "sqlite" and fields.get("host"):
        fields["host"] = root / fields["host"]
    return build_connection(name, fields, json.loads(fields["extra"]))


def read_connections(root: Path, variables: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Return Airflow's fields by connection name. Omit those with an unset variable, with one warning."""
    resolved = resolve_connections(root, variables)
    if resolved.unset_variables:
        warn_about_unset_variables(resolved.unset_variables)
    return resolved.fields


def warn_about_unset_variables(unset_variables: Mapping[str, list[str]]) -> None:
    """Print one line to stderr that names each omitted connection and its unset variables."""
    omitted = ", ".join(f"{name!r} ({', '.join(names)})" for name, names in unset_variables.items())
    print(
        "Warning: connections.yaml refers to variables that are not set in .env, so these connections are "
        f"omitted: {omitted}.",
        file=sys.stderr,
    )


def list_variables(root: Path) -> list[str]:
    """Return the names of the variables that `connections.yaml` refers to."""
    path = root / "connections.yaml"
    return [name.decode() for name in re.findall(rb"\$\{(\w+)", path.read_bytes())] if path.exists() else []


def _read_entries(path: Path) -> dict[str, Entry]:
    try:
        entries = (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}
    except yaml.YAMLError as error:
        raise PermanentError(f"connections.yaml is not valid YAML: {error}") from None
    if not isinstance(entries, dict) or not all(isinstance(entry, str | dict) for entry in entries.values()):
        raise PermanentError("Each entry of connections.yaml must be `name: URL`, or a mapping of fields.")
    return entries


def _has_variable_host(entry: Entry, variables: Mapping[str, str]) -> bool:
    """Return False for a literal host, even `localhost`, and for a service's default host: both are real."""
    expanded, _ = _expand_variables(entry, {name: "\0" for name, value in variables.items() if value})
    address = expanded if isinstance(expanded, str) else expanded.get("host", expanded.get("url"))
    return bool(VARIABLE_ADDRESS.fullmatch(str(address)))


def _expand_variables(entry: Entry, variables: Mapping[str, str]) -> tuple[Entry, list[str]]:
    """Return `entry` with `variables` substituted, and the names that have no value and no default."""
    unset_variables = set()

    def substitute_variable(match: re.Match[str]) -> str:
        name, default = match.groups()
        if not variables.get(name) and default is None:
            unset_variables.add(name)
        return str(variables.get(name) or expand_value(default or ""))

    def expand_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand_value(item) for key, item in value.items()}
        return VARIABLE.sub(substitute_variable, value) if isinstance(value, str) else value

    expanded = expand_value(entry)
    return expanded, sorted(unset_variables)


def _build_fields(name: str, entry: Entry) -> dict[str, Any]:
    explicit_fields = {"url": entry} if isinstance(entry, str) else dict(entry)
    for field in explicit_fields.keys() - FIELDS:
        raise PermanentError(f"Connection {name!r}: {unknown('field', str(field), FIELDS)}")
    if not isinstance(explicit_fields.get("extra", {}), dict):
        raise PermanentError(f"Connection {name!r}: `extra` must be a mapping of names to values.")
    try:
        url_fields = parse_url(explicit_fields.pop("url")) if "url" in explicit_fields else {}
    except ValueError:  # Its message could contain part of a password.
        raise PermanentError(
            f"Connection {name!r} has an invalid URL. In a password, write / as %2F, # as %23 and ? as %3F."
        ) from None
    fields = {"conn_type": "generic"} | url_fields | explicit_fields
    extra = url_fields.get("extra", {}) | explicit_fields.get("extra", {})
    if fields["conn_type"] == "postgres" and "host" not in explicit_fields and "," in fields.get("host", ""):
        extra = _add_libpq_hosts(extra, get_libpq_host_options(fields["host"], fields["port"]))
    return fields | {"extra": json.dumps(extra)}


def _add_libpq_hosts(extra: dict[str, Any], host_options: dict[str, str]) -> dict[str, Any]:
    """Return `extra` with `host_options`, because an Airflow connection has only one port.

    PostgresHook passes the extras to psycopg, but only those in `sqlalchemy_query` to SQLAlchemy.
    """
    extra = host_options | extra
    query = {name: extra[name] for name in MULTI_HOST_OPTIONS if name in extra}
    return extra | {"sqlalchemy_query": query | extra.get("sqlalchemy_query", {})}
