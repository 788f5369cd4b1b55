"""Prints a greeting, prints the run's day, and greets the parameter `name` through a custom operator.

**On failure** read the task's log, and clear the task. Nothing is stored, so a rerun is safe.
"""

from typing import Any

from airflow.sdk import BaseOperator, Context, Param, dag, task

from podsteps import daily, defaults


class GreetOperator(BaseOperator):
    # Airflow renders these attributes just before `execute`, so `__init__` only stores them.
    template_fields = ("name", "day")

    def __init__(self, *, name: str, day: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.name = name
        self.day = day

    def execute(self, context: Context) -> str:
        greeting = f"Hello, {self.name}! This run is for {self.day}."
        self.log.info("%s", greeting)
        return greeting


@dag(
    description="Python tasks, templates and a custom operator",
    schedule=daily(at="09:00"),
    default_args=defaults(retries=3),
    params={"name": Param("Airflow user", type="string", description="The name in the greeting")},
    tags=["example", "basics"],
    doc_md=__doc__,
)
def simple_example_dag() -> None:
    @task
    def print_hello() -> None:
        print("Hello from Airflow!")

    @task
    def print_date(day: str) -> None:
        print(f"The run's day is {day}.")

    greet_user = GreetOperator(task_id="greet_user", name="{{ params.name }}", day="{{ day }}")
    print_hello() >> print_date("{{ day }}") >> greet_user


simple_example_dag()
