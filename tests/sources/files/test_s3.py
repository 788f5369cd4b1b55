"""Every S3 server here is a mock on loopback. `s3_bucket` also disables the instance metadata service."""

import io
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from podsteps.credentials import SOURCE_PREFIX, Connection
from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.files import read_file
from podsteps.sources.files.discovery import NoMatchingFileError, find_files
from podsteps.sources.files.filesystems import globbing, object_store
from podsteps.sources.s3 import open_source_filesystem

pytestmark = pytest.mark.usefixtures("s3_bucket")


def read_content(file):
    with file.open() as stream:
        return stream.read()


def list_key_ids(bucket):
    return {
        request["HTTP_AUTHORIZATION"].split("Credential=")[1].split("/")[0] for request in bucket.requests
    }


def test_listing_makes_no_request_for_each_file(s3_bucket, monkeypatch):
    monkeypatch.setattr(globbing, "MAX_DIRECTORY_REQUESTS", 5)
    for index in range(10):
        s3_bucket.write_file(f"in/{index}.csv", "n\n1\n")
        s3_bucket.write_file(f"in/day={index}/a.csv", "n\n1\n")
    for pattern, request_count in {"in/*.csv": 3, "in/day=*/a.csv": 4, "in/**/a.csv": 3}.items():
        s3_bucket.requests.clear()
        files = find_files(f"{s3_bucket.url}/{pattern}")
        assert (len(files), len(s3_bucket.requests)) == (10, request_count)
        assert not s3_bucket.list_downloads()
    file = files[0]
    assert (file.identity, file.size) == (f"{s3_bucket.url}/in/day=0/a.csv", 4)
    assert abs(datetime.now(UTC) - file.modified_at) < timedelta(hours=1)
    assert not file.is_written_in_place
    assert find_files(file.identity)[0].version == file.version


def test_a_glob_of_one_directory_does_not_list_its_subdirectories(s3_bucket):
    s3_bucket.write_file("in/a.csv", "")
    s3_bucket.requests.clear()
    find_files(f"{s3_bucket.url}/in/*.csv")
    assert "delimiter=%2F" in s3_bucket.requests[-1]["QUERY_STRING"]


def test_an_overwrite_after_a_read_changes_the_version(s3_bucket):
    s3_bucket.write_file("a.csv", "n\n1\n")
    [file] = find_files(f"{s3_bucket.url}/*.csv")
    assert read_content(file) == b"n\n1\n"
    s3_bucket.write_file("a.csv", "n\n2\n")
    assert find_files(f"{s3_bucket.url}/*.csv")[0].version != file.version


def test_an_object_that_changes_between_two_ranges_is_a_transient_error(s3_bucket, monkeypatch):
    monkeypatch.setattr(object_store, "REQUEST_BYTES", 4)
    s3_bucket.write_file("a.csv", "n\n1\n2\n")
    filesystem = object_store.ObjectStore("s3", open_source_filesystem)
    entry = filesystem.get_entry(f"{s3_bucket.name}/a.csv")
    filesystem.download_file(entry, io.BytesIO())
    s3_bucket.write_file("a.csv", "n\n3\n4\n")
    with pytest.raises(PodstepsError, match="changed while") as exc_info:
        filesystem.download_file(entry, io.BytesIO())
    assert exc_info.type is PodstepsError


def test_an_empty_prefix_is_distinct_from_a_missing_bucket(s3_bucket):
    with pytest.raises(NoMatchingFileError):
        find_files(f"{s3_bucket.url}/in/*.csv")
    with pytest.raises(NotFoundError, match="s3://misspelt does not exist") as exc_info:
        find_files("s3://misspelt/in/*.csv")
    assert exc_info.type is NotFoundError


def test_a_denied_listing_is_an_error(s3_bucket, start_mock_server):
    denial = (403, {}, b"<Error><Code>AccessDenied</Code><Message>vendor-secret</Message></Error>")
    server = start_mock_server(lambda request: (404, {}, b"") if request.command == "HEAD" else denial)
    connection = replace(s3_bucket.connection, extra={"endpoint_url": server.url})
    with pytest.raises(PermanentError, match="ACCESS_DENIED") as exc_info:
        find_files("s3://drop/in/*.csv", connection)
    assert exc_info.type is PermanentError
    assert "vendor-secret" not in str(exc_info.value)


@pytest.mark.parametrize("prefix", ["", SOURCE_PREFIX])
def test_a_connection_replaces_the_variables(s3_bucket, start_mock_server, monkeypatch, prefix):
    s3_bucket.write_file("a.csv", "n\n1\n")
    s3_bucket.requests.clear()
    other_server = start_mock_server(b"")
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(prefix + name, other_server.url)
    monkeypatch.setenv(f"{prefix}AWS_SESSION_TOKEN", "other-token")
    connection = s3_bucket.connection
    connection.extra.update(aws_session_token="vendor-token", region_name="eu-north-1")
    assert read_content(find_files(f"{s3_bucket.url}/*.csv", connection)[0]) == b"n\n1\n"
    assert list_key_ids(s3_bucket) == {"vendor-key-id"}
    assert {request["HTTP_X_AMZ_SECURITY_TOKEN"] for request in s3_bucket.requests} == {"vendor-token"}
    assert "/eu-north-1/" in s3_bucket.requests[0]["HTTP_AUTHORIZATION"]
    assert not other_server.requests


def test_a_connection_without_keys_uses_the_variables_unless_it_is_unsigned(s3_bucket):
    s3_bucket.write_file("a.csv", "n\n1\n")
    s3_bucket.requests.clear()
    connection = replace(s3_bucket.connection, login=None, password=None)
    find_files(f"{s3_bucket.url}/*.csv", connection)
    assert list_key_ids(s3_bucket) == {"test"}
    s3_bucket.requests.clear()
    connection.extra["config_kwargs"] = {"signature_version": "unsigned"}
    find_files(f"{s3_bucket.url}/*.csv", connection)
    assert not any("HTTP_AUTHORIZATION" in request for request in s3_bucket.requests)


def test_read_file_reads_with_the_variables(s3_bucket):
    s3_bucket.write_file("a.csv", "n\n1\n")
    assert read_file(f"{s3_bucket.url}/*.csv").read_all().to_pydict() == {"n": [1]}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("aws://id:hunter2@", "AWS_ENDPOINT_URL is set"),
        ("aws://id:hunter2@127.0.0.1:1", "it has a host"),
        ("aws://:hunter2@?endpoint_url=http://127.0.0.1:1", "set both `login`"),
        ("aws://id:hunter2@?endpoint_url=http://127.0.0.1:1&role_arn=a", "`role_arn` is not supported"),
        ("postgresql://id:hunter2@127.0.0.1:1", "`conn_type` must be aws"),
    ],
)
def test_an_ambiguous_connection_is_refused(monkeypatch, url, expected):
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", lambda **options: pytest.fail("created a client"))
    with pytest.raises(PermanentError, match=f"Connection 'vendor': .*{expected}") as exc_info:
        find_files("s3://drop/a.csv", Connection("vendor", url))
    assert "hunter2" not in str(exc_info.value)


def test_credentials_in_the_url_are_refused():
    with pytest.raises(PermanentError, match="cannot contain credentials") as exc_info:
        find_files("s3://id:hunter2/+@drop/a.csv")
    assert "hunter2" not in str(exc_info.value)
