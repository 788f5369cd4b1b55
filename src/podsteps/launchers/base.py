"""The interface between a step's task and the environment that runs its processes."""

from abc import ABC, abstractmethod
from typing import Any

from airflow.sdk import Context

from podsteps.launchers.process import Process
from podsteps.protocol import Receipt


class Launcher(ABC):
    """Runs the processes of one try of one task, and copies their output to the task's log."""

    @abstractmethod
    def launch(self, processes: list[Process], context: Context) -> Receipt:
        """Run `processes` in order, and stop after the first whose status is not `done`.

        Returns:
            The receipt of the last process that ran.

        Raises:
            PodstepsError: A process could not start, or ended without a receipt.
            TaskDeferred: The processes are still running. Airflow resumes the task in another worker.
        """

    @abstractmethod
    def resume(self, processes: list[Process], context: Context, event: dict[str, Any]) -> Receipt:
        """Return the receipt of the `processes` that `launch` deferred on. `event` is the trigger's payload.

        Raises:
            PodstepsError: As for `launch`.
        """

    @abstractmethod
    def kill(self) -> None:
        """Stop the running process, if there is one. Airflow calls this from a signal handler."""
