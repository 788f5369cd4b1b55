"""A virtual environment for each image, so that a step's packages cannot conflict with Airflow's."""

import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from importlib.metadata import requires
from pathlib import Path

import podsteps
from podsteps.errors import PermanentError
from podsteps.local.cache import ensure_cached_directory
from podsteps.local.symlinks import replace_symlink
from podsteps.project import workspace

PACKAGE_DIRECTORY = Path(podsteps.__file__).parent
# Slow to compile, and rarely imported: packages' own tests, and the client that only maintenance uses.
UNCOMPILED_PATHS = r"/site-packages/(kubernetes|.*/tests)/"


def get_environments_directory() -> Path:
    """Return the directory with a symlink to each image's environment, named after the image."""
    return workspace.get_state_directory() / "environments"


def prepare_environments(images: Iterable[Path]) -> None:
    """Build the environment of each image directory in `images`, unless it is cached, and link to it."""
    core_requirements = [line for line in requires("podsteps") or () if "extra ==" not in line]
    get_environments_directory().mkdir(exist_ok=True)
    for image in images:
        declared, locked = (_read_requirements(image / f"requirements.{suffix}") for suffix in ("in", "txt"))
        # The version of podsteps is not in the key: an upgrade replaces the files behind the symlink.
        cache_key = (sys.base_prefix, sys.version, PACKAGE_DIRECTORY, core_requirements, declared, locked)
        environment = ensure_cached_directory(
            "environment", cache_key, partial(_build_environment, image, core_requirements)
        )
        replace_symlink(get_environments_directory() / image.name, environment)


def _read_requirements(path: Path) -> bytes:
    """Return the lines without comments, so that images with the same packages share an environment."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    return b"\n".join(line for line in lines if line.strip() and not line.startswith(b"#"))


def _build_environment(image: Path, core_requirements: list[str], environment: Path) -> None:
    print(f"Building the environment of images/{image.name}.", file=sys.stderr)
    core_file, lock_file = environment / "core.in", environment / "requirements.txt"
    core_file.write_text("\n".join(core_requirements))
    # uv keeps the pins of its output file that still satisfy the requirements.
    lock_file.write_bytes(_read_requirements(image / "requirements.txt"))
    python = ("--python", environment / "bin/python")
    _run_uv(image, "venv", "--allow-existing", "--no-project", "--python", sys.executable, environment)
    _run_uv(
        image,
        "pip",
        "compile",
        *python,
        "--output-file",
        lock_file,
        core_file,
        *image.glob("requirements.in"),
    )
    _run_uv(image, "pip", "sync", *python, lock_file)
    [site_packages] = environment.glob("lib/*/site-packages")
    # uv's own compilation has no exclusions. Like uv, ignore a file that does not compile.
    compile_options = ("-qq", "-j0", "-x", UNCOMPILED_PATHS)
    subprocess.run([sys.executable, "-m", "compileall", *compile_options, site_packages], capture_output=True)
    # A symlink, never a download: podsteps is not on PyPI.
    (site_packages / "podsteps").symlink_to(PACKAGE_DIRECTORY)


def _run_uv(image: Path, *arguments: str | Path) -> None:
    command = [sys.executable, "-m", "uv", "--quiet", *arguments]
    run_process = partial(subprocess.run, cwd=image, capture_output=True, text=True)
    online_result = run_process(command)
    if online_result.returncode and run_process([*command, "--offline"]).returncode:
        raise PermanentError(
            f"Cannot install images/{image.name}/requirements.in:\n{online_result.stderr.strip()}"
        )
