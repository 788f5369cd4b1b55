"""The expected errors of podsteps and of steps. Each is reported by its message, without a traceback."""

from collections.abc import Iterable


class PodstepsError(Exception):
    """A possibly transient error. A task that raises it is retried.

    The argument is the message for the task's log and the notification.
    """


class PermanentError(PodstepsError):
    """An error that a retry cannot fix. A task that raises it fails immediately.

    The argument is the message for the task's log and the notification.
    """


class NotFoundError(PermanentError):
    """A file, URL or table does not exist. The message names its location."""


class Skip(Exception):
    """Raised by a step that has nothing to do. Its task and the downstream tasks are skipped.

    The argument is the reason, for the task's log.
    """


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Return an error message for a name that does not exist.

    Args:
        kind: What the name identifies, such as "column".
        name: The invalid name.
        known: The valid names. The message suggests the closest, or else lists them if there are at most 20.
    """
    from difflib import get_close_matches

    choices = sorted(known)
    if matches := get_close_matches(name, choices, n=1):
        return f"There is no {kind} {name!r}. Did you mean {matches[0]!r}?"
    return f"There is no {kind} {name!r}." + (
        f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= 20 else ""
    )
