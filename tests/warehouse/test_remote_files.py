"""Loads from S3 and SFTP servers on loopback, with a connection in each interface."""

import json
import os
import time

from podsteps import Connection
from podsteps.warehouse import steps

APPEND = {"mode": "append", "new_files": True}


def test_s3_objects_are_downloaded_once(load, load_error, query, s3_bucket):
    pattern, options = f"{s3_bucket.url}/in/*.csv", APPEND | {"connection": s3_bucket.connection}
    assert load(pattern, **options).has_no_new_files
    for expected_count in (1, 0):  # The second upload has the same content.
        s3_bucket.write_file("in/a.csv", "id\n1\n")
        assert [load(pattern, **options).inserted for _ in range(2)] == [expected_count, 0]
    assert s3_bucket.list_downloads() == ["in/a.csv"] * 2
    assert query("table t") == [(1, f"{s3_bucket.url}/in/a.csv")]
    s3_bucket.write_file("in/a.csv", "id\n2\n")
    assert "has changed" in load_error(pattern, **options)


def test_equal_objects_under_two_prefixes_are_both_loaded(load, s3_bucket):
    for prefix in "ab":
        s3_bucket.write_file(f"{prefix}/x.csv", "id\n1\n")
    assert [load(f"{s3_bucket.url}/{prefix}/*", **APPEND).inserted for prefix in "abab"] == [1, 1, 0, 0]


def write_old_file(path, content):
    path.write_text(content)
    os.utime(path, (0, time.time() - 100))


def test_the_step_defers_a_recent_sftp_file_and_follows_a_rename(query, sftp_server, warehouse_url):
    def run_step():
        postgres = Connection("postgres", warehouse_url)
        result = steps.load("sftp:///*.csv", "t", postgres, connection=sftp_server.connection, **APPEND)
        return result.loaded_files, result.known_files, result.deferred_files

    write_old_file(path := sftp_server.directory / "a.csv", "id\n1\n")
    (sftp_server.directory / "b.csv").write_text("id\n2\n")
    assert [run_step(), run_step()] == [(1, 0, 1), (0, 1, 1)]
    assert sftp_server.list_downloads() == ["/a.csv"]
    assert len(sftp_server.transports) == 2
    path.rename(path.with_name("c.csv"))
    assert run_step() == (0, 1, 1)
    assert query("table t") == [(1, f"{sftp_server.url}/c.csv")]


def test_load_all_passes_its_connection_to_each_table(sftp_server, warehouse_url):
    write_old_file(sftp_server.directory / "a.csv", "id\n1\n")
    results = steps.load_all(
        dict.fromkeys("tu", "sftp:///a.csv"),
        Connection("postgres", warehouse_url),
        connection=sftp_server.connection,
        per_table={"u": APPEND},
    )
    assert [(loaded.rows, loaded.loaded_files) for loaded in results] == [(1, 0), (1, 1)]


def test_the_command_reads_its_connection_from_the_project(command, sftp_server, monkeypatch, tmp_path):
    write_old_file(sftp_server.directory / "a.csv", "id\n1\n")
    connection = sftp_server.connection
    fields = {"conn_type": "sftp", "host": "127.0.0.1", "port": sftp_server.port, "login": connection.login}
    fields |= {"password": connection.password, "extra": connection.extra}
    (tmp_path / "connections.yaml").write_text(json.dumps({"vendor": fields}))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PODSTEPS_ISOLATED", raising=False)
    result = command("sftp:///*.csv", "t", "--connection=vendor", "--mode=append", "--new-files")
    assert "Files: 1 loaded" in result.stdout, result.exception
    assert "Did you mean 'vendor'?" in str(command("sftp:///*.csv", "t", "--connection=vendr").exception)
