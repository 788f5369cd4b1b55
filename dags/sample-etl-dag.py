"""Three shell steps that echo their names. A retry and a failure each send an email.

**On failure** follow the email's link to the log. If the parameter `fail` was set, run again without it.
"""

from airflow.sdk import Param, dag

from podsteps import daily, defaults, image

shell = image("examples").shell


@dag(
    dag_id="sample-etl-dag",
    description="Three shell steps, with email on retry and on failure",
    schedule=daily(),
    default_args=defaults(retries=1),
    params={"fail": Param(False, type="boolean", description="Make transform fail, to see the email")},
    tags=["example", "shell", "mail"],
    doc_md=__doc__,
)
def sample_etl_dag() -> None:
    extract = shell.override(task_id="extract")("echo extract")
    transform = shell.override(task_id="transform")(
        'echo transform; if [ "$FAIL" = True ]; then echo "Failing because fail=true."; exit 1; fi',
        env={"FAIL": "{{ params.fail }}"},
    )
    load = shell.override(task_id="load")("echo load")
    extract >> transform >> load


sample_etl_dag()
