"""Keeps a process ready for the next step of each image, during `podsteps run`."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from podsteps.authoring import shell
from podsteps.launchers.standby import INTERPRETER, STANDBYS, Standby
from podsteps.launchers.subprocess import build_image_environment
from podsteps.local import preload
from podsteps.local.dags import get_step_code

# A waiting process uses about 100 MB.
MAX_STANDBY_COUNT = 4


@contextmanager
def prestart_steps(tasks: Iterable[Any]) -> Iterator[None]:
    """Give the launcher a `Standby` for the first images of `tasks`, which are in topological order."""
    step_counts: defaultdict[Path, float] = defaultdict(float)
    for task in tasks:
        if (code := get_step_code(task)) and code.signature is not shell.SIGNATURE:
            step_counts[code.image_directory] += math.inf if task.get_needs_expansion() else 1
    try:
        # On macOS, a fork is unsafe once a library has used the system's frameworks.
        for image in list(step_counts)[:MAX_STANDBY_COUNT] if sys.platform == "linux" else ():
            command = [*INTERPRETER, preload.__name__, str(image / "steps.py")]
            STANDBYS[image] = Standby(
                command, build_image_environment(image), image.parents[1], step_counts[image]
            )
            STANDBYS[image].start_next_process()
        yield
    finally:
        while STANDBYS:
            STANDBYS.popitem()[1].stop_process()
