import gzip
import html
import json
import re
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest

from podsteps import Secret
from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.http import Api, Basic, QueryKey, download
from podsteps.sources.http.excerpts import EXCERPT_LENGTH, SCANNED_LENGTH, create_excerpt

KEY = 'Zq/9+Xw "ÿ>?&Jk=77%41~Vv'
ENCODINGS = {
    "plain": str,
    "url": lambda text: quote(text, safe=""),
    "lower-case url": lambda text: re.sub("%..", lambda match: match[0].lower(), quote(text)),
    "form": quote_plus,
    "double url": lambda text: quote(quote(text)),
    "json": lambda text: json.dumps(text)[1:-1].replace("/", r"\/").replace("+", r"\u002B"),
    "double json": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "html": html.escape,
    "base64": lambda text: b64encode(text.encode()).decode().rstrip("="),
    "url-safe base64": lambda text: urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "truncated": lambda text: text[:12],
}


@pytest.mark.parametrize("key", [KEY, "p/w d1"])
@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_an_encoded_secret_is_masked(encode, key):
    assert create_excerpt(f"bad key [{encode(key)}], sorry", [key]) == "bad key [***], sorry"


@pytest.mark.parametrize("prefix", ["me:", "you:", "them:"])
def test_a_secret_inside_a_base64_value_is_masked(prefix):
    excerpt = create_excerpt(b64encode(f"{prefix}{KEY}!".encode()).decode(), [KEY])
    assert re.fullmatch(r"\w{4,7}\*\*\*[\w=]{1,5}", excerpt)


def test_a_secret_is_masked_wherever_the_excerpt_ends():
    for length in range(EXCERPT_LENGTH - len(KEY), EXCERPT_LENGTH):
        assert set(create_excerpt("-" * length + KEY + "-" * 50, [KEY])) <= set("-*.")
    for length in range(SCANNED_LENGTH - len(KEY), SCANNED_LENGTH):
        assert set(create_excerpt(" " * length + KEY + "-", [KEY])) <= set("-*.")


def test_an_excerpt_is_one_printable_line():
    assert (
        create_excerpt("a\r\n\x1b[2J  b\\n\\ud800" + "c" * 600, []) == "a [2J b \\ud800" + "c" * 486 + "..."
    )


def test_a_client_error_shows_the_response_without_any_secret_of_the_request(start_mock_server):
    def echo_request(request):
        text = f"Invalid api v1 field. {request.path} {request.headers['Authorization']} {request.content}"
        return 422, {"Content-Encoding": "gzip"}, gzip.compress(f"{text} h1dden-5".encode())

    api = Api(
        f"{start_mock_server(echo_request).url}/api/v1/h1dden-1", Basic("me", "pw"), {"X": "Key h1dden-5"}
    )
    with pytest.raises(PermanentError) as error:
        api.post(
            "a", {"user": {"password": "qwerty-2"}, "b": [Secret("asdfgh-3")]}, {"c": Secret("zxcvbn-4")}
        )
    assert str(error.value).endswith(
        "Response: Invalid api v1 field. /api/v1/***/a?c=*** Basic *** "
        '{"user":{"password":"***"},"b":["***"]} ***'
    )


def test_a_key_that_is_sent_as_the_login_is_masked(start_mock_server):
    with pytest.raises(PermanentError, match=r"Response: No user \*\*\*$"):
        Api(start_mock_server((401, {}, b"No user h1dden-key")).url, Basic("h1dden-key", "X")).get()


def test_a_download_error_shows_the_response_without_the_signature(start_mock_server, tmp_path):
    server = start_mock_server(lambda request: (403, {}, f"Expired: {request.path}".encode()))
    with pytest.raises(PermanentError, match=r"Response: Expired: /a\?sig=\*\*\*$"):
        download(f"{server.url}/a?sig=abcdef", tmp_path / "file")


@pytest.mark.parametrize("headers", [{"Content-Length": 99}, {"Content-Encoding": "gzip"}])
def test_an_unreadable_error_body_does_not_hide_the_status(start_mock_server, headers):
    with pytest.raises(PermanentError, match="400"):
        Api(start_mock_server((400, headers, b"bad")).url, QueryKey("k", KEY)).get()


def test_a_server_error_is_not_quoted(start_mock_server):
    with pytest.raises(PodstepsError, match=r"Error\. No retries"):
        Api(start_mock_server((500, {}, b"stack trace")).url).get()
