"""The template variables `day` and `days`."""

from typing import Any

from jinja2 import Environment
from jinja2.ext import Extension
from jinja2.runtime import Context
from jinja2.utils import missing

from podsteps.authoring.schedule import get_day, get_days


class DayExtension(Extension):
    """Resolves `day` and `days`. A macro cannot, because a bare name has no access to the run's context."""

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        environment.context_class = _ContextWithDay


class _ContextWithDay(Context):
    def resolve_or_missing(self, key: str) -> Any:
        value = super().resolve_or_missing(key)
        if value is missing and key == "day":
            return get_day(self.parent)
        if value is missing and key == "days":
            return [day.isoformat() for day in get_days(self.parent)]  # Strings, which `tojson` accepts.
        return value
