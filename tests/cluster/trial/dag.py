"""DAGs of the trial steps. `Cluster.deploy_steps` replaces the image placeholder."""

from datetime import timedelta

from airflow.sdk import DAG, task_group
from kubernetes.client import models as k8s

from podsteps import defaults, image

trial, warehouse = image("trial"), image("warehouse")


def configure_step(name, task_id=None, **options):
    return getattr(trial, name).override(image="@IMAGE@", task_id=task_id or name, **options)


with DAG("trial_values"):
    texts = configure_step("texts")()
    configure_step("same", "gather")(configure_step("same", "each").expand(value=texts))
    configure_step("same", "long")("x$" * 70_000)
    configure_step("count")(5000)
    configure_step("count", "deferred", deferrable=True)(20, pause=0.5)
    configure_step("describe_environment")()
    configure_step("shell", "foreign")(
        'printf "%s\\n" "$TEXT" | tee out; test ! -e /store',
        env={"TEXT": "$(HOME) $$; `id`"},
        output="out",
        container="postgres:17-trixie",
    )

    @task_group
    def again():
        configure_step("same", "turn")("{{ loop.index }}")

    again.loop(max_iterations=2)

with DAG("trial_failures", default_args=defaults(retries=0)):
    configure_step("divide")()
    configure_step("exhaust_memory", memory="200Mi")()
    configure_step("leak_secrets")()
    configure_step("shell", "leak_shell", secrets=["TRIAL_KEY"])(
        'printf "\\377 %s\\n" "$TRIAL_KEY"; echo "shell $TRIAL_KEY" >&2; exit 3',
        container="postgres:17-trixie",
    )
    configure_step("invert").expand(number=[0, 2])
    warehouse.cursor.override(task_id="built_in")("trial.never_loaded")
    configure_step(
        "count", "timed_out", execution_timeout=timedelta(seconds=20), active_deadline_seconds=600
    )(600, pause=1)

with DAG("trial_limits"):
    configure_step("exhaust_memory", memory="200Mi")()
    configure_step("count", "overdue", active_deadline_seconds=10)(600, pause=1)
    trial.texts.override(task_id="no_image", image="nowhere.invalid/nothing:1")()
    configure_step("texts", "no_secret", secrets=["NEVER_SET"])()
    configure_step("texts", "too_large", memory="900Gi")()

FAST_RETRIES = {"retries": 2, "retry_delay": timedelta(seconds=1)}

with DAG("trial_slow", default_args=FAST_RETRIES, params={"lines": 40}):
    configure_step("count")("{{ params.lines }}", pause=1)

with DAG("trial_load", default_args=FAST_RETRIES):
    warehouse.load(configure_step("numbers")(200_000), table="trial.numbers", mode="append")

with DAG("trial_linger", default_args=FAST_RETRIES):
    configure_step("load_and_linger", "load")(configure_step("numbers")(200_000), table="trial.numbers")

with DAG("trial_fetch", params={"url": ""}):
    warehouse.load("{{ params.url }}", table="trial.numbers", mode="append")

SMALL_STORE_OPTIONS = {
    "volumes": [k8s.V1Volume(name="small", empty_dir={"medium": "Memory", "sizeLimit": "1Mi"})],
    "volume_mounts": [k8s.V1VolumeMount(name="small", mount_path="/store/v1")],
}

with DAG("trial_full_store"):
    warehouse.load(
        configure_step("numbers", **SMALL_STORE_OPTIONS)(200_000), table="trial.numbers", mode="append"
    )
