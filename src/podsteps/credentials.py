"""The two types of credential that a step requests by annotating a parameter."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

_SECRET_NAME = re.compile(
    "key|token|secret|sig|pass|pwd|auth|cookie|odbc_connect|connection_string", re.IGNORECASE
)

AWS_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
AWS_LOCATION_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION", "AWS_DEFAULT_REGION")
# What a built-in step's pod gets from the project's secrets. A worker may not list those to match `AWS_*`.
AWS_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    *AWS_SECRET_VARIABLES,
    *AWS_LOCATION_VARIABLES,
    "AWS_EC2_METADATA_DISABLED",
    "AWS_MAX_ATTEMPTS",
    "AWS_REQUEST_CHECKSUM_CALCULATION",
    "AWS_RESPONSE_CHECKSUM_VALIDATION",
    "AWS_RETRY_MODE",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
)
# Prefixes those names in a pod whose store is S3, where the plain names belong to the store.
SOURCE_PREFIX = "PODSTEPS_SOURCE_"


class Secret(str):
    """The value of a secret, as a string whose `repr` is masked.

    A step's parameter `shop_key: Secret` receives the secret `SHOP_KEY`, unless the DAG passes another name.
    The value is masked in the step's output. The task fails without a retry if the secret does not exist, or
    if the step's result contains a secret of five or more characters.
    """

    def __repr__(self) -> str:
        return "Secret(***)"


@dataclass(frozen=True)
class Connection:
    """An Airflow connection.

    A step's parameter `shop: Connection` receives the connection `shop`, unless the DAG passes another name.
    The task fails without a retry if the connection does not exist.

    Attributes:
        name: The connection id.
        url: For a database or an SFTP server, the complete URL. For HTTP, the base URL without login or
            password.
        login: The user name, if any.
        password: The password, if any. It is masked in the step's output.
        extra: The connection's extra fields. Those with names such as `api_key` or `token` are masked too.
    """

    name: str
    url: str = field(repr=False)
    login: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    extra: dict[str, Any] = field(default_factory=dict, repr=False)

    def list_secrets(self) -> list[str]:
        """Return the values that must be masked in logs."""
        return [*filter(None, [self.password]), *find_named_secrets(self.extra)]


def find_named_secrets(values: Mapping[str, Any]) -> list[str]:
    """Return the strings in `values`, at any depth, whose keys indicate a credential."""
    secrets = []
    for name, value in values.items():
        if isinstance(value, Mapping):
            secrets += find_named_secrets(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            secrets.append(value)
    return secrets
