import inspect

import pytest

from podsteps import Connection
from podsteps.errors import PermanentError
from podsteps.sources.http import Api, read_api


@pytest.mark.parametrize(
    ("auth", "expected"),
    [
        (None, "Authorization: Basic bWU6a2V5"),
        ("basic", "Authorization: Basic bWU6a2V5"),
        ("bearer", "Authorization: Bearer key"),
        ({"type": "header_key", "name": "X-Api-Key"}, "X-Api-Key: key"),
        ({"type": "query_key", "name": "api_key"}, "?api_key=key"),
    ],
)
def test_credentials_come_from_the_connection(start_mock_server, auth, expected):
    server = start_mock_server([1])
    connection = Connection("shop", server.url, "me", "key", {"headers": {"Tenant": "t"}})
    assert list(read_api(connection, auth=auth, headers={"Version": "2"})) == [1]
    [request] = server.requests
    assert expected in f"{request.path} {request.headers}"
    assert (request.headers["Tenant"], request.headers["Version"]) == ("t", "2")


def test_oauth2_and_graphql(start_mock_server):
    server = start_mock_server({"access_token": "token"}, {"data": {"orders": [{"id": 1}]}})
    connection = Connection(
        "shop", f"{server.url}/v1", "me", None, {"token_url": "/token", "refresh_token": "r"}
    )
    options = {"graphql": "{ orders { id } }", "variables": {"a": 1}, "at": "data.orders"}
    assert list(read_api(connection, "graphql", auth={"type": "oauth2", "scope": "read"}, **options)) == [
        {"id": 1}
    ]
    assert [(request.path, request.body) for request in server.requests] == [
        ("/token", {"grant_type": "refresh_token", "client_id": "me", "scope": "read", "refresh_token": "r"}),
        ("/v1/graphql", {"query": "{ orders { id } }", "variables": {"a": 1}}),
    ]


@pytest.mark.parametrize(
    ("paging", "expected"),
    [
        ({"type": "page_number", "start": "0"}, "/?page=1"),
        ({"type": "offset", "param": "skip"}, "/?skip=1"),
        ({"type": "cursor", "at": ["next"], "optional": True}, "/?cursor=b"),
        ({"type": "next_url", "at": "next"}, "/b"),
        ("link_header", "/c"),
    ],
)
def test_paging_maps_onto_the_classes(start_mock_server, paging, expected):
    server = start_mock_server((200, {"Link": "<c>; rel=next"}, {"items": [1], "next": "b"}), {"items": []})
    assert list(read_api(Connection("shop", server.url), at="items", paging=paging)) == [1]
    assert server.requests[1].path == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paging": {"at": "next"}}, "needs a `type`"),
        ({"paging": "pages"}, "one of: page_number"),
        ({"paging": "cursor"}, "missing required field `at`"),
        ({"paging": {"type": "offset", "parm": "a"}}, "Did you mean 'param'"),
        ({"paging": {"type": "offset", "start": "x"}}, "Expected `int`"),
        ({"auth": "bearer"}, "as its password"),
        ({"auth": "oauth2"}, "token_url"),
        ({"auth": {"type": "oauth2", "token_url": "/t"}}, "as its login"),
        ({"auth": "h1dden"}, "one of: basic"),
        ({"auth": {"type": "bearer", "token": "h1dden"}}, "is a credential"),
        ({"auth": {"type": "query_key", "name": "k", "key": "h1dden"}}, "belong in the connection"),
        ({"headers": {"Authorization": "h1dden"}}, "is a credential"),
        ({"params": {"api_key": "h1dden"}}, "is a credential"),
        ({"path": "a?b=1&access_token=h1dden"}, "is a credential"),
        ({"body": {"users": [{"password": "h1dden"}]}}, "is a credential"),
        ({"path": "orders/{id}", "for_each": None}, "`for_each` is not set"),
        ({"params": {"order": "{id}"}}, "`for_each` is not set"),
        ({"variables": {}}, "only with `graphql`"),
        ({"graphql": "{ a }", "body": {}}, "does not apply"),
        ({"graphql": "{ a }"}, "needs the path"),
    ],
)
def test_an_invalid_option_sends_no_request(start_mock_server, options, message):
    server = start_mock_server([])
    with pytest.raises(PermanentError, match=message) as error:
        list(read_api(Connection("shop", server.url), **options))
    assert "h1dden" not in str(error.value)
    assert not server.requests


def test_the_step_has_every_option_of_the_client():
    from podsteps.warehouse import steps

    names = {name for f in (Api, Api.records, Api.graphql) for name in inspect.signature(f).parameters}
    expected = names - {"self", "base", "query"} | {"connection", "graphql"}
    assert set(inspect.signature(steps.read_api).parameters) == expected
