"""`az://CONTAINER/KEY` and `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/KEY`.

The credentials are Azure's default ones, or those of an Airflow `wasb` or `adls` connection.
"""

import os
import re
from functools import partial
from urllib.parse import urlsplit

from pyarrow import fs

from podsteps.credentials import Connection
from podsteps.errors import PermanentError
from podsteps.sources.files.filesystems.endpoints import Endpoint, parse_connection
from podsteps.sources.files.filesystems.object_store import ObjectStore, join_bucket_path

ACCOUNT_VARIABLE = "AZURE_STORAGE_ACCOUNT_NAME"
# The account's name becomes part of a host name, so nothing else may pass as one.
ACCOUNT_HOST = re.compile(r"(?P<account>[a-z0-9]+)(\.(blob|dfs)\.core\.windows\.net)?")
CREDENTIAL_OPTIONS = ("account_key", "sas_token", "client_secret")


class AzureStore(ObjectStore):
    def __init__(self, options: dict[str, str]) -> None:
        self._account = options["account_name"]
        secrets = [options[name].lstrip("?") for name in CREDENTIAL_OPTIONS if name in options]
        secrets += re.findall("sig=([^&]+)", options.get("sas_token", ""))
        super().__init__("abfss", partial(fs.AzureFileSystem, **options), secrets)

    def format_path(self, path: str) -> str:
        # A container's name is unique only within its account.
        container, slash, key = path.partition("/")
        return super().format_path(f"{container}@{self._account}.dfs.core.windows.net{slash}{key}")


def get_pattern(authority: str, path: str) -> str:
    if re.search("[?&]sig=", authority + path):
        raise PermanentError("An Azure URL cannot contain a signature. Set a connection's extra `sas_token`.")
    return join_bucket_path(authority.partition("@")[0], path, "Use a connection.")


def open_filesystem(authority: str, connection: Connection | None) -> AzureStore:
    endpoint = parse_connection(connection, "az", ("wasb", "adls", "az", "abfs", "abfss"))
    options = _parse_connection_string(endpoint) or _read_fields(endpoint)
    account = options.get("account_name")
    if not account and (options.get("account_key") or options.get("sas_token")):
        raise endpoint.create_error("it names no storage account for its key or token. Set `login`.")
    if url_host := authority.partition("@")[2].lower():
        url_account = _parse_account(url_host)
        if account and account != url_account:
            raise endpoint.create_error(f"it is for the storage account {account}, and not {url_account}.")
        account = url_account
    if not (account := account or os.environ.get(ACCOUNT_VARIABLE)):
        raise PermanentError(
            "The Azure storage account is unknown. Use a connection whose `login` is the account, a URL such "
            f"as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, or set {ACCOUNT_VARIABLE}."
        )
    options["account_name"] = _parse_account(account)
    if sas_token := options.get("sas_token"):
        # It may be a complete URL. The client appends it to the account's URL.
        options["sas_token"] = "?" + sas_token.rpartition("?")[2]
    return AzureStore({name: value for name, value in options.items() if value})


def _parse_account(host: str) -> str:
    if match := ACCOUNT_HOST.fullmatch(host):
        return match["account"]
    raise PermanentError("An Azure storage account must be written as NAME or NAME.dfs.core.windows.net.")


def _read_fields(endpoint: Endpoint) -> dict[str, str]:
    """Read the fields as Airflow does: with `tenant_id`, the login and password are a service principal."""
    tenant_id = endpoint.get_extra("tenant_id")
    account = endpoint.get_extra("account_name") or ("" if tenant_id else endpoint.login)
    if ACCOUNT_HOST.fullmatch(endpoint.host) and not endpoint.port:
        options = {"account_name": _parse_account(endpoint.host)}
    else:
        options = _get_location_options(account, endpoint.scheme, endpoint.authority)
    if tenant_id:
        return options | {
            "tenant_id": tenant_id,
            "client_id": endpoint.login,
            "client_secret": endpoint.password,
        }
    return options | {
        "account_key": endpoint.get_extra("shared_access_key", "account_key") or endpoint.password,
        "sas_token": endpoint.get_extra("sas_token"),
        "client_id": endpoint.get_extra("managed_identity_client_id"),
    }


def _parse_connection_string(endpoint: Endpoint) -> dict[str, str] | None:
    if not (text := endpoint.get_extra("connection_string")):
        return None
    fields = {name: value for name, _, value in (item.strip().partition("=") for item in text.split(";"))}
    account = fields.get("AccountName", "")
    default_url = f"https://{account}.blob.{fields.get('EndpointSuffix', 'core.windows.net')}"
    url = urlsplit(fields.get("BlobEndpoint", default_url))
    options = _get_location_options(account or url.path.strip("/"), url.scheme, url.netloc)
    options |= {"account_key": fields.get("AccountKey", "")}
    options |= {"sas_token": fields.get("SharedAccessSignature", "")}
    if not (options["account_name"] and (options["account_key"] or options["sas_token"])):
        raise endpoint.create_error(
            "`connection_string` needs AccountName, and AccountKey or SharedAccessSignature."
        )
    return options


def _get_location_options(account: str, scheme: str, authority: str) -> dict[str, str]:
    """Return the options for `ACCOUNT.blob.DOMAIN`, or for an emulator, which has the account in its path."""
    if match := re.fullmatch(r"([a-z0-9]+)\.(?:blob|dfs)(\..+)", authority):
        account, blob_authority, dfs_authority = match[1], f".blob{match[2]}", f".dfs{match[2]}"
    else:
        blob_authority = dfs_authority = authority
    return {
        "account_name": account,
        "blob_storage_authority": blob_authority,
        "dfs_storage_authority": dfs_authority,
        "blob_storage_scheme": scheme,
        "dfs_storage_scheme": scheme,
    }
