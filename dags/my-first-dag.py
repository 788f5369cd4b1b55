"""Converts each account's name, id and home directory in `/etc/passwd` to CSV, passing a file between pods.

Get the result with `podsteps show my-first-dag transform -o users.csv`.

**On failure** the task's log has the command's own message. Clear the task: its input is stored.
"""

from airflow.sdk import dag

from podsteps import daily, defaults, image

shell = image("examples").shell


@dag(
    dag_id="my-first-dag",
    description="Two shell steps that pass a file",
    schedule=daily(),
    default_args=defaults(),
    tags=["example", "shell"],
    doc_md=__doc__,
)
def my_first_dag() -> None:
    users = shell.override(task_id="extract")(
        "cut -s -d: -f1,3,6 /etc/passwd > users.txt", output="users.txt"
    )
    shell.override(task_id="transform")(
        "tr : , < users.txt > users.csv", inputs={"users.txt": users}, output="users.csv"
    )


my_first_dag()
