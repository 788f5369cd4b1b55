"""Flattens the works that a gallery acquired on the run's day into `gallery.artworks`.

Unpausing catches up on the last seven days. Backfill earlier ones, or trigger them manually.

**On failure** check the connection `demo_api`, and clear the failed task. A rerun replaces its day.
"""

from datetime import UTC, datetime

from airflow.sdk import dag

from podsteps import daily, defaults, image

examples, warehouse = image("examples"), image("warehouse")


@dag(
    description="A gallery's daily acquisitions, from nested JSON to a flat table",
    schedule=daily(catch_up_days=7),
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=True,
    max_active_runs=1,
    default_args=defaults(),
    tags=["example", "api", "catch-up"],
    doc_md=__doc__,
)
def art_gallery_etl_2024() -> None:
    artworks = examples.transform_art_data(examples.extract_art_data(day="{{ day }}"))
    warehouse.load.override(task_id="load_art_data")(
        artworks,
        table="gallery.artworks",
        mode="partition",
        partition={"date_acquired": "{{ day }}"},
        types={"date_acquired": "date"},
    )


# Tasks inherit the DAG's start date, and a manual run for an earlier day would succeed without running any.
for task in art_gallery_etl_2024().tasks:
    task.start_date = datetime(1900, 1, 1, tzinfo=UTC)
