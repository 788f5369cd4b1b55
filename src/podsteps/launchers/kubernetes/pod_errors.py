"""Derives from a pod's status why its step did not start or did not finish."""

from time import monotonic
from typing import Any

from podsteps.errors import PermanentError, PodstepsError

# Values of a container's `state.waiting.reason`.
TRANSIENT_IMAGE_REASONS = ("ErrImagePull", "ImagePullBackOff")
PERMANENT_IMAGE_REASONS = ("InvalidImageName", "ErrImageNeverPull")
CONTAINER_ERROR_REASONS = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def get_container_state(pod: Any, container: str) -> Any:
    return next((status.state for status in _list_container_statuses(pod) if status.name == container), None)


class PodTimeouts:
    """Limits the time until a pod's containers start.

    Args:
        startup_timeout: Seconds for which the pod's status may continuously show a transient error.
        schedule_timeout: Seconds in total, including the wait for a node and the image pull.
    """

    def __init__(self, startup_timeout: int, schedule_timeout: int) -> None:
        self._startup_timeout, self._schedule_timeout = startup_timeout, schedule_timeout
        self._started_at = self._last_healthy_at = monotonic()

    def check_pod(self, pod: Any) -> None:
        """Raise if the status of the pending `pod` shows a permanent error, or if a timeout has expired."""
        now = monotonic()
        error = _get_startup_error(pod)
        if error is None:
            self._last_healthy_at = now
        elif isinstance(error, PermanentError) or now - self._last_healthy_at > self._startup_timeout:
            raise error
        if now - self._started_at > self._schedule_timeout:
            hint = _get_unschedulable_message(pod) or "`kubectl describe pod` shows its events."
            raise PodstepsError(
                f"The pod {pod.metadata.name} did not start within "
                f"schedule_timeout_seconds={self._schedule_timeout}: {hint}"
            )


def get_termination_error(pod: Any, container: str) -> PodstepsError | None:
    """Return the error for a `container` that Kubernetes killed or could not start, or else None."""
    state = get_container_state(pod, container)
    terminated = state and state.terminated
    if terminated and terminated.reason == "OOMKilled":
        limit = pod.spec.containers[0].resources.limits.get("memory")
        return PermanentError(
            f"The step ran out of memory, and was killed at its limit of {limit}. "
            "Raise it with .override(memory=...), or read the table in batches."
        )
    if pod.status.reason == "DeadlineExceeded":
        return PodstepsError(f"The step was stopped at its deadline of {pod.spec.active_deadline_seconds} s.")
    if pod.status.reason:
        return PodstepsError(f"The step's pod was stopped ({pod.status.reason}): {pod.status.message}")
    if pod.metadata.deletion_timestamp:
        return get_deletion_error(pod)
    if terminated and terminated.reason in ("StartError", "ContainerCannotRun"):
        return PermanentError(f"The step's command could not be started: {terminated.message}")
    return None


def get_deletion_error(pod: Any) -> PodstepsError:
    disruption = _get_condition(pod, "DisruptionTarget")
    cause = f"evicted ({disruption.message})" if disruption else "deleted"
    return PodstepsError(f"The pod {pod.metadata.name} was {cause} before its step had finished.")


def _get_startup_error(pod: Any) -> PodstepsError | None:
    # On a cluster that is only busy, the scheduler reports that it found no pod to preempt.
    if (message := _get_unschedulable_message(pod)) and "No preemption victims" not in message:
        requests = ", ".join(
            f"{name} {quantity}" for name, quantity in pod.spec.containers[0].resources.requests.items()
        )
        return PodstepsError(f"The step's pod is unschedulable with the requests {requests}: {message}")
    for status in _list_container_statuses(pod):
        if not (waiting := status.state.waiting):
            continue
        reason, message = waiting.reason, waiting.message or ""
        if reason in TRANSIENT_IMAGE_REASONS + PERMANENT_IMAGE_REASONS:
            error_class = PermanentError if reason in PERMANENT_IMAGE_REASONS else PodstepsError
            return error_class(f"The image {status.image} cannot be pulled: {message}")
        if reason in CONTAINER_ERROR_REASONS and "couldn't find key" in message:
            return PermanentError(
                f"A secret is missing: {message}. On kind, add it to .env and run `make secrets`."
            )
        if reason in CONTAINER_ERROR_REASONS:
            return PodstepsError(f"The step's container cannot be created: {message}")
    return None


def _get_unschedulable_message(pod: Any) -> str | None:
    scheduled = _get_condition(pod, "PodScheduled")
    return scheduled.message if scheduled and scheduled.reason == "Unschedulable" else None


def _get_condition(pod: Any, condition_type: str) -> Any:
    conditions = pod.status.conditions or []
    return next((condition for condition in conditions if condition.type == condition_type), None)


def _list_container_statuses(pod: Any) -> list[Any]:
    return [*(pod.status.init_container_statuses or []), *(pod.status.container_statuses or [])]
