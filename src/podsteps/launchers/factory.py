"""Selects the launcher. The setting is explicit, and there is no fallback."""

import os
from pathlib import Path

from podsteps.errors import PermanentError
from podsteps.launchers.base import Launcher
from podsteps.launchers.kubernetes.launcher import KubernetesLauncher
from podsteps.launchers.kubernetes.operator import PodOperator
from podsteps.launchers.subprocess import SubprocessLauncher
from podsteps.protocol import LAUNCHER_VARIABLE


def create_launcher(operator: PodOperator, image_directory: Path) -> Launcher:
    """Return the launcher that `PODSTEPS_LAUNCHER` names, for a step of the image in `image_directory`."""
    match name := os.environ.get(LAUNCHER_VARIABLE):
        case "pod":
            return KubernetesLauncher(operator, image_directory.name)
        case "subprocess":
            return SubprocessLauncher(image_directory, operator.deadline_seconds)
    raise PermanentError(
        f"{LAUNCHER_VARIABLE} is {'not set' if name is None else repr(name)}. "
        "Set it to pod or subprocess, as values.yaml and `podsteps run` do."
    )
