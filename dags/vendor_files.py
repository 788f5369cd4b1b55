"""Appends each file that a vendor drops in a bucket to `raw.vendor_sales`, exactly once.

Each row names its file in `_source_file`. A run that finds no new file succeeds, and announces no asset.

**On failure** nothing was loaded. `load` names the file that it could not read, or whose content changed
after it was loaded. Fix that file or set `changed_files`, and clear the task.
"""

from airflow.sdk import dag

from podsteps import defaults, image

warehouse = image("warehouse")


@dag(
    description="Each file of a drop directory, loaded once",
    schedule="@hourly",
    max_active_runs=1,
    default_args=defaults(),
    tags=["example", "files"],
    doc_md=__doc__,
)
def vendor_files() -> None:
    files = "s3://vendor-drop/sales-*.csv"
    warehouse.load(files, connection="demo_vendor", table="raw.vendor_sales", mode="append", new_files=True)


vendor_files()
