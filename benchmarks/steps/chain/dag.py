"""The benchmark's DAGs, with podsteps. `Cluster.steps_from` replaces the image placeholder."""

from airflow.sdk import DAG

from podsteps import image

increment = image("chain").increment.override(image="@IMAGE@")

with DAG("bench_chain"):
    value = 0
    for number in range(4):
        value = increment.override(task_id=f"step_{number}")(value)

with DAG("bench_mapped"):
    increment.expand(value=list(range(32)))
