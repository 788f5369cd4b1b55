import pytest

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.http import Api, Bearer, Offset

QUERY = "query($next: String) { orders(first: 2, after: $next) { nodes { id } } }"
THROTTLED = {"errors": [{"message": "Slow down", "extensions": {"code": "THROTTLED"}}]}


def create_connection(nodes, cursor=None, **fields):
    return {"nodes": nodes, "pageInfo": {"hasNextPage": bool(cursor), "endCursor": cursor or "end"}, **fields}


def create_response(orders, **fields):
    return {"data": {"orders": orders}, **fields}


def read_orders(server, query=QUERY, variables=None, **options):
    return list(Api(server.url).graphql(query, variables, **{"at": "data.orders"} | options))


def test_a_connection_is_paged_by_the_variable_passed_as_after(start_mock_server):
    pages = [([{"id": 1}], "a"), ([], "b"), ([{"id": 2}], None)]
    server = start_mock_server(*(create_response(create_connection(*page)) for page in pages))
    assert read_orders(server, variables={"day": "x"}) == [{"id": 1}, {"id": 2}]
    assert [request.body for request in server.requests] == [
        {"query": QUERY, "variables": {"day": "x", **cursor}} for cursor in ({}, {"next": "a"}, {"next": "b"})
    ]


def test_edges_are_unwrapped_and_keep_their_own_fields(start_mock_server):
    edges = [{"cursor": "a", "node": {"id": 1}}, {"role": "admin", "node": {"id": 2}}]
    server = start_mock_server(create_response({"edges": edges, "pageInfo": {"hasNextPage": False}}))
    assert read_orders(server) == [{"id": 1}, {"id": 2, "edge": {"role": "admin"}}]


def test_an_ambiguous_cursor_variable_must_be_named(start_mock_server):
    query = "query($a: String, $b: String) { orders(after: $a) { nodes { lines(after: $b) { id } } } }"
    responses = [
        create_response(create_connection([{"id": n}], cursor)) for n, cursor in enumerate(["c", None])
    ]
    with pytest.raises(PermanentError, match="cursor_variable"):
        read_orders(start_mock_server(*responses), query)
    assert len(read_orders(start_mock_server(*responses), query, cursor_variable="a")) == 2


def test_a_plain_list_is_paged_by_a_variable(start_mock_server):
    server = start_mock_server(create_response([{"id": 1}]), create_response([]))
    assert read_orders(server, paging=Offset("skip")) == [{"id": 1}]
    assert [request.body["variables"] for request in server.requests] == [{"skip": 0}, {"skip": 1}]


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ({"nodes": [{"id": 1}]}, r"Select `pageInfo \{ hasNextPage \}`"),
        ({"nodes": [{"id": 1}], "pageInfo": {"hasNextPage": True}}, "no cursor"),
        ({"nodes": [], "pageInfo": {"hasNextPage": False, "hasPreviousPage": True}}, "before its first"),
        ({"pageInfo": {"hasNextPage": False}}, "neither `nodes` nor"),
        (create_connection([{"id": 1}], totalCount=2), "totalCount' is 2"),
        (create_connection([{"id": 1}], "same"), "repeats"),
        (create_connection([None]), "is null"),
        (None, "is null"),
    ],
)
def test_a_connection_that_may_be_incomplete_is_an_error(start_mock_server, orders, message):
    with pytest.raises(PermanentError, match=message):
        read_orders(start_mock_server(create_response(orders)))


def test_the_nodes_of_a_connection_are_not_a_plain_list(start_mock_server):
    server = start_mock_server(create_response(create_connection([{"id": 1}], "a")))
    with pytest.raises(PermanentError, match="further page"):
        read_orders(server, at="data.orders.nodes")


@pytest.mark.parametrize(
    ("lines", "argument"),
    [
        (create_connection([{}], "more"), "first: 1"),
        ({"edges": [{"node": {}}]}, "first: 1"),
        ({"nodes": [{}], "totalCount": 2}, "first: 1"),
        ({"nodes": [{}], "pageInfo": {"hasNextPage": False}}, "last: 1"),
        ({"nodes": [{}], "pageInfo": {"hasNextPage": False, "hasPreviousPage": True}}, "last: $count"),
    ],
)
def test_a_nested_connection_is_never_truncated_silently(start_mock_server, lines, argument):
    nodes = [{"id": 1, "cart": {"lines": lines}}]
    page_info = {"hasNextPage": False, "hasPreviousPage": False}
    server = start_mock_server(create_response({"nodes": nodes, "pageInfo": page_info}))
    query = QUERY.replace("id", f"id cart {{ lines({argument}) {{ nodes {{ id }} }} }}")
    with pytest.raises(PermanentError, match=r'ignore_fields=\["data.orders.nodes.cart.lines"\]'):
        read_orders(server, query)
    assert read_orders(server, query, ignore_fields=["data.orders.nodes.cart.lines"]) == nodes


def test_a_complete_nested_connection_is_kept(start_mock_server):
    nodes = [{"lines": create_connection([{}]), "tags": {"nodes": [{}], "totalCount": 1}}]
    assert read_orders(start_mock_server(create_response(create_connection(nodes)))) == nodes


def test_errors_fail_despite_partial_data_and_show_no_token(start_mock_server):
    errors = [{"message": "No scope for secret-token"}, *THROTTLED["errors"]]
    server = start_mock_server(create_response(create_connection([{"id": 1}]), errors=errors))
    with pytest.raises(PermanentError, match=r"GraphQL errors: .*No scope for \*\*\*"):
        next(Api(server.url, Bearer("secret-token")).graphql(QUERY, at="data.orders"))
    assert len(server.requests) == 1


def test_a_server_error_is_left_to_the_task_retry(start_mock_server):
    with pytest.raises(PodstepsError) as error:
        read_orders(start_mock_server({"errors": [{"extensions": {"code": "INTERNAL_SERVER_ERROR"}}]}))
    assert error.type is PodstepsError


def test_throttling_is_retried_after_the_reported_delay(start_mock_server, retry_delays):
    cost = {"requestedQueryCost": 900, "throttleStatus": {"currentlyAvailable": 400, "restoreRate": 50.0}}
    server = start_mock_server(
        THROTTLED | {"extensions": {"cost": cost}},
        (200, {"Retry-After": 7}, {"errors": [{"type": "RATE_LIMITED"}]}),
        create_response(create_connection([{"id": 1}]), errors=[]),
    )
    assert (read_orders(server), retry_delays) == ([{"id": 1}], [10, 7])


@pytest.mark.parametrize("query", ["# note\nmutation { pay }", "fragment F on A { b } mutation M { pay }"])
def test_a_mutation_is_not_sent(start_mock_server, query):
    server = start_mock_server(create_response([]))
    with pytest.raises(PermanentError, match="mutation"):
        read_orders(server, query)
    assert not server.requests
    assert read_orders(server, 'query mutation { a(b: "} mutation") { c } mutation }') == []


def test_a_null_parent_is_skipped_only_on_request(start_mock_server):
    server = start_mock_server(
        lambda r: {
            "data": {"order": {"lines": create_connection([{"n": 1}])} if r.body["variables"]["id"] else None}
        }
    )
    arguments = ("query($id: ID) { order(id: $id) {lines} }", {"id": "{id}"})
    options = {"at": "data.order.lines", "for_each": [{"id": 0}, {"id": 5}]}
    with pytest.raises(NotFoundError, match=r"'data.order' .*\(parent 1\) is null"):
        read_orders(server, *arguments, **options)
    assert read_orders(server, *arguments, **options, skip_missing=True) == [{"parent_id": 5, "n": 1}]
