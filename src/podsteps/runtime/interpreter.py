"""Copies this Python, with its dynamic loader and libraries, so that `redaction.py` runs in any Linux image.

`python -m podsteps.runtime.interpreter DIRECTORY` is the first container of a shell step that has secrets.
"""

import shutil
import sys
import sysconfig
from ctypes.util import dllist
from pathlib import Path

from podsteps import redaction

EXCLUDED = ("__pycache__", "config-*", "ensurepip", "idlelib", "site-packages", "test")


def copy_interpreter(directory: Path) -> None:
    """Copy the files that `podsteps.launchers.kubernetes.redaction` refers to into `directory`."""
    standard_library = Path(sysconfig.get_path("stdlib"))
    shutil.copytree(
        standard_library,
        directory / standard_library.relative_to(sys.base_prefix),
        ignore=shutil.ignore_patterns(*EXCLUDED),
        dirs_exist_ok=True,
    )
    for name in ("bin", "lib"):
        (directory / name).mkdir(exist_ok=True)
    shutil.copy(sys.executable, directory / "bin/python")
    shutil.copy(redaction.__file__, directory)
    for library in map(Path, dllist()):
        if library.is_absolute():
            shutil.copy(library, directory / ("bin/ld.so" if library.name.startswith("ld-") else "lib"))


if __name__ == "__main__":
    copy_interpreter(Path(sys.argv[1]))
