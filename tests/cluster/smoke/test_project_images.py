"""The images of a new project, which install podsteps from its wheel."""

import os
import subprocess

import pytest

from podsteps.project.files import write_files
from podsteps.project.init import create_project

SHARED_CODE = {"lib/money.py": b"CURRENCY = 'NOK'\n", "plugins/greetings.py": b"GREETING = 'Hello'\n"}
IMPORT_LIB = "import lib.money, money, podsteps; print(lib.money.CURRENCY, money.CURRENCY)"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    create_project(root := tmp_path_factory.mktemp("images") / "my shop")
    write_files(root, SHARED_CODE)
    return root


@pytest.mark.parametrize(
    ("name", "code", "expected"),
    [
        ("sales", "import steps; print(steps.extract.__name__)", "extract"),
        ("warehouse", "import steps; print(steps.load.__module__)", "podsteps.warehouse.steps"),
        ("airflow", "import airflow, greetings; print(greetings.GREETING)", "Hello"),
    ],
)
def test_an_image_imports_the_shared_code(project, name, code, expected):
    image = f"podsteps-{name}:new-project"
    subprocess.run(["bash", "images/build.sh"], cwd=project, env=os.environ | {"IMAGE": image}, check=True)
    command = ["docker", "run", "--rm", "--network=none", "--entrypoint=python", image, "-c"]
    output = subprocess.check_output([*command, f"{IMPORT_LIB}; {code}"], text=True)
    assert output.splitlines() == ["NOK NOK", expected]
