"""`s3://BUCKET/KEY`, with the `AWS_*` variables or an Airflow `aws` connection."""

from functools import partial

from podsteps.credentials import Connection
from podsteps.sources.files.filesystems.endpoints import Endpoint, parse_connection
from podsteps.sources.files.filesystems.object_store import ObjectStore, join_bucket_path
from podsteps.sources.s3 import has_endpoint_variable, open_source_filesystem

get_pattern = partial(
    join_bucket_path, hint="Use a connection, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
)


def open_filesystem(bucket: str, connection: Connection | None) -> ObjectStore:
    if connection is None:
        return ObjectStore("s3", open_source_filesystem)
    endpoint = parse_connection(connection, "s3", ("aws", "s3"))
    config = endpoint.extra.get("config_kwargs")
    is_anonymous = isinstance(config, dict) and config.get("signature_version") == "unsigned"
    create_client = partial(open_source_filesystem, _build_settings(endpoint), is_anonymous=is_anonymous)
    return ObjectStore("s3", create_client, connection.list_secrets())


def _build_settings(endpoint: Endpoint) -> dict[str, str]:
    """Return the `AWS_*` variables that are equivalent to the connection."""
    endpoint.reject_extras("role_arn", "profile_name", "service_config")
    endpoint_url = endpoint.get_extra("endpoint_url")
    if not endpoint_url and (endpoint.host or has_endpoint_variable()):
        cause = "it has a host" if endpoint.host else "AWS_ENDPOINT_URL is set"
        raise endpoint.create_error(
            f"{cause}, so its server is ambiguous. Set the extra `endpoint_url`, "
            "which for AWS is https://s3.REGION.amazonaws.com."
        )
    key_id = endpoint.login or endpoint.get_extra("aws_access_key_id")
    secret_key = endpoint.password or endpoint.get_extra("aws_secret_access_key")
    session_token = endpoint.get_extra("aws_session_token")
    if any((key_id, secret_key, session_token)) and not (key_id and secret_key):
        raise endpoint.create_error("set both `login`, the access key ID, and `password`, the secret key.")
    settings = {
        "AWS_ACCESS_KEY_ID": key_id,
        "AWS_SECRET_ACCESS_KEY": secret_key,
        "AWS_SESSION_TOKEN": session_token,
        "AWS_ENDPOINT_URL": endpoint_url,
        "AWS_REGION": endpoint.get_extra("region_name"),
    }
    return {name: value for name, value in settings.items() if value}
