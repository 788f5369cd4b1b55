import gzip
import ssl
import subprocess
import time
from email.utils import formatdate

import pytest

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.http import Api, download, session

TRUNCATED_RESPONSES = [
    None,
    (200, {"Content-Length": 99}, b"[1]"),
    (200, {"Content-Length": None, "Transfer-Encoding": "chunked"}, b"3\r\n[1]\r\n"),
]


def create_unframed_response(body):
    return 200, {"Content-Length": None}, body


def create_slow_response(prefix):
    def write_slowly(request):
        request.wfile.write(prefix)
        while True:
            request.wfile.write(b"1")
            time.sleep(0.01)

    return write_slowly


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    options += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    path.write_bytes(subprocess.check_output(["openssl", "req", *options.split(), "-keyout", "-"]))
    return path


@pytest.fixture
def tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


@pytest.mark.parametrize(
    "response", [*TRUNCATED_RESPONSES, b'{"a": [1, ', *((code, {}, b"") for code in (408, 429, 500, 503))]
)
def test_a_transient_error_is_retried(start_mock_server, response):
    assert Api(start_mock_server(response, [1, 2]).url).get() == [1, 2]


def test_retries_back_off_and_end_in_a_transient_error(start_mock_server, retry_delays):
    with pytest.raises(PodstepsError, match=r"503 Service Unavailable.*attempt 4") as error:
        Api(start_mock_server((503, {}, b"")).url, retries=3).get()
    assert error.type is PodstepsError
    assert retry_delays == pytest.approx([0.625, 1.125, 2.125], abs=0.125)


@pytest.mark.parametrize(
    ("status", "error_class"),
    [(400, PermanentError), (401, PermanentError), (501, PermanentError), (410, NotFoundError)],
)
def test_a_permanent_error_is_not_retried(start_mock_server, retry_delays, status, error_class):
    with pytest.raises(error_class, match=str(status)):
        Api(start_mock_server((status, {}, b"")).url).get()
    assert not retry_delays


def test_retry_after_is_honoured(start_mock_server, retry_delays, monkeypatch):
    monkeypatch.setattr("podsteps.sources.http.retries.time", lambda: 1_000_000)
    header_values = ["7", formatdate(1_000_090, usegmt=True), "soon"]
    assert Api(
        start_mock_server(*((429, {"Retry-After": value}, b"") for value in header_values), [1]).url
    ).get() == [1]
    assert retry_delays == pytest.approx([7, 90, 2.125], abs=0.125)


def test_retry_after_over_the_limit_is_left_to_the_task_retry(start_mock_server, retry_delays):
    with pytest.raises(PodstepsError, match=r"3600 s.*300 s") as error:
        Api(start_mock_server((429, {"Retry-After": 3600}, b"")).url).get()
    assert (error.type, retry_delays) == (PodstepsError, [])


@pytest.mark.parametrize(
    "response",
    [
        lambda request: request.rfile.read(1) and None,
        create_slow_response(b"HTTP/1.1 200 OK\r\nEndless: "),
        create_slow_response(b"HTTP/1.1 200 OK\r\n\r\n"),
    ],
    ids=["no data", "headers", "body"],
)
def test_a_response_that_never_ends_times_out(start_mock_server, response):
    with pytest.raises(PodstepsError, match="timed out") as error:
        Api(start_mock_server(response).url, timeout=0.1, retries=0).get()
    assert error.type is PodstepsError


def test_a_slow_tls_response_times_out_and_the_retry_succeeds(
    start_mock_server, tls, certificate, monkeypatch
):
    monkeypatch.setattr(session, "_get_tls_context", lambda: ssl.create_default_context(cafile=certificate))
    assert Api(
        start_mock_server(create_slow_response(b"HTTP/1.1 200 OK\r\n\r\n"), [1], tls=tls).url, timeout=0.2
    ).get() == [1]


def test_an_untrusted_certificate_is_permanent(start_mock_server, tls):
    with pytest.raises(PermanentError, match="CERTIFICATE_VERIFY_FAILED"):
        Api(start_mock_server([], tls=tls).url).get()


def test_redirects_are_limited(start_mock_server):
    with pytest.raises(PermanentError, match="more than 10"):
        Api(start_mock_server((302, {"Location": "/again"}, b"")).url).get()


@pytest.mark.parametrize(
    "location", ["file:///etc/hostname", "http://127.0.0.1:port/", "http://127.0.0.1:99999/"]
)
def test_a_redirect_to_an_invalid_url_is_an_error(start_mock_server, location):
    with pytest.raises(PodstepsError, match=r"valid|malformed"):
        Api(start_mock_server((302, {"Location": location}, b"")).url, retries=0).get()


def test_a_download_restarts_after_each_truncation(start_mock_server, tmp_path):
    body = bytes(range(256)) * 20_000
    server = start_mock_server(*TRUNCATED_RESPONSES, (200, {"Content-Encoding": "gzip"}, gzip.compress(body)))
    download(server.url, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == body


@pytest.mark.parametrize("response", TRUNCATED_RESPONSES)
def test_a_truncated_download_leaves_no_file(start_mock_server, tmp_path, response):
    with pytest.raises(PodstepsError, match="truncated") as error:
        download(start_mock_server(response).url, tmp_path / "file")
    assert (error.type, list(tmp_path.iterdir())) == (PodstepsError, [])


def test_a_download_without_a_length_needs_two_equal_sizes(start_mock_server, tmp_path):
    download(
        start_mock_server(create_unframed_response(b"a\n"), create_unframed_response(b"a\nb\n")).url,
        tmp_path / "file",
    )
    assert (tmp_path / "file").read_bytes() == b"a\nb\n"


def test_a_missing_download_shows_the_url_without_secrets(start_mock_server, tmp_path):
    server = start_mock_server((404, {}, b""))
    with pytest.raises(NotFoundError) as error:
        download(server.url.replace("//", "//me:secret@") + "/day.csv?sig=secret", tmp_path / "file")
    assert str(error.value) == f"{server.url}/day.csv returned HTTP 404 Not Found."
    assert server.requests[0].headers["Authorization"] == "Basic bWU6c2VjcmV0"
