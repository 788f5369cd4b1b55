"""One process of a step."""

from dataclasses import dataclass, field

from podsteps.protocol import BUILT_IN_VARIABLE


@dataclass
class Process:
    """One container of the step's pod, or one subprocess. A step's processes run sequentially."""

    name: str
    command: list[str]
    env: dict[str, str] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)  # Variables to set from the project's secrets.
    private_env: dict[str, str] = field(default_factory=dict)  # Must not appear in a pod spec.
    uses_working_directory: bool = False  # Runs in a shared temporary directory, not in the project's.
    is_external: bool = False  # Not podsteps' runtime: it has no store access, and writes no receipt.
    image: str | None = None  # None means the step's image.

    @property
    def is_built_in(self) -> bool:
        """True for a built-in step, which also gets the `AWS_*` settings among the project's secrets."""
        return BUILT_IN_VARIABLE in self.env

    @property
    def needs_redaction(self) -> bool:
        """True if the launcher must mask `secrets` in the output. podsteps' runtime masks its own."""
        return self.is_external and bool(self.secrets)
