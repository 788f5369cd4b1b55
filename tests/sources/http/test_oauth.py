import logging
import traceback
from base64 import b64decode
from threading import Barrier

import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http import Api, LinkHeader, OAuth2, PageNumber

SECRET = "cl1ent+s3cret/="


@pytest.fixture
def start_token_server(start_mock_server):
    """Return a function that starts a server of numbered tokens. `{}` in a field is the token's number."""

    def start_server(**fields):
        def issue_token(_):
            token = {"access_token": "acc3ss-t0ken-{}", "token_type": "bearer", **fields}
            return {k: v.format(len(server.requests)) if isinstance(v, str) else v for k, v in token.items()}

        server = start_mock_server(issue_token)
        return server

    return start_server


def get_token_numbers(server):
    return [int(request.headers["Authorization"].rpartition("-")[2]) for request in server.requests]


def test_client_credentials_with_basic_authentication(start_mock_server, start_token_server):
    tokens, server = start_token_server(scope="other"), start_mock_server([1])
    api = Api(server.url, OAuth2(tokens.url, "me", SECRET, scope=["a", "b"], audience="shop"))
    assert [api.get(), api.get()] == [[1], [1]]
    [request] = tokens.requests
    assert request.body == {"grant_type": "client_credentials", "scope": "a b", "audience": "shop"}
    assert b64decode(request.headers["Authorization"].split()[1]) == b"me:cl1ent%2Bs3cret%2F%3D"
    assert server.requests[0].headers["Authorization"] == "Bearer acc3ss-t0ken-1"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"client_secret": SECRET, "client_auth": "body"},
            {"grant_type": "client_credentials", "client_secret": SECRET},
        ),
        ({"refresh_token": "r"}, {"grant_type": "refresh_token", "refresh_token": "r"}),
    ],
)
def test_a_client_can_authenticate_in_the_body(start_mock_server, start_token_server, options, expected):
    tokens = start_token_server()
    Api(start_mock_server([]).url, OAuth2(tokens.url, "me", **options)).get()
    assert tokens.requests[0].body == {"client_id": "me", **expected}
    assert "Authorization" not in tokens.requests[0].headers


@pytest.mark.parametrize("lifetime", [100, "100", 100.5])
def test_a_token_is_renewed_before_it_expires(start_mock_server, start_token_server, clock, lifetime):
    def respond_slowly(request):
        clock.advance(46)
        return [request.query["page"]] if len(server.requests) < 5 else []

    server = start_mock_server(respond_slowly)
    auth = OAuth2(start_token_server(expires_in=lifetime).url, "me", SECRET)
    assert list(Api(server.url, auth).records(paging=PageNumber())) == ["1", "2", "3", "4"]
    assert get_token_numbers(server) == [1, 1, 2, 2, 3]


def test_a_rejected_token_is_renewed_once_for_each_request(start_mock_server, start_token_server):
    server = start_mock_server([1], (401, {}, b""), [2], (401, {}, b""))
    with pytest.raises(PermanentError, match=r"page 3.*401"):
        list(Api(server.url, OAuth2(start_token_server().url, "me", SECRET)).records(paging=PageNumber()))
    assert get_token_numbers(server) == [1, 1, 2, 2, 3]


def test_threads_share_one_renewal(start_mock_server, start_token_server):
    barrier = Barrier(4)

    def reject_first_token(request):
        if request.headers["Authorization"].endswith("-1"):
            barrier.wait(20)
            return 401, {}, b""
        return [{}]

    tokens = start_token_server()
    api = Api(start_mock_server(reject_first_token).url, OAuth2(tokens.url, "me", SECRET))
    assert len(list(api.records("{id}", for_each=[{"id": n} for n in range(8)]))) == 8
    assert len(tokens.requests) == 2


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_rotated_refresh_token_is_used_and_reported(
    start_mock_server, start_token_server, clock, caplog, is_stored
):
    tokens, stored = start_token_server(expires_in=10, refresh_token="r3fresh-{}"), []
    callback = stored.append if is_stored else None
    auth = OAuth2(tokens.url, "me", SECRET, refresh_token="r3fresh-0", on_refresh_token=callback)
    for _ in range(2):
        Api(start_mock_server([]).url, auth).get()
        clock.advance(10)
    assert [request.body["refresh_token"] for request in tokens.requests] == ["r3fresh-0", "r3fresh-1"]
    assert stored == (["r3fresh-1", "r3fresh-2"] if is_stored else [])
    assert caplog.text.count("replaced the refresh token") == (not is_stored)
    assert "r3fresh" not in caplog.text + repr(stored)


def test_a_token_goes_only_to_the_origin_of_the_api(start_mock_server, start_token_server):
    tokens = start_token_server()
    other_origin = start_mock_server((401, {}, b""))
    server = start_mock_server((200, {"Link": f"<{other_origin.url}>; rel=next"}, [1]))
    api = Api(server.url, OAuth2(tokens.url, "me", SECRET))
    with pytest.raises(PermanentError, match="401"):
        list(api.records(paging=LinkHeader()))
    server.responses[:] = [(302, {"Location": f"{other_origin.url}/?t=acc3ss-t0ken-1"}, b"")]
    with pytest.raises(PermanentError, match="may hold a credential"):
        api.get()
    assert [request.headers["Authorization"] for request in other_origin.requests] == [None]
    assert len(tokens.requests) == 1


def test_no_token_appears_in_a_log_or_an_error(start_mock_server, start_token_server, caplog):
    caplog.set_level(logging.DEBUG)
    echo = f"acc3ss-t0ken-1 acc3ss-t0ken-2 r3fresh-0 r3fresh-2 {SECRET}"
    server = start_mock_server((401, {}, echo), (429, {}, echo), (403, {}, echo))
    auth = OAuth2(start_token_server(refresh_token="r3fresh-{}").url, "me", SECRET, refresh_token="r3fresh-0")
    with pytest.raises(PermanentError, match=r'Response: "\*\*\* \*\*\* \*\*\* \*\*\* \*\*\*"'):
        Api(server.url, auth).get()
    assert "Retrying" in caplog.text
    assert not any(word in caplog.text for word in ("t0ken", "r3fresh", "s3cret"))


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((400, {}, {"error": "invalid_grant", "hint": "r3fresh-0"}), "replaced in an earlier run"),
        ((401, {}, {"error": "invalid_client", "hint": SECRET}), 'client_auth="body"'),
        ((404, {}, b""), "404"),
        ({"error": "bad_code", "error_description": "r3fresh-0"}, "bad_code"),
        ({"token": "t0ken"}, "missing_token"),
        ({"access_token": "t0ken", "expires_in": "soon"}, "not a token response"),
        ({"access_token": "t0ken\n"}, "not printable"),
        (["t0ken"], "no valid token"),
    ],
)
def test_a_refused_grant_is_permanent_and_is_not_repeated(start_mock_server, response, message):
    tokens, server = start_mock_server(response), start_mock_server([])
    api = Api(server.url, OAuth2(tokens.url, "me", SECRET, refresh_token="r3fresh-0"))
    with pytest.raises(PermanentError, match=message) as error:
        list(api.records("{id}", for_each=[{"id": 1}, {"id": 2}], skip_missing=True))
    text = "".join(traceback.format_exception(error.value))
    assert not any(word in text for word in ("t0ken", "r3fresh", "s3cret"))
    assert (len(tokens.requests), server.requests) == (1, [])


def test_an_unavailable_token_endpoint_is_transient(start_mock_server):
    tokens = start_mock_server((503, {}, b""))
    with pytest.raises(PodstepsError, match=r"token endpoint.*503") as error:
        Api(start_mock_server([]).url, OAuth2(tokens.url, "me", SECRET)).get()
    assert (error.type, len(tokens.requests)) == (PodstepsError, 5)
