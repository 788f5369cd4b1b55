import re
import shlex
import subprocess
from pathlib import Path

import pytest

from podsteps.project.init import create_project

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def read_examples():
    """Return a function that yields a page's examples, by default from the work tree.

    A Python block is ("python", source), and each command of a shell block is ("sh", arguments).
    """

    def iterate_examples(page, revision=None):
        if revision:
            text = subprocess.check_output(["git", "show", f"{revision}:{page}"], cwd=ROOT, encoding="utf-8")
        else:
            text = (ROOT / page).read_text(encoding="utf-8")
        for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if language == "python":
                yield language, block
            else:
                for line in re.split(r"\n| && ", block.replace("\\\n", "")):
                    if arguments := shlex.split(line, comments=True):
                        yield language, arguments

    return iterate_examples


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    create_project(directory := tmp_path_factory.mktemp("docs") / "my shop")
    return directory


@pytest.fixture(scope="module")
def podsteps(podsteps_in, project):
    return podsteps_in(project, PODSTEPS_ISOLATED="")  # The pages add secrets to .env.


@pytest.fixture(scope="module")
def save_example(project):
    """Return a function that saves a Python block in the project, if its first line names a file."""

    def save_source(source):
        if match := re.match(r"# (\S+\.py)\n", source):
            (project / match[1]).write_text(source)

    return save_source


@pytest.fixture
def run_page(read_examples, save_example, project, podsteps, warehouse_url):
    """Return a function that saves a page's files, runs its commands, and returns their standard output."""

    def run_examples(page, revision=None):
        outputs = []
        for example in read_examples(page, revision):
            match example:
                case "python", source:
                    save_example(source)
                case "sh", ["echo", line, ">>", name]:
                    with (project / name).open("a") as file:
                        print(line, file=file)
                case "sh", ["podsteps", command, *options]:
                    if command not in ("init", "ui", "doctor") and "--cluster" not in options:
                        completed = podsteps(command, *options, PODSTEPS_WAREHOUSE_URL=warehouse_url)
                        assert completed.exit_code == 0, (command, options, completed)
                        outputs.append(completed.stdout)
        return "\n".join(outputs)

    return run_examples
