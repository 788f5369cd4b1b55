from datetime import date
from decimal import Decimal

import pytest

from . import test_daily_etl_pipeline

pytestmark = pytest.mark.xdist_group("pipelines")

load_sales = test_daily_etl_pipeline.load_sales

TOTALS = "select (select count(*) from sales.order_lines), (select sum(revenue) from sales.daily_revenue)"


def test_loading_twenty_days_of_sales_is_idempotent(shared, run, load_sales, warehouse):
    directory = shared / "data/online-retail"
    assert run("daily_etl_pipeline", "2010-12-01", source=directory).state == "success"
    assert warehouse.query(TOTALS) == [(3108, Decimal("58635.56"))]
    for _ in range(2):
        for path in directory.glob("*.csv"):
            load_sales(date.fromisoformat(path.stem), directory)
        assert warehouse.query(TOTALS) == [(42_481, Decimal("748957.02"))]


def test_the_catalogue_contains_every_drink(shared, run, warehouse):
    drinks = shared / "data/cocktaildb/drinks.json"
    assert run("cocktail_catalogue", environment={"PODSTEPS_DEMO_DRINKS": drinks}).state == "success"
    assert warehouse.query("select count(*) from cocktails.drinks") == [(574,)]
    assert warehouse.query("select count(*) from cocktails.ingredients") == [(2264,)]
    assert warehouse.query("select count(*) from cocktails.drinks where str_drink in ('747', '252')") == [
        (2,)
    ]
