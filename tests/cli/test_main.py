import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest


def test_the_version_and_a_misspelt_command(podsteps_in, tmp_path):
    podsteps = podsteps_in(tmp_path)
    assert podsteps("--version").stdout == f"podsteps {version('podsteps')}\n"
    assert "Did you mean 'run'?" in podsteps("rnu").stderr


def test_help_imports_no_large_library():
    script = (
        "import sys, podsteps.cli.main; print({'airflow', 'httpx', 'psycopg', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("command_line", "expected"), [("doc", "doctor"), ("run tr", "trials"), ("run x --pd", "--pdb")]
)
def test_shell_completion(tmp_path, command_line, expected):
    for name in ("dags", "images"):
        (tmp_path / name).mkdir()
    (tmp_path / "dags/trials.py").touch()
    environment = {
        "_PODSTEPS_COMPLETE": "complete_bash",
        "COMP_WORDS": f"podsteps {command_line}",
        "COMP_CWORD": str(len(command_line.split())),
    }
    executable = Path(sys.executable).with_name("podsteps")
    output = subprocess.check_output([executable], cwd=tmp_path, env=os.environ | environment, text=True)
    assert output.split() == [expected]
