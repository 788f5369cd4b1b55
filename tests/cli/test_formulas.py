import csv
from decimal import Decimal

import pyarrow as pa
import pytest

from podsteps.cli.formulas import write_escaped_csv

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1", "=\n1", "+47 555 0100"]
OTHER_TEXTS = ["-5", "+1.5e-3", "-1,234.50", "-5%", "-", "a=1", "'=1", ""]


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    "data_type",
    [
        pa.string(),
        pa.large_string(),
        pa.string_view(),
        pa.binary(),
        pa.dictionary(pa.int8(), pa.string()),
        pa.json_(),
    ],
    ids=str,
)
def test_formulas_are_escaped_and_other_cells_are_unchanged(tmp_path, data_type):
    texts = pa.array([*FORMULAS, *OTHER_TEXTS, None]).cast(data_type)
    table = pa.table({"=name": texts, "-1": [Decimal("-5.0")] * len(texts)})
    assert write_escaped_csv(table.to_reader(max_chunksize=4), tmp_path / "out.csv") == len(FORMULAS) + 1
    expected = [*(f"'{text}" for text in FORMULAS), *OTHER_TEXTS, ""]
    assert read_rows(tmp_path / "out.csv") == [["'=name", "-1"], *([text, "-5.0"] for text in expected)]
