"""The S3 set-up of the store, the task logs and `s3://` inputs.

The store and the logs use the plain `AWS_*` variables. So do inputs, except in a pod whose store is S3:
there the project's own variables have `SOURCE_PREFIX`, and the store never uses them.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from podsteps.credentials import AWS_LOCATION_VARIABLES, AWS_VARIABLES, SOURCE_PREFIX

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


def open_directory(location: str) -> FileSystem:
    """Return a file system whose root is `location`, a local directory or `s3://BUCKET/PREFIX`."""
    from pyarrow import fs

    # Unlike the `S3FileSystem` constructor, `from_uri` resolves the bucket's region, and retries a refused
    # connection for six seconds. It cannot take a session token or timeouts, so inputs do not use it.
    filesystem, root = fs.FileSystem.from_uri(location if "://" in location else Path(location))
    return fs.SubTreeFileSystem(root, filesystem)


def open_source_filesystem(
    connection_settings: dict[str, str] | None = None, *, is_anonymous: bool = False
) -> FileSystem:
    """Return the file system for `s3://` inputs.

    It uses the variables with `SOURCE_PREFIX` if they include a key or an endpoint, or else the plain ones.
    `connection_settings`, which has the same names, replaces their endpoint, and any keys and region.
    """
    from pyarrow import fs

    settings = _get_prefixed_settings()
    variables = dict.fromkeys(AWS_LOCATION_VARIABLES) | settings if settings else {}
    if connection_settings is not None:
        variables |= dict.fromkeys(ENDPOINT_VARIABLES) | connection_settings
        if "AWS_ENDPOINT_URL" not in connection_settings:
            variables["AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"] = "true"  # A profile may name an endpoint too.
        if is_anonymous or "AWS_ACCESS_KEY_ID" in connection_settings:
            settings = connection_settings
    # The AWS SDK reads the environment's endpoint once, for each new client, and its keys at each request.
    with override_environment(variables):
        return fs.S3FileSystem(
            access_key=settings.get("AWS_ACCESS_KEY_ID"),
            secret_key=settings.get("AWS_SECRET_ACCESS_KEY"),
            session_token=settings.get("AWS_SESSION_TOKEN"),
            anonymous=is_anonymous,
            endpoint_override=os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"),
            region=os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"),
            connect_timeout=10,
            request_timeout=60,
        )


def has_endpoint_variable() -> bool:
    """Return True if the environment directs `s3://` inputs to another server than the default of AWS."""
    return any(map((_get_prefixed_settings() or os.environ).get, ENDPOINT_VARIABLES))


def _get_prefixed_settings() -> dict[str, str]:
    settings = {name: value for name in AWS_VARIABLES if (value := os.environ.get(SOURCE_PREFIX + name))}
    return settings if settings.keys() & {"AWS_ACCESS_KEY_ID", *ENDPOINT_VARIABLES} else {}


@contextmanager
def override_environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Set `variables` inside the block, for a client library that has no parameters for them."""
    original = {name: os.environ.get(name) for name in variables}
    _update_environment(variables)
    try:
        yield
    finally:
        _update_environment(original)


def _update_environment(variables: Mapping[str, str | None]) -> None:
    """Set each variable, or unset it if its value is None."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
