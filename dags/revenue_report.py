"""Rebuilds `reports.revenue_by_country` whenever a load changes `sales.daily_revenue`.

**On failure** the previous report is unchanged.
Check the connection `postgres`, and clear `revenue_by_country`.
"""

from airflow.sdk import Asset, dag

from podsteps import defaults, image

examples, warehouse = image("examples"), image("warehouse")


@dag(
    description="Each country's revenue to date, rebuilt when the sales change",
    schedule=[Asset("sales.daily_revenue")],
    max_active_runs=1,  # Otherwise an older report could overwrite a newer one.
    default_args=defaults(),
    tags=["example", "sales", "assets"],
    doc_md=__doc__,
)
def revenue_report() -> None:
    totals = examples.revenue_by_country()
    warehouse.load(totals, table="reports.revenue_by_country", mode="replace", allow_empty=True)


revenue_report()
