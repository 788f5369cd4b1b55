"""What PODSTEPS_EXAMPLES=off disables in production."""

from datetime import date

import pytest

from podsteps.demo.sales import made_up_sales
from podsteps.demo.shop import write_shop
from podsteps.errors import PermanentError
from podsteps.protocol import EXAMPLES_VARIABLE

DAGS = """
from airflow.sdk import DAG

example, real = DAG("example", tags=["example"]), DAG("real", tags=["sales"])
"""


@pytest.mark.parametrize(("setting", "expected_dag_ids"), [("", {"example", "real"}), ("off", {"real"})])
def test_an_example_dag_is_skipped_without_an_error(tmp_path, monkeypatch, setting, expected_dag_ids):
    from airflow.dag_processing.dagbag import DagBag

    monkeypatch.setenv(EXAMPLES_VARIABLE, setting)
    (tmp_path / "both.py").write_text(DAGS)
    bag = DagBag(tmp_path)
    assert (set(bag.dag_ids), bag.import_errors) == (expected_dag_ids, {})


def test_synthetic_sales_are_rejected(monkeypatch):
    monkeypatch.setenv(EXAMPLES_VARIABLE, "off")
    with pytest.raises(PermanentError, match="real `source`"):
        made_up_sales(date(2024, 3, 1))


def test_the_synthetic_shop_is_rejected(monkeypatch, warehouse):
    monkeypatch.setenv(EXAMPLES_VARIABLE, "off")
    with pytest.raises(PermanentError, match="real `source`"):
        write_shop(warehouse.url, date(2024, 3, 1))
