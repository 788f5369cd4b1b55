"""Runs the step-by-step pages in a new project, except for the commands that need a cluster."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.xdist_group("docs")


def test_the_tutorial_ends_with_a_project_that_passes_its_lint_and_its_new_test(run_page, query, project):
    assert "Made-up North" in run_page("docs/tutorial.md")
    assert query("select count(distinct day), count(*), max(highest) from weather.daily") == [(3, 6, 17)]
    tests = "tests/pipelines/test_policy.py tests/pipelines/test_weather.py"
    for check in (
        "ruff check .",
        "ruff format --check .",
        f"pytest {tests}",
        "pytest --co tests/cluster/smoke",
    ):
        process = subprocess.run(
            [sys.executable, "-m", *check.split()], cwd=project, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr


def test_the_commands_page_exports_a_table(run_page, project):
    assert "(5 of " in run_page("docs/commands.md")
    assert (project / "revenue.csv").read_text().startswith('"day","country","revenue"\n2024-03-01,')


def test_the_steps_page_loads_its_table(run_page, podsteps, run, query):
    podsteps("new", "shop")
    assert re.search(r"^2024-03-01 \d+ \d+$", run_page("docs/steps.md"), re.MULTILINE)
    assert set(run("shop", "2024-03-03").states.values()) == {"skipped"}
    assert query("select region, cents from shop.paid order by region") == [("north", 250), ("south", 250)]
