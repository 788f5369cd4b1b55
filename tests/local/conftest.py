import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Most tests set none of these variables, so they also check that unset ones do not affect other DAGs.
CONNECTIONS = """
shop: ${SHOP_URL}
kubernetes_default: ${KUBERNETES_URL}
crm: postgresql://reader:${CRM_PASSWORD}@${CRM_HOST}/crm
"""


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    directory = shutil.copytree(
        Path(__file__).with_name("project"), tmp_path_factory.mktemp("local") / "my project"
    )
    # With the same requirements, the image shares the environment that `make setup` has built.
    for requirements in ROOT.glob("images/warehouse/requirements.*"):
        shutil.copy(requirements, directory / "images/trial")
    shutil.copytree(ROOT / "images/warehouse", directory / "images/warehouse")
    with (directory / "images/warehouse/steps.py").open("a") as steps:
        steps.write("def get_endpoint():\n    import os\n    return os.environ['AWS_ENDPOINT_URL']\n")
    (directory / "connections.yaml").write_text((ROOT / "connections.yaml").read_text() + CONNECTIONS)
    (directory / ".env").write_text(
        "API_KEY='pa$$word-${HOME}'\r\nOTHER_KEY=undeclared\r\n", encoding="utf-8-sig"
    )
    return directory


@pytest.fixture(scope="session")
def podsteps(podsteps_in, project):
    """The command without test isolation, so that it reads the .env of `project`."""
    return podsteps_in(project, PODSTEPS_ISOLATED="")


@pytest.fixture
def read_output(podsteps):
    """A function that returns the parsed output of `podsteps show --json`."""
    return lambda *arguments: json.loads(podsteps("show", *arguments, "--json").stdout)


@pytest.fixture
def start_command(project, podsteps, warehouse_url):
    """A function that starts the command in a new process, with the state directory of `podsteps`."""
    processes = []

    def start_process(*arguments, **environment):
        settings = {"PODSTEPS_HOME": podsteps.home, "PODSTEPS_WAREHOUSE_URL": warehouse_url} | environment
        process = subprocess.Popen(
            [Path(sys.executable).with_name("podsteps"), *arguments],
            cwd=project,
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with process:
            process.terminate()
