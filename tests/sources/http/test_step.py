"""The built-in step `read_api`, with the runtime's conversion of its arguments and its result."""

from types import SimpleNamespace

import pyarrow as pa
import pytest

from podsteps import Connection
from podsteps.protocol import STORE_VARIABLE, Call
from podsteps.runtime.call import call_step
from podsteps.runtime.store import Store
from podsteps.runtime.values import decode_argument


@pytest.fixture
def run_step(start_mock_server, monkeypatch, tmp_path):
    monkeypatch.setenv(STORE_VARIABLE, str(tmp_path))
    server = start_mock_server(lambda request: [] if request.path == "/none" else [{"id": request.path[1:]}])
    arguments = {"connection": Connection("shop", server.url)}
    credentials = SimpleNamespace(arguments=arguments, check_result=lambda _: None)
    return lambda **options: call_step(Call("podsteps.warehouse.steps:read_api", options, ""), credentials)


@pytest.mark.parametrize(
    ("create_parents", "expected"),
    [
        (lambda run_step: run_step(path="a"), ["a"]),
        (lambda run_step: [run_step(path="a"), run_step(path="b")], ["a", "b"]),
        (lambda run_step: run_step(path="none"), []),
        (lambda _: [{"id": "a"}], ["a"]),
        (lambda _: '[{"id": "a"}]', ["a"]),
        (lambda _: [], []),
    ],
    ids=["table", "mapped task", "empty table", "list", "template", "empty list"],
)
def test_parents_come_in_any_form_that_a_dag_passes(run_step, tmp_path, create_parents, expected):
    result = run_step(path="{id}/x", for_each=create_parents(run_step), rate_limit="5", concurrency="2")
    table = decode_argument(result, pa.Table, Store(str(tmp_path), tmp_path))
    assert table.to_pylist() == [{"parent_id": key, "id": f"{key}/x"} for key in expected]
