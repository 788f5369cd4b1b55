"""An image's environment after an upgrade replaces a non-editable installation of podsteps."""

import os
import shutil
import subprocess
import sys

from podsteps.local.environments import PACKAGE_DIRECTORY

PREPARE = """
from pathlib import Path
from podsteps.local import environments
environments.prepare_environments([Path("shop")])
"""
INSPECT = """
import importlib.util, podsteps.build_marker
print(podsteps.build_marker.VERSION, bool(importlib.util.find_spec("tenacity")))
"""


def install_package(site_packages, version, requirements):
    """Replace the package and its metadata, as the installation of a wheel does."""
    shutil.rmtree(site_packages, ignore_errors=True)
    shutil.copytree(PACKAGE_DIRECTORY, site_packages / "podsteps")
    (site_packages / "podsteps/build_marker.py").write_text(f"VERSION = {version!r}")
    (metadata := site_packages / f"podsteps-{version}.dist-info").mkdir()
    headers = ["Name: podsteps", f"Version: {version}", *(f"Requires-Dist: {line}" for line in requirements)]
    (metadata / "METADATA").write_text("\n".join(headers))


def test_an_upgrade_reaches_the_steps_and_rebuilds_only_for_new_requirements(tmp_path):
    site_packages, link = tmp_path / "site-packages", tmp_path / "home/environments/shop"
    (tmp_path / "shop").mkdir()
    settings = {
        "PYTHONPATH": site_packages,
        "PODSTEPS_HOME": tmp_path / "home",
        "XDG_CACHE_HOME": tmp_path / "cache",
        "UV_CACHE_DIR": subprocess.check_output(
            [sys.executable, "-m", "uv", "cache", "dir"], text=True
        ).strip(),
    }

    def upgrade_package(version, *requirements):
        install_package(site_packages, version, requirements)
        subprocess.run([sys.executable, "-c", PREPARE], cwd=tmp_path, env=os.environ | settings, check=True)
        return subprocess.check_output([link / "bin/python", "-Bc", INSPECT], text=True).split()

    assert upgrade_package("1.0", "tzdata", "tenacity; extra == 'local'") == ["1.0", "False"]
    first_environment = link.resolve()
    assert upgrade_package("1.1", "tzdata") == ["1.1", "False"]
    assert link.resolve() == first_environment
    assert upgrade_package("2.0", "tzdata", "tenacity") == ["2.0", "True"]
    assert link.resolve() != first_environment
