"""The pytest plugin of a project, and the names that its tests may import. See docs/testing.md.

Each name is imported on first access, because pytest imports this package in every run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from podsteps.testing.cluster import Cluster, DataDirectory
    from podsteps.testing.cluster_run import ClusterRun
    from podsteps.testing.commands import CommandResult, CommandRunner, RunResult
    from podsteps.testing.database import Database
    from podsteps.testing.polling import wait_until

__all__ = [
    "Cluster",
    "ClusterRun",
    "CommandResult",
    "CommandRunner",
    "DataDirectory",
    "Database",
    "RunResult",
    "wait_until",
]

_MODULES = {
    "Cluster": "cluster",
    "ClusterRun": "cluster_run",
    "CommandResult": "commands",
    "CommandRunner": "commands",
    "DataDirectory": "cluster",
    "Database": "database",
    "RunResult": "commands",
    "wait_until": "polling",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
