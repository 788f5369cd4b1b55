"""The cluster policy for every DAG. Airflow imports it at start-up, so its own imports are minimal."""

import os
from typing import Any

from airflow.exceptions import AirflowClusterPolicySkipDag
from airflow.policies import hookimpl

from podsteps.protocol import EXAMPLES_VARIABLE


@hookimpl
def dag_policy(dag: Any) -> None:
    if "example" in dag.tags and os.environ.get(EXAMPLES_VARIABLE) == "off":
        raise AirflowClusterPolicySkipDag(f"{dag.dag_id} is tagged as an example.")
    # Makes `{{ day }}` work in the templates of every operator, not only of steps.
    options = dag.jinja_environment_kwargs or {}
    extensions = [*options.get("extensions", ["jinja2.ext.do"]), "podsteps.authoring.templates.DayExtension"]
    dag.jinja_environment_kwargs = options | {"extensions": extensions}

    from podsteps.authoring.assets import add_days_hook, split_runs_by_day

    split_runs_by_day(dag)
    for task in dag.tasks:
        if task.outlets:
            add_days_hook(task)
        # Not in the step's constructor, because that does not yet know all of its upstream tasks.
        if relax_trigger_rule := getattr(task, "relax_trigger_rule", None):
            relax_trigger_rule()
