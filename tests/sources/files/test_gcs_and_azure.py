"""A real client gets only a mock on loopback, and anonymous or static credentials."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from pyarrow import fs

from podsteps.connection_fields import build_connection
from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.files.discovery import NoMatchingFileError, find_files
from podsteps.sources.files.filesystems import open_location

KEYS = ["in/a.csv", "in/b.csv", "in/old/c.csv"]
HTTP_DATE = "Tue, 14 Nov 2023 22:13:20 GMT"


def create_connection(conn_type, extra=None, **fields):
    return build_connection("vendor", {"conn_type": conn_type, **fields}, extra or {})


def list_keys(query):
    """Return the keys and the common prefixes for a list request."""
    prefix = query.get("prefix", "")
    keys = [key for key in KEYS if key.startswith(prefix)]
    nested_keys = [key for key in keys if "delimiter" in query and "/" in key.removeprefix(prefix)]
    prefixes = {f"{prefix}{key.removeprefix(prefix).partition('/')[0]}/" for key in nested_keys}
    return [key for key in keys if key not in nested_keys], sorted(prefixes)


def respond_as_gcs(request):
    def describe_object(key):
        return {"bucket": "drop", "name": key, "size": len(key), "timeCreated": "2023-11-14T22:13:20Z"}

    bucket, _, resource = request.path.partition("?")[0].partition("/b/")[2].partition("/")
    key = unquote(resource.removeprefix("o/"))
    if bucket != "drop":
        return 403 if bucket == "private" else 404, {}, {}
    if not resource:
        return {"name": bucket}
    if resource == "o":
        keys, prefixes = list_keys(request.query)
        return {"items": list(map(describe_object, keys)), "prefixes": prefixes}
    if key not in KEYS:
        return 404, {}, {}
    return key.encode() if request.query.get("alt") == "media" else describe_object(key)


def respond_as_azure(request):
    container, _, key = unquote(request.path.partition("?")[0]).removeprefix("/shop/").partition("/")
    headers = {"Last-Modified": HTTP_DATE, "x-ms-creation-time": HTTP_DATE, "ETag": '"1"'}
    headers |= {"Date": HTTP_DATE, "Content-Type": "application/xml", "x-ms-request-id": "1"}
    headers |= {"x-ms-lease-state": "available", "x-ms-lease-status": "unlocked"}
    headers |= {"x-ms-blob-type": "BlockBlob", "x-ms-server-encrypted": "true"}
    headers |= {"x-ms-has-immutability-policy": "false", "x-ms-has-legal-hold": "false"}
    headers |= {"x-ms-default-encryption-scope": "a", "x-ms-deny-encryption-scope-override": "false"}
    if "action" in request.query:  # The client's test for a hierarchical namespace.
        return 400, {}, b""
    if container == "private":
        return 403, {"x-ms-error-code": "AuthorizationFailure"}, b""
    if container != "drop":
        return 404, {"x-ms-error-code": "ContainerNotFound"}, b""
    if request.query.get("comp") == "list":
        keys, prefixes = list_keys(request.query)
        items = [f"<BlobPrefix><Name>{prefix}</Name></BlobPrefix>" for prefix in prefixes] + [
            f"<Blob><Name>{key}</Name><Properties><Last-Modified>{HTTP_DATE}</Last-Modified>"
            f"<Content-Length>{len(key)}</Content-Length></Properties></Blob>"
            for key in keys
        ]
        body = f"<EnumerationResults><Blobs>{''.join(items)}</Blobs></EnumerationResults>"
        return 200, headers, body.encode()
    if key and key not in KEYS:
        return 404, {"x-ms-error-code": "BlobNotFound"}, b""
    if request.command == "HEAD":
        return 200, headers | {"Content-Length": len(key)}, b""
    if not key:
        return 200, headers, b""
    return 206, headers | {"Content-Range": f"bytes 0-{len(key) - 1}/{len(key)}"}, key.encode()


@pytest.fixture(params=["gs", "az", "az with a SAS token"])
def find_in_mock(request, start_mock_server):
    """`find_files` for a path on a mock server, on which each object contains its key."""
    if request.param == "gs":
        server = start_mock_server(respond_as_gcs)
        extra = {"is_anonymous": True, "endpoint_url": server.url}
        connection = create_connection("google_cloud_platform", extra)
    else:
        server = start_mock_server(respond_as_azure)
        extra = (
            {"account_key": "aHVudGVyMg=="} if request.param == "az" else {"sas_token": "sv=1&sig=hunter2"}
        )
        connection = create_connection("wasb", extra, host=server.url, login="shop")
    return lambda path: find_files(f"{request.param[:2]}://{path}", connection)


def test_objects_are_listed_and_read(find_in_mock):
    for pattern, expected in {
        "in/*.csv": KEYS[:2],
        "**": KEYS,
        "*/*/c.csv": KEYS[2:],
        KEYS[0]: KEYS[:1],
    }.items():
        for file, key in zip(find_in_mock(f"drop/{pattern}"), expected, strict=True):
            assert file.identity in (f"gs://drop/{key}", f"abfss://drop@shop.dfs.core.windows.net/{key}")
            assert (file.size, file.modified_at.timestamp()) == (len(key), 1_700_000_000)
            with file.open() as stream:
                assert stream.read() == key.encode()


@pytest.mark.parametrize(
    ("path", "expected"),
    [("drop/out/*", NoMatchingFileError), ("misspelt/in/*", NotFoundError), ("private/in/*", PermanentError)],
)
def test_each_failure_has_its_own_class(find_in_mock, path, expected):
    with pytest.raises(PermanentError) as exc_info:
        find_in_mock(path)
    assert exc_info.type is expected
    assert "hunter2" not in str(exc_info.value)


@pytest.fixture
def get_options(monkeypatch):
    """Return a function that returns the options of the client for a URL, without creating the client."""
    calls = []

    def record_options(**options):
        key_path = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
        calls.append(options | ({"key": json.loads(Path(key_path).read_text())} if key_path else {}))

    monkeypatch.setattr(fs, "GcsFileSystem", record_options)
    monkeypatch.setattr(fs, "AzureFileSystem", record_options)
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "AZURE_STORAGE_ACCOUNT_NAME"):
        monkeypatch.delenv(name, raising=False)

    def get_client_options(url, connection):
        open_location(url, connection)
        return calls.pop()

    return get_client_options


def test_a_gcs_key_is_set_only_while_the_client_is_created(get_options, tmp_path):
    key = {"type": "service_account", "private_key": "hunter2"}
    (tmp_path / "key.json").write_text(json.dumps(key))
    for extra in (
        {"keyfile_dict": key},
        {"keyfile_dict": json.dumps(key)},
        {"key_path": f"{tmp_path}/key.json"},
    ):
        assert get_options("gs://drop/a.csv", create_connection("google_cloud_platform", extra))["key"] == key
    assert "key" not in get_options("gs://drop/a.csv", None)


@pytest.mark.parametrize(
    ("url", "connection", "expected"),
    [
        ("abfss://drop@shop.dfs.core.windows.net/a", None, {}),
        ("abfs://drop/a", create_connection("wasb", login="shop", password="k"), {"account_key": "k"}),
        (
            "abfss://drop@shop/a",
            create_connection(
                "wasb", {"sas_token": "https://shop.blob.core.windows.net/?sig=s"}, login="shop"
            ),
            {"sas_token": "?sig=s"},
        ),
        (
            "az://drop/a",
            create_connection(
                "adls", {"tenant_id": "t"}, host="https://shop.dfs.core.windows.net/", login="c", password="s"
            ),
            {"tenant_id": "t", "client_id": "c", "client_secret": "s"},
        ),
        (
            "az://drop/a",
            create_connection(
                "wasb", {"connection_string": "AccountName=shop;AccountKey=k==;EndpointSuffix=example.cn"}
            ),
            {
                "account_key": "k==",
                "blob_storage_authority": ".blob.example.cn",
                "dfs_storage_authority": ".dfs.example.cn",
                "blob_storage_scheme": "https",
                "dfs_storage_scheme": "https",
            },
        ),
    ],
)
def test_the_options_of_an_azure_client(get_options, url, connection, expected):
    assert get_options(url, connection) == {"account_name": "shop", **expected}


@pytest.mark.parametrize(
    ("url", "connection", "expected"),
    [
        ("az://drop/a", None, "account is unknown"),
        ("az://drop/a?sv=1&sig=hunter2", None, "cannot contain a signature"),
        ("abfss://drop@shop.example.com/a", None, "NAME.dfs.core.windows.net"),
        (
            "abfss://drop@other/a",
            create_connection("wasb", login="shop", password="hunter2"),
            "and not other",
        ),
        ("abfss://drop@other/a", create_connection("wasb", password="hunter2"), "names no storage account"),
        ("az://drop/a", create_connection("wasb", {"connection_string": "hunter2"}), "needs AccountName"),
        ("gs://drop/a", create_connection("gs", {"keyfile_dict": "hunter2"}), "not a readable JSON key"),
        ("gs://drop/a", create_connection("gs", {"impersonation_chain": "a"}), "not supported"),
        ("gs://drop/a", create_connection("aws"), "must be google_cloud_platform"),
    ],
)
def test_invalid_settings_are_refused(get_options, url, connection, expected):
    with pytest.raises(PermanentError, match=re.escape(expected)) as exc_info:
        get_options(url, connection)
    assert "hunter2" not in str(exc_info.value)
