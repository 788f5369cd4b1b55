"""Converts one call of a step to the processes that a launcher runs."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from podsteps.authoring.connections import fetch_connection
from podsteps.credentials import Connection, find_named_secrets
from podsteps.errors import PermanentError
from podsteps.launchers.process import Process
from podsteps.protocol import BUILT_IN_IMAGE, BUILT_IN_VARIABLE, Call
from podsteps.signatures import Parameter, Signature

# Not `urlsplit`, which misses a password that contains `/`, `#` or `?`, and libpq's `password=`.
URL_PASSWORD = re.compile(r"://[^/]*:.*@|password\s*=")
URL_LOGIN = re.compile(r"://([^/?#]*)@")


@dataclass(frozen=True)
class StepCode:
    image_directory: Path
    signature: Signature

    def __str__(self) -> str:
        return f"{self.image_directory.name}.{self.signature.name}"


def get_credential_type(parameter: Parameter) -> str | None:
    """Return "Secret" or "Connection" if `parameter` is annotated with that type, or else None."""
    return next(filter(parameter.has_type, ("Secret", "Connection")), None)


def check_connection_urls(code: StepCode, arguments: Any) -> None:
    """Refuse a secret in the URL for a `Connection` parameter, or in a list of URLs to expand over."""
    for parameter in code.signature.parameters:
        if get_credential_type(parameter) != "Connection" or not isinstance(arguments, dict):
            continue
        value = arguments.get(parameter.name)
        if any(map(_has_secret, value if isinstance(value, list | tuple) else [value])):
            raise PermanentError(
                f"{code}(): the URL for {parameter.name!r} contains a password or another secret, and "
                "Airflow displays a task's arguments. Add the URL to connections.yaml, with the secret "
                "in .env, and pass the connection's name."
            )


def plan_function(code: StepCode, arguments: dict[str, Any], secrets: list[str]) -> list[Process]:
    check_connection_urls(code, arguments)  # Again, for the values of templates and of other tasks.
    call = Call(
        f"steps:{code.signature.name}", dict(arguments), code.signature.text, redacted_variables=secrets
    )
    private_env: dict[str, str] = {}
    for parameter in code.signature.parameters:
        if not (credential_type := get_credential_type(parameter)):
            continue
        default_name = parameter.name.upper() if credential_type == "Secret" else parameter.name
        name = call.arguments.pop(parameter.name, None) or (default_name if parameter.required else None)
        if name is None:
            continue
        if not isinstance(name, str):
            raise PermanentError(
                f"Argument {parameter.name!r} must be the name of a {credential_type.lower()}, "
                f"not {type(name).__name__}."
            )
        if credential_type == "Secret":
            call.secrets[parameter.name] = name
        else:
            variable = call.connections[parameter.name] = f"PODSTEPS_CONNECTION_{len(private_env)}"
            private_env[variable] = json.dumps(asdict(_resolve_connection(name)))
    secret_names = list(dict.fromkeys([*secrets, *call.secrets.values()]))
    env = {BUILT_IN_VARIABLE: "1"} if code.image_directory.name == BUILT_IN_IMAGE else {}
    return [Process("base", call.build_command(), env, secrets=secret_names, private_env=private_env)]


def _has_secret(url: Any) -> bool:
    return isinstance(url, str) and bool(URL_PASSWORD.search(url) or find_named_secrets(_parse_options(url)))


def _parse_options(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.partition("?")[2]))


def _resolve_connection(name: str) -> Connection:
    """Return the Airflow connection `name`. A URL gets the fields that it would have in connections.yaml."""
    if "://" not in name:
        return fetch_connection(name)
    login = URL_LOGIN.search(name)
    url = URL_LOGIN.sub("://", name.partition("?")[0], 1) if re.match("https?:", name) else name
    return Connection(name, url, login and unquote(login[1]), extra=_parse_options(name))
