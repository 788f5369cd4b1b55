"""Which steps get the `AWS_*` settings. Every S3 server here is moto, on loopback."""

import io
import json
import subprocess
import sys
import uuid
from contextlib import contextmanager

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from werkzeug.wrappers import Request

from podsteps.credentials import SOURCE_PREFIX

pytestmark = pytest.mark.xdist_group("local")


@contextmanager
def serve_s3(key_id):
    """Yield the settings of a new server, and the set of the key ids that it receives."""
    server, key_ids = ThreadedMotoServer("127.0.0.1", 0, verbose=False), set()
    server.start()
    application = server._server.app

    def record_key_id(environ, start_response):
        if signature := Request(environ).headers.get("Authorization"):
            key_ids.add(signature.partition("Credential=")[2].partition("/")[0])
        return application(environ, start_response)

    server._server.app = record_key_id
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": key_id,
        "AWS_SECRET_ACCESS_KEY": f"{key_id}-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    try:
        yield settings, key_ids
    finally:
        server.stop()


@pytest.fixture
def source():
    """A server's settings and received key ids, and the path of a table on it."""
    file, bucket = io.BytesIO(), uuid.uuid4().hex
    pq.write_table(pa.table({"n": [1, 2]}), file)
    with serve_s3("source") as (settings, key_ids):
        url = f"{settings['AWS_ENDPOINT_URL']}/{bucket}"
        httpx.put(url, trust_env=False).raise_for_status()
        httpx.put(f"{url}/numbers.parquet", content=file.getvalue(), trust_env=False).raise_for_status()
        yield settings, key_ids, f"{bucket}/numbers.parquet"


def test_a_built_in_step_reads_s3_with_the_settings_of_the_env_file(source, project, run, podsteps, query):
    settings, key_ids, path = source
    original = (project / ".env").read_bytes()
    (project / ".env").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    try:
        assert run("aws_settings").state == "success"
        result = podsteps("show", "aws_settings", "list_aws_variables", "--json")
        assert json.loads(result.stdout) == ["AWS_EC2_METADATA_DISABLED"]
        # Checked before any s3:// address is used, because without the endpoint that is the real service.
        result = podsteps("show", "aws_settings", "get_endpoint")
        assert result.stdout == f"{settings['AWS_ENDPOINT_URL']}\n"

        assert run("s3_input", address=f"s3://{path}").state == "success"
    finally:
        (project / ".env").write_bytes(original)
    assert (query("select n from warehouse.numbers order by n"), key_ids) == ([(1,), (2,)], {"source"})


READ_AND_STORE = """
import pathlib, sys
from podsteps.runtime.store import Store
from podsteps.sources.s3 import open_source_filesystem

store, inputs = Store("s3://outputs", pathlib.Path()), open_source_filesystem()
content = inputs.open_input_file(sys.argv[1]).read()
reference = store.write("file", "a", lambda sink: sink.write(content))
print(store.open(reference).read(4), inputs.open_input_file(sys.argv[1]).read(4))
"""


def test_in_a_pod_an_s3_store_and_the_inputs_each_use_their_own_settings(source):
    source_settings, source_key_ids, path = source
    with serve_s3("store") as (store_settings, store_key_ids):
        httpx.put(f"{store_settings['AWS_ENDPOINT_URL']}/outputs", trust_env=False).raise_for_status()
        environment = store_settings | {
            SOURCE_PREFIX + name: value for name, value in source_settings.items()
        }
        environment["AWS_EC2_METADATA_DISABLED"] = "true"
        output = subprocess.check_output(
            [sys.executable, "-c", READ_AND_STORE, path], env=environment, text=True
        )
    assert output == "b'PAR1' b'PAR1'\n"
    assert (source_key_ids, store_key_ids) == ({"source"}, {"store"})
