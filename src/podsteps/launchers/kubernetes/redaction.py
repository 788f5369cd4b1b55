"""Masks a shell command's secrets inside its pod. The worker cannot: it may not read them."""

from dataclasses import replace

from podsteps.launchers.process import Process
from podsteps.redaction import wrap_command

# The containers of a pod share /tmp.
INTERPRETER_DIRECTORY = "/tmp/.podsteps"


def add_redaction(processes: list[Process], python_image: str | None = None) -> list[Process]:
    """Run each command that has secrets under a copy of `python_image`'s Python. Its image may have none."""
    if not any(process.needs_redaction for process in processes):
        return processes
    root = INTERPRETER_DIRECTORY
    copy_command = ["python", "-P", "-m", "podsteps.runtime.interpreter", root]
    python = [f"{root}/bin/ld.so", "--library-path", f"{root}/lib", f"{root}/bin/python"]
    return [
        Process("redaction", copy_command, is_external=True, image=python_image),
        *(
            replace(
                process,
                command=wrap_command(process.command, process.secrets, python, f"{root}/redaction.py"),
            )
            if process.needs_redaction
            else process
            for process in processes
        ),
    ]
