"""Keeps a copy of a shop's database in the schema `raw`, with its inserts, updates and deletes.

Each copied table is an asset, such as `raw.demo_shop_orders`. For a real database, pass its connection as
`source`, and remove `tables` and the step `simulate_shop`.

**On failure** the previous copy is unchanged. Check the connection `demo_shop`, and clear `replicate`.
"""

from airflow.sdk import dag

from podsteps import daily, defaults, image

examples, warehouse = image("examples"), image("warehouse")


@dag(
    description="A copy of a whole database, including its deletes",
    schedule=daily(),
    max_active_runs=1,
    default_args=defaults(),
    tags=["example", "database", "assets"],
    doc_md=__doc__,
)
def shop_replication() -> None:
    examples.simulate_shop(day="{{ day }}") >> warehouse.replicate(
        source="demo_shop",
        schema="raw",
        tables=["demo_shop.*"],
        exclude=["audit_*"],
        exclude_columns=["customers.email"],
    )


shop_replication()
