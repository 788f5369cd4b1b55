"""The operator arguments of a step: those of KubernetesPodOperator, and `cpu` and `memory`."""

from typing import Any

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

DEFAULT_DEADLINE_SECONDS = 3600


class PodOperator(KubernetesPodOperator):
    """A KubernetesPodOperator with podsteps' defaults. The launchers read their settings from it."""

    def __init__(self, *, cpu: str | float | None = None, memory: str | None = None, **kwargs: Any) -> None:
        defaults: dict[str, Any] = {
            "kubernetes_conn_id": None,
            "startup_timeout_seconds": 60,
            "schedule_timeout_seconds": 900,
            "on_finish_action": "delete_succeeded_pod",
        }
        # True would add the XCom sidecar. The receipt is in the termination message instead.
        kwargs["do_xcom_push"] = False
        super().__init__(**defaults | kwargs)
        self.cpu, self.memory = cpu, memory
        timeout = self.execution_timeout
        self.deadline_seconds = self.active_deadline_seconds or (
            int(timeout.total_seconds()) + 1 if timeout else DEFAULT_DEADLINE_SECONDS
        )

    def kill_pod(self) -> None:
        """Run the provider's `on_kill`, which a subclass overrides to call its launcher."""
        super().on_kill()
