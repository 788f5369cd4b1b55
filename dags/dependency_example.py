"""Two paths from `task_a` to `task_e`, and an `error_handler` that runs only when a task failed.

**On failure** the parameter `fail` named a task. Run again without it.
"""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import Param, TriggerRule, dag, task

from podsteps import defaults

TASKS = ["task_a", "task_b", "task_c", "task_d", "task_e"]


@dag(
    description="Parallel paths, and a handler for their failures",
    schedule=None,
    default_args=defaults(retries=0),
    params={"fail": Param("none", enum=["none", *TASKS], description="The task that raises an error")},
    tags=["example", "trigger-rules"],
    doc_md=__doc__,
)
def dependency_example() -> None:
    @task
    def run_or_fail(name: str, fail: str) -> None:
        if name == fail:
            raise RuntimeError(f"Failing because fail={name}.")
        print(f"{name} is done.")

    @task(trigger_rule=TriggerRule.ONE_FAILED)
    def error_handler() -> None:
        print("A task failed. Cleanup code belongs in this task.")

    a, b, c, d, e = (run_or_fail.override(task_id=name)(name, "{{ params.fail }}") for name in TASKS)
    a >> b >> e
    a >> c >> d >> e
    [a, b, c, d, e] >> error_handler()
    # The leaf tasks determine a run's state. With the handler as the only leaf, the run would succeed.
    e >> EmptyOperator(task_id="end")


dependency_example()
