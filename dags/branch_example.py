"""Selects one of two branches by the run's day, not the current time, so that a rerun selects the same one.

**On failure** read the task's log, and clear the task. The other branch is skipped, not failed.
"""

from calendar import SATURDAY
from datetime import date

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import TriggerRule, dag, task

from podsteps import daily, defaults


@dag(
    description="A branch between weekdays and weekends, and a join after either",
    schedule=daily(),
    default_args=defaults(),
    tags=["example", "branching"],
    doc_md=__doc__,
)
def branch_example() -> None:
    @task.branch
    def branch(day: str) -> str:
        return "weekday_task" if date.fromisoformat(day).weekday() < SATURDAY else "weekend_task"

    @task
    def weekday_task() -> None:
        print("The run's day is a weekday.")

    @task
    def weekend_task() -> None:
        print("The run's day is in a weekend.")

    # With the default trigger rule, the skipped branch would skip the join too.
    join = EmptyOperator(task_id="join", trigger_rule=TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS)
    branch("{{ day }}") >> [weekday_task(), weekend_task()] >> join


branch_example()
