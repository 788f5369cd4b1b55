"""A DAG run on the kind cluster, as Airflow's REST API reports it."""

from typing import TYPE_CHECKING, Any, Self

from podsteps.testing.polling import wait_until

if TYPE_CHECKING:
    from podsteps.testing.cluster import Cluster


class ClusterRun:
    """A run that `Cluster.trigger_dag` started. Every method requests the current state.

    Attributes:
        cluster: The cluster that it runs on.
        dag_id: The DAG's id.
        run_id: The run's id.
        path: The segments of its REST API path, for `cluster.get(*run.path, ...)`.
    """

    def __init__(self, cluster: Cluster, dag_id: str, run_id: str) -> None:
        self.cluster, self.dag_id, self.run_id = cluster, dag_id, run_id
        self.path = ("dags", dag_id, "dagRuns", run_id)

    def get_details(self) -> dict[str, Any]:
        """Return Airflow's record of the run."""
        return dict(self.cluster.get(*self.path))

    def wait_for_completion(self, timeout: float = 900) -> str:
        """Wait until the run ends, and return "success" or "failed".

        Raises:
            AssertionError: The run has not ended after `timeout` seconds.
        """
        wait_until(lambda: self.get_details()["state"] in ("success", "failed"), timeout, interval=1)
        return str(self.get_details()["state"])

    def wait_for_success(self) -> Self:
        """Wait until the run ends, and return it.

        Raises:
            AssertionError: The run failed. The message contains the logs of the failed tasks.
        """
        if self.wait_for_completion() != "success":
            failed_ids = [task_id for task_id, task in self.get_tasks().items() if task["state"] == "failed"]
            logs = (f"{self.dag_id}.{task_id}:\n{self.get_log(task_id)}" for task_id in failed_ids)
            raise AssertionError("\n".join(logs))
        return self

    def list_task_instances(self) -> list[dict[str, Any]]:
        """Return all task instances, including each one of a mapped task."""
        return self.cluster.airflow.list_all("task_instances", *self.path, "taskInstances")

    def get_tasks(self) -> dict[str, dict[str, Any]]:
        """Return the last instance of each task, by task id."""
        return {task["task_id"]: task for task in self.list_task_instances()}

    def get_task(self, task_id: str) -> dict[str, Any]:
        """Return the instance of the unmapped task `task_id`."""
        return dict(self.cluster.get(*self.path, "taskInstances", task_id))

    def wait_for_task_state(self, task_id: str, *states: str) -> dict[str, Any]:
        """Wait up to 600 s until the task is in one of `states`, and return its instance."""
        return wait_until(lambda: task if (task := self.get_task(task_id))["state"] in states else None, 600)

    def get_log_records(self, task_id: str, attempt: int | None = None) -> list[dict[str, Any]]:
        """Return the structured log records of the task's `attempt`, by default the latest."""
        task = self.get_tasks()[task_id]
        path = (*self.path, "taskInstances", task_id, "logs", attempt or task["try_number"])
        return list(self.cluster.get(*path, map_index=task["map_index"], full_content=True)["content"])

    def get_log(self, task_id: str, attempt: int | None = None) -> str:
        """Return the messages of `get_log_records`, including those of exceptions, as text."""
        lines = []
        for event in self.get_log_records(task_id, attempt):
            lines += [event["event"], *(error["exc_value"] for error in event.get("error_detail") or [])]
        return "\n".join(lines)

    def get_xcom(self, task_id: str, key: str = "return_value") -> Any:
        """Return the task's XCom value for `key`."""
        path = (*self.path, "taskInstances", task_id, "xcomEntries", key)
        return self.cluster.get(*path, stringify=False)["value"]

    def clear_task(self, task_id: str) -> None:
        """Clear the task and its downstream tasks, as the UI does."""
        self.cluster.airflow.send_request(
            "POST",
            "dags",
            self.dag_id,
            "clearTaskInstances",
            dry_run=False,
            only_failed=False,
            dag_run_id=self.run_id,
            task_ids=[task_id],
            include_downstream=True,
        )

    def list_pods(self, **labels: str) -> list[Any]:
        """Return the run's step pods that have all of `labels`."""
        return self.cluster.list_pods(dag_id=self.dag_id, run_id=self.run_id, **labels)
