"""Fixtures for podsteps' own cluster tests. The sales fixtures are in the test file that projects get."""

import pytest

from .smoke.test_pipeline import sales, totals  # noqa: F401


@pytest.fixture(scope="session")
def real_sales(shared, data):
    """The `source` of twenty days of real sales."""
    for path in (shared / "data/online-retail").glob("*.csv"):
        data.write_file(path.name, path.read_text())
    return data.source
