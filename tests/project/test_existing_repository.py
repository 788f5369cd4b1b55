"""`podsteps init .` in a repository of DAGs that was written without podsteps."""

import pytest

from podsteps.project.files import write_files

EXISTING_FILES = {
    ".gitignore": b"*.log\r\nlib/\r\nvendor/\r\n.env*",
    ".python-version": b"3.11\n",
    "Makefile": b"up:\n\tdocker compose up\n",
    "README.md": b"# Legacy DAGs\n",
    "pyproject.toml": b"[tool.black]\nline-length = 88\n",
    "requirements.txt": b"apache-airflow==2.9.0\n",
    "plugins/greetings.py": b"GREETING = 'Hello'\n",
    "dags/common/__init__.py": b"NAME = 'legacy'\n",
    "dags/legacy.py": b"""
from airflow.sdk import dag, task
from common import NAME
from greetings import GREETING

@dag
def legacy():
    task(task_id="greet")(lambda: f"{GREETING}, {NAME}")()

legacy()
""",
}


@pytest.fixture
def repository(tmp_path, monkeypatch, shell, invoke):
    write_files(tmp_path, EXISTING_FILES)
    monkeypatch.chdir(tmp_path)
    shell("git init --quiet && git add . && git commit --quiet --message 'Existing DAGs'")
    assert "podsteps' version is requirements.podsteps.txt" in invoke("init", ".")
    return tmp_path


def test_only_gitignore_changes_and_it_keeps_its_rules(repository, shell):
    assert shell("git diff --name-only") == ".gitignore\n"
    assert (repository / ".gitignore").read_bytes().startswith(EXISTING_FILES[".gitignore"] + b"\n")
    write_files(repository, dict.fromkeys([".env", "run.log", ".podsteps/key", "lib/money.py"], b""))
    assert shell("git ls-files --others --ignored --exclude-standard").split() == [
        ".env",
        ".podsteps/key",
        "run.log",
    ]


def test_existing_dags_and_plugins_keep_importing(repository, shell):
    assert "Hello, legacy" in shell("podsteps run legacy && podsteps show legacy greet")


def test_make_lock_uses_the_alternate_files(repository, shell):
    (repository / "dags/requirements.in").write_text("roman\n")
    shell("make -f Makefile.podsteps lock")
    assert shell("git diff --name-only") == ".gitignore\n"
    assert shell(".venv/bin/python --version").startswith("Python 3.14")
    for name in ("requirements.podsteps.txt", "images/airflow/requirements.txt"):
        assert "\nroman==" in (repository / name).read_text()
