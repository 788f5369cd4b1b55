"""The sales pipeline without a cluster: through Airflow, and as direct calls of its steps."""

from datetime import date
from decimal import Decimal
from itertools import pairwise

import pytest

from podsteps import NotFoundError, PermanentError, Skip
from podsteps.demo.services import serve
from podsteps.sources.dataframes import to_pandas

pytestmark = pytest.mark.xdist_group("pipelines")

DAG = "daily_etl_pipeline"
TASKS = ["start", "extract", "transform", "load", "validate", "end"]
DAY, NEXT_DAY = date(2011, 4, 14), date(2011, 4, 15)
HEADER = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"
REVENUE = "select day, country, revenue from sales.daily_revenue order by day, country"
LINES = "select * from sales.order_lines as line order by line"


def format_line(
    quantity=2, price="2.55", *, day=DAY, country="France", description="MUG", customer="17850.0"
):
    return f"536365,85123,{description},{quantity},{day} 08:26:00,{price},{customer},{country}"


@pytest.fixture
def load_sales(steps, warehouse):
    """Call the DAG's steps without Airflow, which is much faster, and return the result of `validate`."""

    def load_day(day, source="made-up", **options):
        sales = steps("sales")
        orders = to_pandas(sales.extract(day, str(source), **options))
        tables = {f"sales.{name}": table for name, table in sales.transform(orders, day).items()}
        steps("warehouse").load_all(
            tables, warehouse.connection, mode="partition", partition={"day": str(day)}
        )
        return sales.validate(day, warehouse.connection)

    return load_day


@pytest.fixture
def write_sales(tmp_path):
    """Write the CSV file of `day`, and return its directory."""

    def write_csv(*lines, day=DAY):
        (tmp_path / f"{day}.csv").write_text("\n".join([HEADER, *lines, ""]), encoding="utf-8")
        return tmp_path

    return write_csv


@pytest.fixture
def shop(empty_database):
    """A source database, with sales at both boundaries of the day in a table whose name needs quoting."""
    database = empty_database()
    database.query("""
        create table "Sales; 100%" as
        select 536365 as invoice_no, 'A' as stock_code, 'MUG' as description, quantity,
            invoice_date::timestamptz, 0.125 as unit_price, null::integer as customer_id, 'Spain' as country
        from (values
            (1, '2011-04-13 23:59:59.999'), (10, '2011-04-14 00:00'),
            (100, '2011-04-14 23:59:59.999'), (1000, '2011-04-15 00:00')
        ) as sold (quantity, invoice_date)
    """)
    return database


def test_schedule_graph_and_assets(dag_bag, edges):
    dag = dag_bag.dags[DAG]
    assert (dag.timetable.summary, dag.catchup) == ("daily at 06:00 UTC", False)
    assert {task.retries for task in dag.tasks} == {2}
    assert edges(DAG) == set(pairwise(TASKS))
    assert {asset.name for asset in dag.get_task("load").outlets} == {
        "sales.order_lines",
        "sales.daily_revenue",
    }


def test_it_runs_with_default_params_and_is_idempotent(run, warehouse):
    first_run = run(DAG)
    assert first_run.states == dict.fromkeys(TASKS, "success")
    lines, revenue = warehouse.query(LINES), warehouse.query(REVENUE)
    assert len(lines) == first_run.task("extract")["rows"] > 100
    assert all(country.startswith("Made-up") for _, country, _ in revenue)

    assert run(DAG, revenue[0][0]).state == "success"
    assert (warehouse.query(LINES), warehouse.query(REVENUE)) == (lines, revenue)


def test_a_missing_day_fails_without_a_retry_and_changes_nothing(run, load_sales, warehouse, tmp_path):
    load_sales(DAY)
    before = warehouse.query(LINES)
    result = run(DAG, DAY, source=tmp_path)
    assert (result.state, result.task("extract")["tries"]) == ("failed", 1)
    assert str(tmp_path / f"{DAY}.csv") in result.task("extract")["error"]
    assert [mail.subject for mail in result.mail] == [f"{DAG}.extract failed"]
    assert warehouse.query(LINES) == before


def test_a_missing_day_can_be_skipped(run, tmp_path):
    result = run(DAG, DAY, source=tmp_path, missing="skip")
    assert result.state == "success"
    assert result.states == dict.fromkeys(TASKS, "skipped") | {"start": "success"}


def test_the_source_may_be_a_table(run, shop, warehouse):
    result = run(
        DAG, DAY, source="public.Sales; 100%", connection="shop", environment={"AIRFLOW_CONN_SHOP": shop.url}
    )
    assert result.state == "success"
    assert warehouse.query(REVENUE) == [(DAY, "Spain", Decimal("13.75"))]


def test_a_day_without_rows_is_skipped_but_not_a_misspelled_source(steps, shop, tmp_path):
    extract = steps("sales").extract
    with pytest.raises(Skip, match="2012-01-01"):
        extract(date(2012, 1, 1), "Sales; 100%", "skip", shop.connection)
    with pytest.raises(NotFoundError, match="Sails"):
        extract(DAY, "Sails", "skip", shop.connection)
    with pytest.raises(NotFoundError, match=r"no directory .*sails"):
        extract(DAY, str(tmp_path / "sails"), "skip")


def test_the_source_may_be_a_url(steps, tmp_path):
    extract = steps("sales").extract
    with serve(tmp_path) as demo:
        assert extract(DAY, f"{demo.api_url}/sales/?signature=abc") == extract(DAY)
        with pytest.raises(Skip, match=f"/elsewhere/{DAY}.csv"):
            extract(DAY, f"{demo.api_url}/elsewhere", "skip")


def test_quotes_duplicates_and_nulls_load_unchanged(load_sales, write_sales, warehouse):
    source = write_sales(
        format_line(description='"7"" PLATE, BLUE"'),
        format_line(description='"7"" PLATE, BLUE"'),
        format_line(-1, description="NA"),
        format_line(1, "-11062.06", description='""', customer="", country=""),
    )
    load_sales(DAY, source)
    assert warehouse.query(
        "select stock_code, description, quantity, customer_id from sales.order_lines order by quantity"
    ) == [("85123", "NA", -1, 17850), ("85123", None, 1, None), *[("85123", '7" PLATE, BLUE', 2, 17850)] * 2]
    assert warehouse.query(REVENUE) == [(DAY, "France", Decimal("7.65")), (DAY, None, Decimal("-11062.06"))]


@pytest.mark.parametrize(
    ("price", "revenue"), [("0.001", "0.003"), ("2.5499999999999998", "7.6499999999999994")]
)
def test_a_later_day_with_more_decimals_is_not_rounded(load_sales, write_sales, warehouse, price, revenue):
    load_sales(DAY, write_sales(format_line(3, "2")))
    load_sales(NEXT_DAY, write_sales(format_line(3, price, day=NEXT_DAY), day=NEXT_DAY))
    assert warehouse.query(REVENUE) == [(DAY, "France", 6), (NEXT_DAY, "France", Decimal(revenue))]


def test_an_ambiguous_date_needs_an_option(run, load_sales, write_sales, warehouse):
    day = date(2011, 4, 5)
    source = write_sales(format_line(day="05/04/2011"), day=day)
    with pytest.raises(PermanentError, match=r"day first or month first.*file_options"):
        load_sales(day, source)
    assert run(DAG, day, source=source, file_options='{"date_order": "dmy"}').state == "success"
    assert warehouse.query(REVENUE) == [(day, "France", Decimal("5.1"))]


def test_a_rerun_replaces_only_its_day(load_sales, write_sales, warehouse):
    load_sales(DAY, write_sales(format_line(), format_line(country="Spain")))
    load_sales(NEXT_DAY, write_sales(format_line(1, "1", day=NEXT_DAY), day=NEXT_DAY))
    assert load_sales(DAY, write_sales(format_line(1, "5"))) == {"lines": 1, "revenue": 5}
    assert warehouse.query(REVENUE) == [(DAY, "France", 5), (NEXT_DAY, "France", 1)]


def test_both_tables_load_atomically(load_sales, write_sales, warehouse):
    load_sales(DAY, write_sales(format_line()))
    before = warehouse.query(LINES)
    warehouse.query("alter table sales.daily_revenue add constraint revenue_limit check (revenue < 100)")
    with pytest.raises(PermanentError, match="revenue_limit"):
        load_sales(DAY, write_sales(format_line(1000)))
    assert warehouse.query(LINES) == before


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([format_line(), format_line(day=NEXT_DAY)], f"line 2 .*{NEXT_DAY}.* is not dated {DAY}"),
        ([format_line(), format_line(price="")], "line 2 .* has no unit_price"),
        ([format_line(price="")], "line 1 .* has no unit_price"),
        ([format_line(quantity="")], "has no quantity"),
        ([format_line(quantity="1.5")], "quantity: '1.5'"),
        ([], "has no order lines"),
    ],
)
def test_an_invalid_file_is_rejected(load_sales, write_sales, lines, message):
    with pytest.raises(PermanentError, match=message):
        load_sales(DAY, write_sales(*lines))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("delete from sales.order_lines", "has no rows"),
        ("delete from sales.daily_revenue where country = 'Spain'", "disagree on Spain"),
        ("update sales.daily_revenue set revenue = revenue + 0.001", "disagree on France"),
        ("update sales.order_lines set country = 'Spain'", "disagree on France"),
    ],
)
def test_validate_detects_modified_rows(steps, load_sales, write_sales, warehouse, statement, message):
    load_sales(DAY, write_sales(format_line(), format_line(country="Spain")))
    warehouse.query(statement)
    with pytest.raises(PermanentError, match=message):
        steps("sales").validate(DAY, warehouse.connection)
