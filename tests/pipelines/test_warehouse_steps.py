import inspect
from datetime import date

import pyarrow as pa
import pytest

from podsteps import PermanentError
from podsteps.runtime.values import decode_argument

pytestmark = pytest.mark.xdist_group("pipelines")


def test_a_file_loads_with_its_options_and_advances_the_cursor(steps, warehouse, tmp_path):
    load, cursor = steps("warehouse").load, steps("warehouse").cursor
    (tmp_path / "visits.csv").write_text("day;code\n01/02/2024;7\n")
    assert cursor("visits", warehouse.connection) is None
    options = {"mode": "append", "cursor": "day", "date_order": "dmy", "types": {"code": "text"}}
    for data in (tmp_path / "visits.csv", str(tmp_path / "*.csv")):
        load(data, "visits", warehouse.connection, **options)
    assert warehouse.query("select * from visits") == [(date(2024, 2, 1), "7")]
    assert cursor("visits", warehouse.connection) == date(2024, 2, 1)


def test_a_dag_may_pass_paths_instead_of_tables(steps):
    load, load_all = (
        inspect.get_annotations(step) for step in (steps("warehouse").load, steps("warehouse").load_all)
    )
    assert decode_argument("data/*.csv", load["data"], store=None) == "data/*.csv"
    assert decode_argument({"visits": "data/*.csv"}, load_all["tables"], store=None) == {
        "visits": "data/*.csv"
    }


def test_options_for_a_table_that_is_not_loaded_are_rejected(steps, warehouse):
    with pytest.raises(PermanentError, match="Did you mean 'visits'"):
        steps("warehouse").load_all(
            {"visits": pa.table({"id": [1]})}, warehouse.connection, per_table={"visit": {"key": ["id"]}}
        )
