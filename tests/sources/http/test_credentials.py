import logging
import traceback

import pytest

from podsteps.credentials import Connection
from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http import Api, Basic, Bearer, HeaderKey, LinkHeader, QueryKey, download

KEY = "secret-key"
ENCODED = "bWU6c2VjcmV0LWtleQ=="
AUTH_SCHEMES = {
    "bearer": (lambda url: Api(url, Bearer(KEY)), f"Authorization: Bearer {KEY}"),
    "basic": (lambda url: Api(url, Basic("me", KEY)), f"Authorization: Basic {ENCODED}"),
    "connection": (lambda url: Api(Connection("shop", url, "me", KEY)), f"Authorization: Basic {ENCODED}"),
    "userinfo": (lambda url: Api(url.replace("//", f"//me:{KEY}@")), f"Authorization: Basic {ENCODED}"),
    "header key": (lambda url: Api(url, HeaderKey("X-Id", KEY)), f"X-Id: {KEY}"),
    "plain header": (lambda url: Api(url, headers={"Referer": KEY}), f"Referer: {KEY}"),
    "query key": (lambda url: Api(url, QueryKey("id", KEY)), f"id={KEY}"),
    "base query": (lambda url: Api(f"{url}?id={KEY}"), f"id={KEY}"),
    "base path": (lambda url: Api(f"{url}/v1/{KEY}/"), f"/v1/{KEY}/"),
}
parametrize_schemes = pytest.mark.parametrize(
    ("create_api", "credential"), AUTH_SCHEMES.values(), ids=AUTH_SCHEMES
)


def format_request(request):
    return f"{request.path}\n{request.headers}"


def has_key(text):
    return KEY in text or ENCODED in text


@parametrize_schemes
def test_credentials_are_sent_only_to_the_base_origin(start_mock_server, create_api, credential):
    other_origin = start_mock_server((200, {"Link": "<on>; rel=next"}, [2]), [3])
    base_origin = start_mock_server(
        (302, {"Location": "moved", "Set-Cookie": f"session={KEY}"}, b""),
        (200, {"Link": "<second>; rel=next"}, [1]),
        (307, {"Location": f"{other_origin.url}/file"}, b""),
    )
    assert list(create_api(base_origin.url).records("first", paging=LinkHeader())) == [1, 2, 3]
    assert [credential in format_request(request) for request in base_origin.requests] == [True] * 3
    assert [has_key(format_request(request)) for request in other_origin.requests] == [False] * 2


@pytest.mark.parametrize("scheme", ["query key", "base query", "base path"])
def test_a_redirect_that_copies_the_key_to_another_origin_is_rejected(start_mock_server, scheme):
    other_origin = start_mock_server([])
    base_origin = start_mock_server(
        lambda request: (301, {"Location": other_origin.url + request.path.replace("v1", "v2")}, b"")
    )
    with pytest.raises(PermanentError, match="may hold a credential"):
        AUTH_SCHEMES[scheme][0](base_origin.url).get("drinks")
    assert not other_origin.requests


def test_a_download_follows_a_cross_origin_redirect_unless_it_copies_a_token(start_mock_server, tmp_path):
    other_origin = start_mock_server(b"rows")
    base_origin = start_mock_server(lambda request: (302, {"Location": other_origin.url + request.path}, b""))
    download(f"{base_origin.url}/day?format=csv", tmp_path / "file")
    with pytest.raises(PermanentError, match="may hold a credential"):
        download(f"{base_origin.url}/day?token={KEY}", tmp_path / "file")
    assert [request.path for request in other_origin.requests] == ["/day?format=csv"]


@parametrize_schemes
def test_no_failure_shows_a_credential_that_the_server_echoes(
    start_mock_server, closed_port, caplog, create_api, credential
):
    caplog.set_level(logging.DEBUG)
    failures = [
        (401, {"Echo": credential}, credential),
        (503, {}, credential),
        (302, {"Location": f"/{KEY}"}, b""),
        (302, {"Location": f"http://127.0.0.1:{KEY}/"}, b""),
        {"items": credential},
        credential.encode(),
        lambda request: request.wfile.write(f"{credential}\r\n\r\n".encode()) and None,
    ]
    server = start_mock_server()
    for url, failure in [
        *((server.url, failure) for failure in failures),
        (f"http://127.0.0.1:{closed_port}", None),
    ]:
        server.responses[:] = [failure]
        with pytest.raises(PodstepsError, match=r"127\.0\.0\.1.*/drinks") as error:
            list(create_api(url).records("drinks", at="items"))
        assert not has_key("".join(traceback.format_exception(error.value)))
        assert error.value.__context__ is None
    assert "Retrying" in caplog.text
    assert not has_key(caplog.text)


@pytest.mark.parametrize(
    ("base", "auth"),
    [
        (f"127.0.0.1/{KEY}", None),
        (f"http://me:{KEY}/x@127.0.0.1", None),
        ("http://127.0.0.1", Bearer(f"{KEY}\n")),
    ],
)
def test_a_malformed_url_or_token_is_rejected_without_quoting_it(base, auth):
    with pytest.raises(PermanentError) as error:
        Api(base, auth).get()
    assert not has_key("".join(traceback.format_exception(error.value)))
