"""Small DAGs for the tests of the commands."""

from datetime import UTC, datetime

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, task_group

from podsteps import daily, image

trial, warehouse = image("trial"), image("warehouse")

with DAG("rows", schedule=daily("06:00", "Pacific/Auckland"), params={"size": 3, "fail": False, "note": "-"}):
    tables = trial.make_rows("{{ day }}", "{{ params.size }}", "{{ params.note }}")
    trial.count_rows(tables["all"], "{{ params.fail }}")

with DAG("texts"):
    texts = trial.list_texts()
    trial.collect_texts(trial.echo_text.expand(text=texts))
    trial.echo_text.override(task_id="by_name").expand_kwargs(texts.map(lambda text: {"text": text}))
    trial.shell('printf "%s|" "$@" > out', args=texts, output="out")

with DAG("secrets"):
    trial.describe_secrets()
    trial.shell.override(secrets=["API_KEY"])('echo "The key is $API_KEY."; false | cat; exit 3')

with DAG("aws_settings"):
    trial.list_aws_variables()
    warehouse.get_endpoint()
    warehouse.shell('test -z "$AWS_ACCESS_KEY_ID"')

with DAG("s3_input", params={"address": ""}):
    warehouse.load("{{ params.address }}", table="warehouse.numbers", mode="replace")

with DAG("incomplete"):
    trial.make_cell.expand(text=["=1+1", "fail", "-5"])

with DAG("waits", params={"pid_file": ""}):
    trial.write_pid_and_sleep("{{ params.pid_file }}")

with DAG("limits", params={"pid_file": ""}):
    trial.write_pid_and_sleep.override(active_deadline_seconds=1)("{{ params.pid_file }}")
    PythonSensor(task_id="never", python_callable=bool, mode="reschedule", poke_interval=3600)

with DAG("future_start", start_date=datetime(2100, 1, 1, tzinfo=UTC)):
    trial.list_texts()

with DAG("loops"):

    @task_group
    def append_loop():
        trial.append_row("{{ loop.index }}")

    append_loop.loop(max_iterations=3)

with DAG("failing_loop"):

    @task_group
    def count_loop():
        trial.count_rows(trial.make_rows("{{ day }}", 1, "")["all"], "{{ loop.index == 2 }}")

    count_loop.loop(max_iterations=3)

with DAG("start_up"):
    trial.get_main_module.expand(index=[0, 1])
    trial.get_main_module.override(task_id="with_variables", env_vars={"OMP_NUM_THREADS": "1"})(0)
