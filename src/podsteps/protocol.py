"""The protocol between a task and its step: the request is a `Call`, and the response is a `Receipt`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from podsteps.errors import PermanentError, PodstepsError

FORMAT = 1

LAUNCHER_VARIABLE = "PODSTEPS_LAUNCHER"
ENVIRONMENTS_VARIABLE = "PODSTEPS_ENVIRONMENTS"
LIB_PATH_VARIABLE = "PODSTEPS_LIB_PATH"  # PYTHONPATH entries for the project's lib/, without a cluster.
STORE_VARIABLE = "PODSTEPS_STORE"
RECEIPT_VARIABLE = "PODSTEPS_RECEIPT_FILE"
DEBUG_VARIABLE = "PODSTEPS_PDB"
EXAMPLES_VARIABLE = "PODSTEPS_EXAMPLES"  # Production sets it to "off".
ISOLATED_VARIABLE = "PODSTEPS_ISOLATED"  # A project's tests set it, so that they get nothing from .env.
BUILT_IN_VARIABLE = "PODSTEPS_BUILT_IN"  # Set for the functions of BUILT_IN_IMAGE.

BUILT_IN_IMAGE = "warehouse"

MAX_VALUE_BYTES = 256 * 1024
MAX_CALL_BYTES = 2 * MAX_VALUE_BYTES
# Linux limits one command-line argument to 128 KB.
ARGUMENT_BYTES = 100_000
# The kubelet shares 12 KB among a pod's termination messages, and gives none more than 4 KB.
TERMINATION_MESSAGE_BYTES = 3000
# A longer receipt is a log line with this prefix. The termination message is then the prefix alone.
RECEIPT_LOG_PREFIX = "::podsteps-receipt::"

# A stored table or file: {"podsteps": "table" or "file", "path", "bytes"}. A table adds "rows" and "columns".
Reference = dict[str, Any]


def is_reference(value: Any) -> bool:
    return isinstance(value, dict) and value.get("podsteps") in ("table", "file")


def find_references(value: Any) -> Iterator[Reference]:
    """Yield each reference to a stored table or file in the JSON `value`."""
    if is_reference(value):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_references(item)


def get_table_parts(value: Any) -> list[Reference]:
    """Return the references in `value` if it is a stored table or a fan-out's list of them, or else []."""
    parts = value if isinstance(value, list) else [value]
    return parts if all(is_reference(part) and part["podsteps"] == "table" for part in parts) else []


class _Message:
    # Maps each JSON field to its attribute. The fields and their order are part of `FORMAT`: the pod's
    # call annotation is a digest of the JSON. The attributes may be renamed.
    JSON_FIELDS: ClassVar[dict[str, str]]

    def to_json(self) -> str:
        fields = {name: getattr(self, attribute) for name, attribute in self.JSON_FIELDS.items()}
        return json.dumps({"format": FORMAT, **fields}, allow_nan=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        if (version := fields.pop("format")) != FORMAT:
            raise PermanentError(
                f"This {cls.__name__.lower()} has format {version}, and this podsteps reads format {FORMAT}. "
                "Build the Airflow image and the step images with the same podsteps."
            )
        return cls(**{cls.JSON_FIELDS.get(name, name): value for name, value in fields.items()})


@dataclass
class Call(_Message):
    JSON_FIELDS: ClassVar = {
        "function": "function",
        "arguments": "arguments",
        "signature": "signature",
        "secrets": "secrets",
        "connections": "connections",
        "hidden": "redacted_variables",
    }

    function: str  # module:name
    arguments: dict[str, Any]
    signature: str | None = None  # As parsed with the DAG.
    # For each parameter that takes a credential, the environment variable that holds it.
    secrets: dict[str, str] = field(default_factory=dict)
    connections: dict[str, str] = field(default_factory=dict)
    redacted_variables: list[str] = field(default_factory=list)  # Other variables to mask in the log.

    def build_command(self) -> list[str]:
        """Return the command line that runs this call."""
        text = self.to_json()
        if len(text) > MAX_CALL_BYTES:
            raise PermanentError(
                f"The step's arguments are {len(text):,} bytes, and the limit is {MAX_CALL_BYTES:,}. "
                "Pass large data as a table."
            )
        parts = (text[start : start + ARGUMENT_BYTES] for start in range(0, len(text), ARGUMENT_BYTES))
        return ["python", "-P", "-u", "-m", "podsteps.runtime", *parts]


@dataclass
class Receipt(_Message):
    JSON_FIELDS: ClassVar = {
        "status": "status",
        "value": "value",
        "message": "message",
        "seconds": "duration_seconds",
    }

    # "failed" is a possibly transient error, which is retried. "refused" is a permanent error.
    status: Literal["done", "skipped", "failed", "refused"] = "done"
    value: Any = None
    message: str = ""
    duration_seconds: float | None = None

    @classmethod
    def from_error(cls, error: PodstepsError) -> Self:
        return cls("refused" if isinstance(error, PermanentError) else "failed", message=str(error))

    @property
    def is_failure(self) -> bool:
        return self.status in ("failed", "refused")
