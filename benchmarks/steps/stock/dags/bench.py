"""The benchmark's DAGs, with the provider's unmodified operator."""

import os

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

INCREMENT = {
    "image": os.environ["STEP_IMAGE"],
    "cmds": [
        "python",
        "-c",
        "import sys; print(int(sys.argv[1]) + 1, file=open('/airflow/xcom/return.json', 'w'))",
    ],
    "do_xcom_push": True,
}

with DAG("bench_chain"):
    steps = []
    for number in range(4):
        value = f"{{{{ ti.xcom_pull('step_{number - 1}') }}}}" if number else "0"
        steps.append(KubernetesPodOperator(task_id=f"step_{number}", arguments=[value], **INCREMENT))
        steps[-2:-1] >> steps[-1]

with DAG("bench_mapped"):
    KubernetesPodOperator.partial(task_id="increment", **INCREMENT).expand(
        arguments=[[str(value)] for value in range(32)]
    )
