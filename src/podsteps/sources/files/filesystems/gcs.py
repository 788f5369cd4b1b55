"""`gs://BUCKET/KEY`, with Google's default credentials or an Airflow `google_cloud_platform` connection."""

import json
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from pyarrow import fs

from podsteps.credentials import Connection
from podsteps.sources.files.filesystems.endpoints import Endpoint, parse_connection
from podsteps.sources.files.filesystems.object_store import ObjectStore, join_bucket_path
from podsteps.sources.s3 import override_environment

KEY_PATH_VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"
RETRY_TIME_LIMIT = timedelta(seconds=30)  # The client's default is 15 minutes.

get_pattern = partial(join_bucket_path, hint=f"Use a connection, or set {KEY_PATH_VARIABLE}.")


class GcsStore(ObjectStore):
    lists_subdirectories = False  # pyarrow ignores the common prefixes in the response.


def open_filesystem(bucket: str, connection: Connection | None) -> GcsStore:
    endpoint = parse_connection(connection, "gs", ("google_cloud_platform", "gs", "gcs"))
    endpoint.reject_extras("key_secret_name", "credential_config_file", "impersonation_chain")
    secrets = connection.list_secrets() if connection else []
    return GcsStore("gs", partial(_create_client, endpoint), secrets)


def _create_client(endpoint: Endpoint) -> fs.FileSystem:
    scheme, _, authority = endpoint.get_extra("endpoint_url").rpartition("://")
    with ExitStack() as stack:
        key_path = endpoint.get_extra("key_path")
        if key := endpoint.extra.get("keyfile_dict"):
            key_file = stack.enter_context(NamedTemporaryFile("w"))  # Only its owner can read it.
            key_file.write(key if isinstance(key, str) else json.dumps(key))
            key_file.flush()
            key_path = key_file.name
        if key_path:
            _validate_key_file(endpoint, Path(key_path))
            # pyarrow has no parameter for a key. The client reads this file once, when it is created.
            stack.enter_context(override_environment({KEY_PATH_VARIABLE: key_path}))
        return fs.GcsFileSystem(
            anonymous=endpoint.get_extra("is_anonymous").lower() == "true",
            scheme=scheme or None,
            endpoint_override=authority.rstrip("/") or None,
            retry_time_limit=RETRY_TIME_LIMIT,
        )


def _validate_key_file(endpoint: Endpoint, path: Path) -> None:
    """The client would report an invalid key only at the first request, and may quote it."""
    try:
        is_valid = "type" in json.loads(path.read_bytes())
    except OSError, ValueError, TypeError:
        is_valid = False
    if not is_valid:
        raise endpoint.create_error("`keyfile_dict` or `key_path` is not a readable JSON key file.")
