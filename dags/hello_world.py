"""The smallest DAG: one task that logs a greeting and returns it.

**On failure** the cause is in Airflow, since the task has no dependencies. Inspect its worker pod.
"""

from airflow.sdk import dag, task

from podsteps import daily, defaults


@dag(
    description="One task that logs a greeting",
    schedule=daily(at="12:00"),
    default_args=defaults(),
    tags=["example", "basics"],
    doc_md=__doc__,
)
def hello_world() -> None:
    @task
    def hello_task() -> str:
        greeting = "Hello world from first Airflow DAG!"
        print(greeting)
        return greeting

    hello_task()


hello_world()
