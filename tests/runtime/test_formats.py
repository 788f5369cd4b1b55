"""v1/ holds data in version 1 of each format. Stored runs must stay readable, so never regenerate it."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from podsteps import PermanentError
from podsteps.protocol import Call, Receipt
from podsteps.runtime.store import Store, get_run_directory
from podsteps.runtime.values import decode_argument

V1 = Path(__file__).with_name("v1")
RECEIPT = Receipt.from_json((V1 / "receipt.json").read_text())


def test_a_v1_receipt_resolves_to_its_table_and_its_file(tmp_path):
    store = Store(str(V1 / "store"), tmp_path)
    orders = decode_argument(RECEIPT.value["orders"], pa.Table, store)
    assert orders.to_pydict() == {"id": [1, None], "price": [Decimal("2.550"), Decimal("0.001")]}
    assert decode_argument(RECEIPT.value["note"], Path, store).read_text() == "kept\n"


def test_the_directory_of_a_run_is_unchanged():
    assert RECEIPT.value["note"]["path"].startswith(
        f"{get_run_directory('sales', 'manual__2024-03-01T00:00')}/"
    )


def test_a_v1_call_still_runs(run_step, store):
    shutil.copytree(V1 / "store", store.location, dirs_exist_ok=True)
    source = "def step(orders, factor: int):\n    return len(orders) * factor"
    assert run_step(source, (V1 / "call.json").read_text()).value == 6


@pytest.mark.parametrize(("message_class", "file_name"), [(Call, "call.json"), (Receipt, "receipt.json")])
def test_a_message_is_written_with_the_v1_fields_in_their_order(message_class, file_name):
    text = (V1 / file_name).read_text().strip()
    message = message_class.from_json(text)
    assert message.to_json() == text
    assert list(message_class.JSON_FIELDS.values()) == list(vars(message))


@pytest.mark.parametrize("message_class", [Call, Receipt])
def test_a_newer_message_is_rejected_with_both_versions(message_class):
    with pytest.raises(PermanentError, match="has format 2, and this podsteps reads format 1"):
        message_class.from_json(json.dumps({"format": 2, "anything": "new"}))


def test_a_newer_layout_is_rejected_with_both_versions(store):
    with pytest.raises(PermanentError, match="layout v2, and this podsteps reads v1"):
        store.open({"podsteps": "file", "path": "v2/sales/note.txt", "bytes": 5})
