"""Runs the examples of the last release's manual, unchanged, in a new project."""

import re

import pytest

pytestmark = pytest.mark.xdist_group("docs")


def test_the_tutorial(release, run_page, query):
    assert "Made-up North" in run_page("docs/tutorial.md", release.commit)
    assert query("select count(distinct day), count(*), max(highest) from weather.daily") == [(3, 6, 17)]


def test_the_steps_page_and_the_readme(release, run_page, project, podsteps, run, query):
    podsteps("new", "shop")
    assert re.search(r"^2024-03-01 \d+ \d+$", run_page("docs/steps.md", release.commit), re.MULTILINE)

    (project / "images/shop/requirements.in").write_text("pandas\n")
    run_page("README.md", release.commit)
    for dag_id in ("daily_etl_pipeline", "best_sellers"):
        assert run(dag_id, "2024-03-01").state == "success"
    assert query("select count(*) from shop.best_sellers") == [(10,)]
