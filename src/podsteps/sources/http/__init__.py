"""Records from JSON APIs, and files from URLs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from podsteps.sources.http.api import Api
from podsteps.sources.http.auth import Basic, Bearer, HeaderKey, QueryKey
from podsteps.sources.http.downloads import download
from podsteps.sources.http.paging import Cursor, LinkHeader, NextUrl, Offset, PageNumber

if TYPE_CHECKING:
    from podsteps.sources.http.declarative import read_api
    from podsteps.sources.http.oauth import OAuth2

__all__ = [
    "Api",
    "Basic",
    "Bearer",
    "Cursor",
    "HeaderKey",
    "LinkHeader",
    "NextUrl",
    "OAuth2",
    "Offset",
    "PageNumber",
    "QueryKey",
    "download",
    "read_api",
]

# Imported on first use, to keep them out of the start-up of other steps.
_LAZY_MODULES = {"OAuth2": "oauth", "read_api": "declarative"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
