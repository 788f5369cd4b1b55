"""The JSON in `podsteps.ledger_memory` keeps its field names, whatever the attributes are called."""

import json
from datetime import date
from decimal import Decimal

import msgspec

from podsteps.schema.source_values import Header
from podsteps.warehouse.table_state import TableState

CONTENT = "Code;Sold;Price;Version\n7;25/03/24;2,50;1\n"
OPTIONS = {
    "mode": "history",
    "key": "code",
    "cursor": "version",
    "types": {"code": "text"},
    "first_year": 1950,
}
# What commit f0c2e94 stored after it loaded CONTENT with OPTIONS. It had no other field.
RELEASED_STATE = {
    "names": [
        [[["Code"], 0], "code"],
        [[["Sold"], 0], "sold"],
        [[["Price"], 0], "price"],
        [[["Version"], 0], "version"],
    ],
    "readings": {"sold": "dmy", "price": ","},
    "first_years": {"code": 1950, "sold": 1950, "price": 1950, "version": 1950},
    "inferred": {"sold": "date", "price": "numeric", "version": "bigint"},
    "declared": {"code": "text"},
    "cursor": ["version", "1"],
    "history_key": ["code"],
}


def test_the_released_state_decodes_to_the_right_attributes():
    assert msgspec.convert(RELEASED_STATE, TableState) == TableState(
        column_names=[(Header((name,)), name.lower()) for name in ("Code", "Sold", "Price", "Version")],
        value_formats=RELEASED_STATE["readings"],
        first_years=RELEASED_STATE["first_years"],
        inferred_types=RELEASED_STATE["inferred"],
        declared_types=RELEASED_STATE["declared"],
        cursor=("version", "1"),
        history_key=["code"],
    )


def test_a_load_stores_the_released_fields_and_the_later_ones(load, query):
    load(CONTENT, **OPTIONS)
    later_fields = {
        # The same field, whose values have since become JSON.
        "readings": {"sold": '{"date_order":"dmy"}', "price": '{"decimal_marks":{";":","}}'},
        "cursor_order": "native",
        "partial": None,
        "record_fields": None,
        "record_columns": [],
        "untyped": [],
        "truncated_after": 0,
        "new_files_since": None,
    }
    assert query("select memory from podsteps.ledger_memory") == [(RELEASED_STATE | later_fields,)]


def test_a_load_applies_the_released_state(load, query):
    load(CONTENT, **OPTIONS)
    query("update podsteps.ledger_memory set memory = %s", [json.dumps(RELEASED_STATE)])
    # Without the state, the date order, the century and the decimal mark would be ambiguous.
    load("Code;Sold;Price;Version\n8;02/04/24;1,250;2\n", mode="history", key="code", cursor="version")
    assert query("select sold, price from t where code = '8'") == [(date(2024, 4, 2), Decimal("1.25"))]
