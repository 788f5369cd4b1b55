"""The processes before and after a shell command, which download its inputs and upload its outputs."""

import shutil
from pathlib import Path

from podsteps.errors import PermanentError


def download_inputs(inputs: dict[str, Path]) -> None:
    for name, file in inputs.items():
        target = _validate_path(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, target)


def collect_outputs(output: str | list[str]) -> Path | dict[str, Path]:
    if isinstance(output, str):
        return _validate_path(output)
    return {name: _validate_path(name) for name in output}


def _validate_path(name: str) -> Path:
    if not Path(name).resolve().is_relative_to(Path.cwd()):
        raise PermanentError(f"{name!r} is outside the command's working directory.")
    return Path(name)
