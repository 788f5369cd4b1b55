"""The official chart is used only if it has the sha256 that its index lists."""

from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import yaml

from podsteps.deploy import chart
from podsteps.errors import PermanentError


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.delenv("AIRFLOW_CHART", raising=False)
    release = {"version": chart.VERSION, "digest": sha256(b"the chart").hexdigest()}
    (tmp_path / "index.yaml").write_text(yaml.safe_dump({"entries": {"airflow": [release]}}))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"

        def serve_and_fetch(content):
            (tmp_path / "chart.tgz").write_bytes(content)
            return chart.fetch_chart(tmp_path, f"{url}/chart.tgz", f"{url}/index.yaml")

        yield serve_and_fetch
        server.shutdown()


def test_the_chart_is_downloaded_once(fetch):
    assert fetch(b"the chart").read_bytes() == b"the chart"
    assert fetch(b"changed since").read_bytes() == b"the chart"


def test_a_file_with_another_digest_is_rejected_and_not_cached(fetch, tmp_path):
    with pytest.raises(PermanentError, match="sha256"):
        fetch(b"something else")
    assert list((tmp_path / ".cache").iterdir()) == []


def test_a_local_copy_takes_precedence(fetch, tmp_path, monkeypatch):
    (tmp_path / "copy").write_bytes(b"a copy")
    monkeypatch.setenv("AIRFLOW_CHART", str(tmp_path / "copy"))
    assert fetch(b"the chart").read_bytes() == b"a copy"
