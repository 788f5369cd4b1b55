"""Emails the revenue since the last weekday's run, so Monday's email covers Friday, Saturday and Sunday.

Sales are loaded a whole day at a time, so the data interval counts in whole days. A run with no date has no
interval, and covers the last whole day.

**On failure** check the task's connection, then clear it: `postgres` for `load_data`, `demo_api` for
`check_api`, and `smtp_default` for `send_summary`. Clearing `send_summary` sends the email again.
"""

from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.smtp.operators.smtp import EmailOperator
from airflow.sdk import CronDataIntervalTimetable, dag

from podsteps import defaults, image

examples = image("examples")

SUMMARY = """
{% set sales = ti.xcom_pull(task_ids="load_data") %}
{% autoescape true %}
<p>Revenue from {{ sales.first_day }} to {{ sales.last_day }}: {{ sales.revenue }}</p>
<ul>
{% for row in sales.countries %}<li>{{ row.country }}: {{ row.revenue }}</li>
{% else %}<li>No sales are loaded for these days.</li>
{% endfor %}
</ul>
{% endautoescape %}
"""


@dag(
    description="An emailed summary of sales on each weekday morning",
    # A bare cron string would give each run a zero-length data interval.
    schedule=CronDataIntervalTimetable("0 9 * * 1-5", timezone="UTC"),
    default_args=defaults(),
    tags=["example", "sales", "mail"],
    doc_md=__doc__,
)
def scheduled_dag() -> None:
    load_data = examples.sales_summary.override(task_id="load_data")(
        start="{{ data_interval_start | ds if dag_run.data_interval_start else day }}",
        end="{{ data_interval_end | ds if dag_run.data_interval_end else day + macros.timedelta(days=1) }}",
    )
    check_api = HttpOperator(
        task_id="check_api",
        http_conn_id="demo_api",
        method="GET",
        endpoint="health",
        response_check=lambda response: response.json().get("status") == "ok",
        extra_options={"timeout": 30},
    )
    send_summary = EmailOperator(
        task_id="send_summary",
        to="{{ conn.smtp_default.extra_dejson.to_email }}",
        subject="Sales summary",
        html_content=SUMMARY,
    )
    load_data >> check_api >> send_summary


scheduled_dag()
