"""The wheel of podsteps that a project keeps in vendor/. It also holds the project's template."""

import subprocess
import sys
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self
from zipfile import BadZipFile, ZipFile

from packaging.version import Version
from wheel.wheelfile import WheelFile

import podsteps
from podsteps.errors import PermanentError
from podsteps.project.checkout import TEMPLATE_DIRECTORY
from podsteps.project.files import Files

PACKAGE_DIRECTORY = Path(podsteps.__file__).parent
VENDORED_PATTERN = "vendor/podsteps-*.whl"
# An installer adds others to the .dist-info directory, such as the path that it installed from.
METADATA_FILES = ("METADATA", "WHEEL", "entry_points.txt")


@dataclass(frozen=True)
class Wheel:
    version: Version
    members: Files  # Without RECORD, which `to_vendored_file` writes.

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with ZipFile(path) as archive:
                names = (name for name in archive.namelist() if not name.endswith(".dist-info/RECORD"))
                return cls(Version(path.name.split("-")[1]), {name: archive.read(name) for name in names})
        except (BadZipFile, ValueError) as error:
            raise PermanentError(f"{path} is not a wheel of podsteps: {error}.") from None

    @property
    def template(self) -> Files:
        prefix = f"podsteps/{TEMPLATE_DIRECTORY}/"
        return {
            name.removeprefix(prefix): content
            for name, content in self.members.items()
            if name.startswith(prefix)
        }

    def to_vendored_file(self) -> Files:
        """Return the archive under its path in a project."""
        with TemporaryDirectory() as directory:
            path = Path(directory, f"podsteps-{self.version}-py3-none-any.whl")
            with WheelFile(path, "w") as archive:
                for name, content in sorted(self.members.items()):
                    archive.writestr(name, content)
            return {f"vendor/{path.name}": path.read_bytes()}


def get_running_wheel() -> Wheel:
    """Return the wheel of the running podsteps, whose original file an installer does not keep."""
    if not (PACKAGE_DIRECTORY / TEMPLATE_DIRECTORY).is_dir():
        return _build_wheel(PACKAGE_DIRECTORY.parents[1])  # An editable install.
    installed = distribution("podsteps")
    metadata = (f"podsteps-{installed.version}.dist-info/{name}" for name in METADATA_FILES)
    package = (str(file) for file in installed.files or () if file.parts[0] == "podsteps")
    names = (name for name in (*metadata, *package) if not name.endswith(".pyc"))
    members = {name: (PACKAGE_DIRECTORY.parent / name).read_bytes() for name in names}
    return Wheel(Version(installed.version), members)


def _build_wheel(checkout: Path) -> Wheel:
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={directory}"]
        build = subprocess.run(command, cwd=checkout, capture_output=True, text=True)
        if build.returncode:
            raise PermanentError(f"Cannot build a wheel from {checkout}:\n{build.stderr.strip()}")
        return Wheel.read(next(Path(directory).glob("*.whl")))
