"""Times DAG runs and bare pods. A DAG run is measured from trigger to success, by Airflow's timestamps."""

import time
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from statistics import mean

from podsteps.deploy import access, kubectl
from podsteps.testing import wait_until

PHASES = ("scheduling", "worker starts", "DAG and operator", "step's pod", "reporting")


def measure_chain(cluster, namespace):
    """Return the seconds per step of one run, followed by the seconds of each of PHASES."""
    created, ended = defaultdict(time.time), defaultdict(time.time)

    def record_times(pod):
        if "kubernetes_pod_operator" in pod.metadata.labels:
            task = pod.metadata.labels["run_id"], pod.metadata.labels["task_id"]
            created[task]
            if _has_ended(pod):
                ended[task]

    with cluster.watch_pods(namespace, record_times):
        run = _run_dag(cluster, "bench_chain").wait_for_success()
    tasks = sorted(run.list_task_instances(), key=lambda task: task["task_id"])
    assert int(run.get_xcom(tasks[-1]["task_id"])) == len(tasks)
    previous_end, phases = _parse_timestamp(run.get_details()["queued_at"]), []
    for task in tasks:
        pod = run.run_id, task["task_id"]
        queued, started, finished = (
            _parse_timestamp(task[key]) for key in ("queued_when", "start_date", "end_date")
        )
        timestamps = [previous_end, queued, started, created[pod], ended[pod], finished]
        phases.append([later - earlier for earlier, later in pairwise(timestamps)])
        previous_end = finished
    return _get_duration(run) / len(tasks), *map(mean, zip(*phases, strict=True))


def measure_mapped(cluster):
    """Return the duration of one run of 32 mapped steps, and how many of them failed."""
    run = _run_dag(cluster, "bench_mapped")
    return _get_duration(run), sum(task["state"] != "success" for task in run.list_task_instances())


def measure_bare_pod(cluster, image):
    """Return the seconds from the request for a pod to the event that its container has terminated."""
    pod = access.fetch_deployment().pod | {"metadata": {"generateName": "bare-"}}
    pod["spec"]["restartPolicy"] = "Never"
    pod["spec"]["containers"][0] |= {"image": image, "command": ["python", "-c", "pass"]}
    ended = defaultdict(time.time)
    with cluster.watch_pods(
        kubectl.STEPS_NAMESPACE, lambda changed: _has_ended(changed) and ended[changed.metadata.name]
    ):
        started = time.time()
        name = cluster.kube.create_namespaced_pod(kubectl.STEPS_NAMESPACE, pod).metadata.name
        wait_until(lambda: name in ended)
    cluster.kube.delete_namespaced_pod(name, kubectl.STEPS_NAMESPACE)
    time.sleep(3)  # Let the node clean up.
    return ended[name] - started


def _run_dag(cluster, dag_id):
    run = cluster.trigger_dag(dag_id)
    # A long interval, because each poll costs the API server CPU that the run could use.
    wait_until(lambda: run.get_details()["state"] in ("success", "failed"), 3600, interval=5)
    return run


def _get_duration(run):
    details = run.get_details()
    return _parse_timestamp(details["end_date"]) - _parse_timestamp(details["queued_at"])


def _parse_timestamp(text):
    return datetime.fromisoformat(text).timestamp()


def _has_ended(pod):
    statuses = pod.status.container_statuses or []
    return any(status.name == "base" and status.state.terminated for status in statuses)
