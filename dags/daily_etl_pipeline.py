"""Loads a day of sales into `sales.order_lines` and `sales.daily_revenue`.

A rerun replaces its day in both tables in one transaction, so every run is idempotent.

**On failure**
- `extract` names the path or URL that it tried, or the value that it could not parse. Supply the file, then
  clear the task. Where days without sales are normal, set `missing` to `skip`.
- `transform` names a line that is incomplete or of another day. Fix the source, then clear `extract`.
- `load` changed nothing. Clear it when the warehouse is available again.
- `validate` found that something else changed the day's rows. Clear `load`.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import Param, dag

from podsteps import daily, defaults, image

sales, warehouse = image("sales"), image("warehouse")


@dag(
    description="A day of sales, as order lines and revenue by country",
    schedule=daily(at="06:00"),
    catchup=False,
    default_args=defaults(),
    params={
        "source": Param(
            "made-up",
            type="string",
            minLength=1,
            description="made-up, a directory or URL with YYYY-MM-DD.csv, or a table of `connection`",
        ),
        "connection": Param(
            None, type=["null", "string"], description="The PostgreSQL connection, if `source` is a table"
        ),
        "missing": Param("fail", enum=["fail", "skip"], description="What to do on a day without sales"),
        "file_options": Param({}, type="object", description='For example {"date_order": "dmy"}'),
    },
    tags=["sales"],
    doc_md=__doc__,
)
def daily_etl_pipeline() -> None:
    orders = sales.extract(
        day="{{ day }}",
        source="{{ params.source }}",
        connection="{{ params.connection or '' }}",
        missing="{{ params.missing }}",
        file_options="{{ params.file_options | tojson }}",
    )
    tables = sales.transform(orders, day="{{ day }}")
    load = warehouse.load_all.override(task_id="load")(
        {"sales.order_lines": tables["order_lines"], "sales.daily_revenue": tables["daily_revenue"]},
        mode="partition",
        partition={"day": "{{ day }}"},
    )
    EmptyOperator(task_id="start") >> orders
    load >> sales.validate(day="{{ day }}") >> EmptyOperator(task_id="end")


daily_etl_pipeline()
