"""Python ETL on Airflow on Kubernetes.

Steps use the names imported here. DAGs use `image`, `daily` and `defaults`, which load Airflow and
are therefore imported lazily.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NewType

from podsteps.credentials import Connection, Secret
from podsteps.errors import NotFoundError, PermanentError, Skip

if TYPE_CHECKING:
    from podsteps.authoring.notifications import defaults
    from podsteps.authoring.schedule import daily
    from podsteps.authoring.steps import image

# In conda's Python, sqlite3 needs conda's C++ library, so it cannot load after NumPy or Arrow.
with suppress(ImportError):
    import sqlite3  # noqa: F401

__all__ = [
    "Connection",
    "NotFoundError",
    "PermanentError",
    "Records",
    "Secret",
    "Skip",
    "TableName",
    "daily",
    "defaults",
    "image",
]

# Annotates the name of a table that a step writes. Its task emits an asset event for that table.
TableName = NewType("TableName", str)

# Annotates dictionaries that are the rows of a table. A list that is annotated `list[dict]` is a JSON value.
type Records = Iterable[Mapping[str, Any]]

_AUTHORING_MODULES = {"daily": "schedule", "defaults": "notifications", "image": "steps"}


def __getattr__(name: str) -> Any:
    if name not in _AUTHORING_MODULES:
        raise AttributeError(f"module 'podsteps' has no attribute {name!r}")
    return getattr(import_module(f"podsteps.authoring.{_AUTHORING_MODULES[name]}"), name)
