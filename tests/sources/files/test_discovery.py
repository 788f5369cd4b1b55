import gzip
import os
import tempfile
from base64 import b64encode
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.credentials import Connection
from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.files import read_file
from podsteps.sources.files.discovery import find_files, redact_source


def read_columns(source, **options):
    return read_file(source, **options).read_all().to_pydict()


def test_a_glob_is_one_table(tmp_path):
    (tmp_path / "1.csv").write_text("Id,v\n1,2\n")
    (tmp_path / "2 [old].csv").write_text("v;id;w\n2,5;2;x\n")
    assert read_columns(f"{tmp_path}/*.csv") == {"id": [1, 2], "v": [2, 2.5], "w": [None, "x"]}
    assert read_columns(tmp_path / "2 [old].csv")["id"] == [2]


@pytest.mark.parametrize("name", ["a.csv", "*.csv"])
def test_a_missing_local_file_raises_not_found(tmp_path, name):
    with pytest.raises(NotFoundError) as exc_info:
        read_file(tmp_path / name)
    assert str(tmp_path / name) in str(exc_info.value)


@pytest.mark.parametrize("source", ["~no such user.csv", "x" * 300 + ".csv", "ftp://[bad/a.csv", "a\0.csv"])
def test_a_malformed_source_is_a_permanent_error(source):
    with pytest.raises(PermanentError):
        read_file(source)


def test_parquet_through_a_pipe(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "a.parquet")
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_bytes, args=[(tmp_path / "a.parquet").read_bytes()], daemon=True).start()
    assert read_columns(pipe, format="parquet") == {"a": [1]}


def test_a_download_leaks_no_credentials_or_temporary_files(tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    pq.write_table(pa.table({"a": [1]}), tmp_path / "a.parquet")
    (tmp_path / "a.parquet.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        base_url = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        assert read_columns(f"{base_url}/a.parquet.gz?token=hunter2") == {"a": [1]}
        with pytest.raises(NotFoundError, match=r"/b\.csv") as exc_info:
            read_file(f"{base_url}/b.csv?token=hunter2")
        server.shutdown()
    assert "hunter2" not in str(exc_info.value)
    assert not list(temporary_directory.iterdir())


def test_a_local_file_has_the_attributes_of_its_listing(tmp_path):
    (path := tmp_path / "a.csv").write_text("n\n1\n")
    os.utime(path, ns=(0, 1_700_000_000_123_456_789))
    [file] = find_files(tmp_path / "*.csv")
    assert (file.size, file.is_written_in_place) == (4, True)
    assert file.modified_at == datetime(2023, 11, 14, 22, 13, 20, 123456, UTC)
    os.utime(path, ns=(0, 1_700_000_000_123_456_790))
    assert find_files(path)[0].version != file.version


def test_a_pipe_has_no_version(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    [file] = find_files(tmp_path / "pipe")
    assert (file.size, file.modified_at, file.version, file.is_written_in_place) == (None, None, None, False)


def test_the_identity_of_a_local_file_does_not_depend_on_the_pattern(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").touch()
    (tmp_path / "link").symlink_to("in")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for pattern in ("in/a.csv", "./in//*.csv", "in/../in/?.csv", "~/in/*", "link/a.csv", "*/a.csv", "**"):
        assert [file.identity for file in find_files(pattern)] == [str(tmp_path.resolve() / "in/a.csv")]


def test_a_broken_link_is_an_error(tmp_path):
    (tmp_path / "a.csv").symlink_to("missing")
    with pytest.raises(PermanentError, match=r"Cannot open .*a\.csv"):
        read_file(tmp_path / "*.csv")


@pytest.mark.parametrize("pattern", ["in/*.csv", "**/*.csv"])
def test_an_unreadable_local_directory_is_an_error(tmp_path, monkeypatch, pattern):
    (tmp_path / "in").mkdir()
    (tmp_path / "a.csv").touch()
    list_names = os.listdir

    def deny_directory(path):  # Permission bits would not apply to root.
        if path.endswith("/in"):
            raise PermissionError(13, "Permission denied")
        return list_names(path)

    monkeypatch.setattr(os, "listdir", deny_directory)
    with pytest.raises(PermanentError, match="/in: Permission denied"):
        find_files(tmp_path / pattern)


def test_a_local_path_with_a_connection_is_refused(tmp_path):
    with pytest.raises(PermanentError, match="is a local path"):
        find_files(tmp_path / "*.csv", Connection("vendor", "sftp://127.0.0.1"))


def test_a_url_has_no_version_and_no_credentials():
    [file] = find_files("http://me:hunter2@127.0.0.1/a.csv?token=hunter2")
    assert (file.identity, file.size, file.version) == ("http://127.0.0.1/a.csv", None, None)


def test_read_file_refuses_the_name_of_a_connection():
    with pytest.raises(PermanentError, match="must be a Connection"):
        read_file("sftp:///a.csv", connection="vendor")


def test_an_http_connection_authenticates_only_to_its_own_origin(start_mock_server):
    server, other_server = start_mock_server(b"n\n1\n"), start_mock_server(b"")
    connection = Connection("vendor", server.url, "me", "p@ss/%41")
    with find_files(f"{server.url}/a.csv", connection)[0].open() as stream:
        assert stream.read() == b"n\n1\n"
    assert server.requests[0].headers["Authorization"] == f"Basic {b64encode(b'me:p@ss/%41').decode()}"
    with pytest.raises(PermanentError, match=f"cannot be used for {other_server.url}"):
        find_files(f"{other_server.url}/a.csv", connection)
    with pytest.raises(PermanentError, match="has no login"):
        find_files(f"{server.url}/a.csv", Connection("vendor", server.url))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("s3://drop/a?.zip#b.csv", "s3://drop/a?.zip#b.csv"),
        ("s3://key:hunter/2@drop/a.csv", "s3://drop/a.csv"),
        ("sftp://host:22/a@b.csv", "sftp://host:22/a@b.csv"),
        ("sftp://me:hun#ter?2@host/a?.csv", "sftp://host/a?.csv"),
        ("abfss://drop@shop/a.csv?sv=1&sig=hunter2", "abfss://drop@shop/a.csv"),
        ("https://me:hunter2@host/a.csv?token=hunter2", "https://host/a.csv"),
    ],
)
def test_a_redacted_source_keeps_its_pattern(source, expected):
    assert redact_source(source) == expected
