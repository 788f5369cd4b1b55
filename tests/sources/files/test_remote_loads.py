"""`podsteps load --connection`, with a connection from connections.yaml or from a URL."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

SFTP_CONNECTION = """
vendor:
  conn_type: sftp
  host: ${HOST}
  port: ${PORT}
  login: vendor
  extra: {host_key: "${HOST_KEY}", private_key: "${PRIVATE_KEY}"}
"""


@pytest.fixture
def load_new_files(tmp_path, warehouse_url):
    def run_load(source, connections, variables):
        for name in ("dags", "images"):
            (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / "connections.yaml").write_text(connections)
        command = [Path(sys.executable).with_name("podsteps"), "load", source, "orders", "--mode", "append"]
        subprocess.run(
            [*command, "--new-files", "--connection", "vendor"],
            cwd=tmp_path,
            env=os.environ | variables | {"PODSTEPS_WAREHOUSE_URL": warehouse_url},
            check=True,
        )

    return run_load


def test_an_s3_object_is_downloaded_once(s3_bucket, load_new_files, query):
    s3_bucket.write_file("in/a.csv", "n\n1\n")
    url = f"aws://key-id:vendor%2Fsecret@?endpoint_url={s3_bucket.endpoint_url}"
    for _ in range(2):
        load_new_files(f"{s3_bucket.url}/in/*.csv", "", {"AIRFLOW_CONN_VENDOR": url})
    assert query("select n, _source_file from orders") == [(1, f"{s3_bucket.url}/in/a.csv")]
    assert s3_bucket.list_downloads() == ["in/a.csv"]


def test_an_sftp_file_is_downloaded_once(sftp_server, load_new_files, query):
    (path := sftp_server.directory / "a.csv").write_text("n\n1\n")
    os.utime(path, (0, 1_700_000_000))
    key = ed25519.Ed25519PrivateKey.generate()
    sftp_server.authorize_key(key)
    private_key = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    variables = {"HOST": "127.0.0.1", "PORT": str(sftp_server.port), "HOST_KEY": sftp_server.host_key}
    for _ in range(2):
        load_new_files("sftp:///*.csv", SFTP_CONNECTION, variables | {"PRIVATE_KEY": private_key.decode()})
    assert query("select n, _source_file from orders") == [(1, f"{sftp_server.url}/a.csv")]
    assert (sftp_server.list_downloads(), len(sftp_server.transports)) == (["/a.csv"], 2)
